"""The viewer: what it shows, and the ways to show it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from tqdm import tqdm

from navlib.arrays import Floats
from navlib.completion.choosing import NAMES
from navlib.errors import NavlibError
from navlib.io.files import FilePath, atomic_path
from navlib.model.organ import Organ
from navlib.pipeline import register
from navlib.registration.result import Registration
from navlib.view.anatomy import Anatomy, Structures
from navlib.view.layers import USUAL, checked_layers
from navlib.view.scene import DEFORMED, PREOPERATIVE, RIGID, Scene, Truth, checked_result
from navlib.view.screen import picture_path
from navlib.view.window import FRAME_MS, Window

if TYPE_CHECKING:
    from PIL.Image import Image

SIZE = (1600, 800)
SIDES = (320, 8192)
MOST_GIF_FRAMES = 200
STEPS_A_STAGE = 8
HOLD_MS = 1200


@dataclass(frozen=True, eq=False)
class Pane:
    """One of the linked panes. What is left out follows the viewer and its controls."""

    title: str = ""
    caption: str = ""
    stage: float | None = None
    layers: Collection[str] | None = None  # all that it may show
    result: Registration | None = None
    behind: bool = False  # show the side that the other panes hide


class Viewer:
    """Shows an organ, a result, or a tracked sequence of results.

    `structures` are meshes or points in the model's frame, which join the organ's own. `truth` takes points of the
    model to where they really are, if that is known. `table` is rows of text for the side, the first being its head.
    `register_again` turns (k, 2, 3) landmark pairs into a new result; by default the same capture is registered.
    """

    def __init__(
        self,
        source: Organ | Registration | Sequence[Registration],
        *,
        structures: Structures | None = None,
        layers: Collection[str] = USUAL,
        panes: Sequence[Pane] = (),
        truth: Truth | None = None,
        table: Sequence[Sequence[str]] = (),
        register_again: Callable[[Floats], Registration] | None = None,
        size: tuple[int, int] = SIZE,
    ) -> None:
        if not SIDES[0] <= min(size) <= max(size) <= SIDES[1]:
            raise NavlibError(
                f"A size of {size[0]} by {size[1]} is out of range. Give {SIDES[0]} to {SIDES[1]} pixels."
            )
        self.results: Sequence[Registration] = []
        if not isinstance(source, Organ):
            many = hasattr(source, "__len__") and not isinstance(source, str)
            self.results = source if many else [checked_result(source)]  # type: ignore[assignment]
            if not len(self.results):
                raise NavlibError("There are no results to view. Give at least one.")
            source = checked_result(self.results[0]).organ
        self.anatomy, self.truth, self.table, self.size = Anatomy(source, structures), truth, table, size
        self.layers, self.stage = checked_layers(layers), DEFORMED
        self.panes = list(panes) or ([Pane(stage=RIGID), Pane()] if len(self.results) == 1 else [Pane()])
        self.can_pick = len(self.results) == 1 and self.results[0].capture is not None and not panes
        self.landmarks: Floats = np.empty((0, 2, 3))  # the picked pairs that `result` was registered with
        self._register_again = register_again or self._register
        # Until a tracker has found the organ, its frames may lie anywhere, and are nothing to aim the camera at.
        self.go_to(next((n for n, result in enumerate(self.results) if checked_result(result).trusted), 0))

    @property
    def result(self) -> Registration | None:
        """The one on show. After landmarks are picked, it is the new one."""
        return self.scene.result

    def go_to(self, frame: int) -> None:
        if not 0 <= frame < max(len(self.results), 1):
            raise NavlibError(f"There is no such frame. This sequence has {len(self.results)}.")
        result = checked_result(self.results[frame]) if len(self.results) else None
        self.frame, self.scene = frame, Scene(self.anatomy, result, truth=self.truth)

    def switch(self, layer: str) -> None:
        """Turn a layer on or off. The map and the completed surface would hide each other, so they take turns."""
        self.layers ^= checked_layers([layer])
        if layer in (rivals := {"uncertainty", "completion"}):
            self.layers -= rivals - {layer}

    def rescue(self, pairs: Floats) -> None:
        """Register again with these pairs of a model point and a patient point."""
        self.results, self.landmarks = [self._register_again(pairs)], pairs
        self.go_to(0)

    def show(self) -> Registration | None:
        """Open a window. Returns the result that was on show when it closed."""
        with Window(self, off_screen=False) as window:
            window.plotter.show()
        return self.result

    def save(self, path: FilePath) -> None:
        """Write a PNG, or a GIF that plays the sequence or moves the slider."""
        moving = picture_path(path, ".png", ".gif").suffix.lower() == ".gif"
        if moving and not len(self.results):
            raise NavlibError(f"{path}: an organ alone does not move. End the name in .png")
        with (
            atomic_path(path) as temporary,
            Window(self, off_screen=True, sliders=moving or len(self.results) > 1) as window,
        ):
            if moving:
                (first, *others), durations = self._film(window)
                first.save(temporary, save_all=True, append_images=others, duration=durations, loop=0)
            else:
                window.picture().save(temporary)

    def _film(self, window: Window) -> tuple[list[Image], list[int]]:
        frame, stage, count = self.frame, self.stage, len(self.results)
        if count > 1:
            frames = np.linspace(0, count - 1, min(count, MOST_GIF_FRAMES)).round().astype(int).tolist()
            steps = [(number, stage, FRAME_MS) for number in frames]
        else:
            stages = np.linspace(PREOPERATIVE, DEFORMED, 2 * STEPS_A_STAGE + 1).tolist()
            steps = [(0, step, FRAME_MS if step % 1 else HOLD_MS) for step in stages]
        window.picture()  # aims the camera
        pictures = []
        try:
            for number, self.stage, _ in tqdm(steps, desc="Drawing", unit="frame", disable=None, leave=False):
                if number != self.frame:
                    self.go_to(number)
                pictures.append(window.picture().quantize(method=2))
        finally:
            self.stage = stage
            self.go_to(frame)
        return pictures, [duration for *_, duration in steps]

    def _register(self, pairs: Floats) -> Registration:
        assert self.result and self.result.capture is not None
        result = self.result
        completer = result.completer if result.completer in NAMES else "auto"  # a network is not stored with its result
        sensor = result.given.sensor if result.given else None  # the other hints led to the result that is being mended
        return register(
            result.organ, self.result.capture, sensor=sensor, landmarks=pairs, method=result.method, completer=completer
        )
