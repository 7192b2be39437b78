"""What is painted around the panes: the verdict, switches, colour bars, buttons and sliders."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from navlib.view import style
from navlib.view.canvas import Box, Canvas, verdict
from navlib.view.layers import LAYERS, available_layers, colour_scales
from navlib.view.panes import Panes
from navlib.view.scene import DEFORMED

SIDE_EM, HEAD_EM, ROW_EM, SLIDER_EM = 19, 4.5, 1.6, 3.6
SNAP = 0.08  # of a stage
HINTS = ("Drag: turn    Shift+drag: move", "Wheel: zoom    R: reset    Q: close")


@dataclass(frozen=True)
class Control:
    """A switch or button acts on a click. A slider acts on the share of its width, all through a drag."""

    box: Box
    click: Callable[[], None] | None = None
    slide: Callable[[float], None] | None = None


class Controls:
    def __init__(self, window: Panes, *, buttons: bool, sliders: bool) -> None:
        self.window, self.viewer, self._buttons, self._sliders = window, window.viewer, buttons, sliders
        self.by_name: dict[str, Control] = {}

    def paint(self, canvas: Canvas) -> Box:
        """Paint the controls, and return the area that is left for the panes."""
        self.by_name, em, whole = {}, canvas.em, canvas.whole
        viewer, side = self.viewer, round(SIDE_EM * em)
        sliders = [self._stage_slider] * bool(viewer.result) + [self._frame_slider] * (len(viewer.results) > 1)
        sliders = sliders if self._sliders and not self.window.picking.active else []
        bottom = round(whole.bottom - SLIDER_EM * em * len(sliders))
        for box in (Box(0, 0, side, whole.bottom), Box(side, bottom, *whole[2:])):
            canvas.fill(box, style.PANEL)
        for number, slider in enumerate(sliders):
            top = bottom + number * SLIDER_EM * em
            slider(canvas, Box(side + 5 * em, top + 0.3 * em, whole.right - 5 * em, top + 2.1 * em))
        top = self._head(canvas)
        self._side(canvas, Box(em, top + 0.7 * em, side - em, whole.bottom - em))
        return Box(side, top, whole.right, bottom)

    def _head(self, canvas: Canvas) -> float:
        em, result, window = canvas.em, self.viewer.result, self.window
        others = [
            (pane.title, pane.result) for pane in window.panes if pane.result is not None and not pane.result.trusted
        ]
        # A sequence keeps room for the banner, so that its panes stand still.
        height = (HEAD_EM if len(self.viewer.results) > 1 else 2.6) * em
        if result is not None and not result.trusted:
            return canvas.banner(result.reason)
        if others:
            return canvas.banner(f"{others[0][0]}: {others[0][1].reason}")
        canvas.fill(Box(0, 0, canvas.whole.right, height), style.PANEL)
        canvas.write(em, height / 2, "navlib", 1.3, bold=True)
        words = (
            f"✓ {verdict(result)}"
            if result is not None
            else f"Organ of {self.viewer.model.organ.solid.volume / 1000:.0f} ml"
        )
        canvas.write((canvas.whole.right + SIDE_EM * em) / 2, height / 2, words, 1.1, "mm", colour=style.ACCENT)
        return height

    def _side(self, canvas: Canvas, room: Box) -> None:
        window, viewer, em, y = self.window, self.viewer, canvas.em, room.top
        if window.picking.active:
            y = self._paragraph(canvas, room, y, window.picking.instruction())
            y = self._button(canvas, room, y, "register", "Register again (Enter)", window.register_again)
            y = self._button(canvas, room, y, "undo", "Undo (U)", window.picking.undo)
            y = self._button(canvas, room, y, "pick", "Back (L)", window.pick_or_return)
        else:
            drawn = {name for layers in window.panes.values() for name in layers.drawn}
            y = self._switches(canvas, room, drawn) + 0.8 * em
            for scale in colour_scales(viewer.scene, drawn):
                y = canvas.colour_bar(room.left, y, room.width, scale)
            y = self._table(canvas, room, y, viewer.table)
            if self._buttons and viewer.can_pick:
                y = self._button(canvas, room, y, "pick", "Pick landmarks (L)", window.pick_or_return)
            if self._buttons and len(viewer.results) > 1:
                words = "Pause (Space)" if window.playing else "Play (Space)"
                y = self._button(canvas, room, y, "play", words, window.play_or_pause)
        y = self._paragraph(canvas, room, y, window.message)
        if self._buttons and y < room.bottom - 2 * em:
            for line, hint in enumerate(reversed(HINTS)):
                canvas.write(room.left, room.bottom - 1.2 * line * em, hint, 0.85, colour=style.FAINT, room=room.width)

    def _switches(self, canvas: Canvas, room: Box, drawn: set[str]) -> float:
        """The layers' switches. In a picture they are the legend, and list only what is drawn in its own colour."""
        em, y = canvas.em, room.top
        for name in available_layers(self.viewer.scene):
            if self._buttons or name in drawn - {"labels", "capture", "uncertainty", "completion"}:
                (words, colour), on, middle = LAYERS[name], name in self.viewer.layers, y + ROW_EM * em / 2
                square = Box(room.left, middle - em / 2, room.left + em, middle + em / 2)
                canvas.fill(square, colour if on else None, colour if on else style.FAINT, radius=0.2)
                canvas.write(room.left + 1.7 * em, middle, words, colour=style.TEXT if on else style.FAINT)
                row = Box(room.left, y, room.right, y + ROW_EM * em)
                self.by_name[name], y = Control(row, partial(self.viewer.switch, name)), row.bottom
        return y

    def _table(self, canvas: Canvas, room: Box, y: float, rows: Sequence[Sequence[str]]) -> float:
        """A row of one cell is a heading. Other cells but the first are set to the right."""
        em = canvas.em
        for first, *cells in rows:
            y += 1.35 * em
            canvas.write(room.left, y, first, 0.9, bold=not cells, room=room.width - 4 * em * len(cells))
            for column, cell in enumerate(reversed(cells)):
                canvas.write(room.right - 4 * em * column, y, cell, 0.9, "rm", room=3.8 * em)
        return y + em * bool(rows)

    def _paragraph(self, canvas: Canvas, room: Box, y: float, words: str) -> float:
        for line in canvas.wrap(words, room.width):
            y += 1.35 * canvas.em
            canvas.write(room.left, y - 0.3 * canvas.em, line, room=room.width / 0.97)
        return y + 0.6 * canvas.em * bool(words)

    def _button(self, canvas: Canvas, room: Box, y: float, name: str, words: str, act: Callable[[], None]) -> float:
        box = Box(room.left, y + 0.4 * canvas.em, room.right, y + 2.5 * canvas.em)
        canvas.fill(box, style.RULE, radius=0.4)
        canvas.write(*box.centre, words, anchor="mm")
        self.by_name[name] = Control(box, act)
        return box.bottom

    def _stage_slider(self, canvas: Canvas, box: Box) -> None:
        def slide(share: float) -> None:
            stage = share * DEFORMED
            self.viewer.stage = float(round(stage)) if abs(stage - round(stage)) < SNAP else stage

        self._track(canvas, box, self.viewer.stage / DEFORMED, {0: "pre-operative", 0.5: "rigid", 1: "deformed"})
        self.by_name["stage"] = Control(box, slide=slide)

    def _frame_slider(self, canvas: Canvas, box: Box) -> None:
        viewer, last = self.viewer, len(self.viewer.results) - 1
        self._track(canvas, box, viewer.frame / last, {0.5: f"frame {viewer.frame + 1} of {last + 1}"})
        self.by_name["frame"] = Control(box, slide=lambda share: viewer.go_to(round(share * last)))

    def _track(self, canvas: Canvas, box: Box, share: float, words: dict[float, str]) -> None:
        em, y, x = canvas.em, box.centre[1], float(np.interp(share, (0, 1), (box.left, box.right)))
        canvas.fill(Box(box.left, y - 0.15 * em, box.right, y + 0.15 * em), style.RULE)
        canvas.fill(Box(box.left, y - 0.15 * em, x, y + 0.15 * em), style.ACCENT)
        for place, text in words.items():
            canvas.write(box.left + place * box.width, y + 1.4 * em, text, 0.9, "mm")
        canvas.dot(x, y, 0.6, style.TEXT)
