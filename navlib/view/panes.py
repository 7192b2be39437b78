"""A viewer's plotter: its linked panes, and the actions that change them."""

from typing import Self

import numpy as np
from PIL import Image
from vtkmodules.vtkRenderingCore import vtkRenderer

from navlib.errors import NavlibError
from navlib.io.meshes import vtk_messages
from navlib.view import style
from navlib.view.cameras import aim, camera_state, fit_viewport
from navlib.view.canvas import Box, Canvas
from navlib.view.hud import Hud, paint_labels, pixels_per_mm
from navlib.view.layers import Layers
from navlib.view.picking import Picking
from navlib.view.scene import DEFORMED, PREOPERATIVE, RIGID, Scene
from navlib.view.screen import new_plotter
from navlib.view.state import Pane, ViewState

FRAME_MS = 100


class Panes:
    def __init__(self, viewer: ViewState, *, off_screen: bool) -> None:
        self.viewer, count = viewer, len(viewer.panes)
        self._scenes = {
            pane: Scene(viewer.model, pane.result, truth=viewer.truth)
            for pane in viewer.panes
            if pane.result is not None
        }
        self.plotter = new_plotter(off_screen, shape=(1, count + 2), window_size=list(viewer.size))
        self.plotter.set_background(style.BACKGROUND)
        *panes, model, capture = self.plotter.renderers
        for renderer in panes:
            renderer.camera = panes[0].camera
        self.panes = {pane: Layers(renderer) for pane, renderer in zip(viewer.panes, panes, strict=True)}
        self.picking = Picking(model, capture)
        self.message = ""
        self._aimed: tuple[Box, object] | None = None  # the pane that the camera was aimed for, and how
        self._timer: int | None = None

        front = vtkRenderer()
        front.SetLayer(1)
        front.InteractiveOff()
        self._screen = self.plotter.render_window
        assert self._screen
        self._screen.SetNumberOfLayers(2)
        self._screen.AddRenderer(front)
        self.hud = Hud(front, self._paint, [panes[0], model, capture])
        self._place()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.plotter.close()

    @property
    def playing(self) -> bool:
        return self._timer is not None

    def scene_of(self, pane: Pane) -> Scene:
        return self._scenes.get(pane, self.viewer.scene)

    def refresh(self) -> None:
        """Draw the viewer as it now is."""
        self._place()
        self.hud.repaint()  # here an error is raised, where VTK's own call would only print it
        assert self._screen
        self._screen.Render()

    def picture(self) -> Image.Image:
        with vtk_messages():
            self.refresh()
            return Image.fromarray(np.asarray(self.plotter.screenshot()))

    def reset_view(self) -> None:
        self._aimed, self.picking.aimed = None, False

    def play_or_pause(self) -> None:
        assert self._screen
        interactor = self._screen.GetInteractor()
        if self._timer is not None:
            interactor.DestroyTimer(self._timer)
            self._timer = None
        elif len(self.viewer.results) > 1:
            self._timer = interactor.CreateRepeatingTimer(FRAME_MS)

    def step(self, frames: int) -> None:
        if len(self.viewer.results) > 1:
            self.viewer.go_to((self.viewer.frame + frames) % len(self.viewer.results))

    def pick_or_return(self) -> None:
        if self.picking.active:
            self.picking.active = False
        elif self.viewer.can_pick:
            self.picking.begin(self.viewer.scene)

    def register_again(self) -> None:
        if not (self.picking.active and len(self.picking.pairs)):
            return
        self.message = "Registering..."
        self.refresh()
        try:
            self.viewer.rescue(self.picking.pairs)
        except NavlibError as error:
            self.message = str(error)
        else:
            self.message, self.picking.active, self._aimed = "", False, None

    def _stage_of(self, pane: Pane) -> float:
        return self.viewer.stage if pane.stage is None else pane.stage

    def _place(self) -> None:
        for pane, layers in self.panes.items():
            names = self.viewer.layers if pane.layers is None else self.viewer.layers & set(pane.layers)
            layers.show(self.scene_of(pane), self._stage_of(pane), names)
            if pane.behind:
                layers.show_from_behind(self.viewer.scene)
        for number, renderer in enumerate(self.plotter.renderers):
            live = (number >= len(self.panes)) == self.picking.active
            renderer.SetDraw(live)
            renderer.SetInteractive(live)
        self.hud.stale = True

    def _aim(self, box: Box, em: float) -> None:
        """Frame the organ at first, and whenever the panes change size until the user moves the camera."""
        renderer, scene = self.plotter.renderers[0], self.viewer.scene
        if self._aimed is None or (self._aimed[0] != box and self._aimed[1] == camera_state(renderer)):
            extent = np.vstack([scene.place(scene.model.surface, stage) for stage in (RIGID, DEFORMED)])
            aim(renderer, extent, scene.axes, box, em)
            self._aimed = box, camera_state(renderer)

    def _paint(self, canvas: Canvas) -> None:
        self._paint_panes(canvas, canvas.whole)

    def _paint_panes(self, canvas: Canvas, area: Box) -> None:
        if self.picking.active:
            self.picking.paint(canvas, _tiles(area, 2))
            return
        boxes = _tiles(area, len(self.panes))
        self._aim(boxes[0], canvas.em)
        for (pane, layers), box in zip(self.panes.items(), boxes, strict=True):
            scene, stage, renderer = self.scene_of(pane), self._stage_of(pane), layers.renderer
            fit_viewport(renderer, box, canvas.whole)
            canvas.fill(box, None, style.RULE)
            settled = pane.stage is not None or stage == DEFORMED
            title = (
                pane.title
                if pane.title and settled
                else _stage_name(stage if scene.result is not None else PREOPERATIVE)
            )
            canvas.heading(box, title, pane.caption if pane.caption and settled else scene.caption(stage))
            zoom = pixels_per_mm(renderer, box)
            layers.resize(canvas.em, zoom)
            canvas.scale_bar(box, zoom)
            if not pane.behind:
                paint_labels(canvas, renderer, box, layers.labels(scene))


def _stage_name(stage: float) -> str:
    names = {PREOPERATIVE: "Pre-operative", RIGID: "Rigid alignment", DEFORMED: "Deformed"}
    return names.get(stage, f"{stage % 1:.0%} {'aligned' if stage < RIGID else 'deformed'}")


def _tiles(area: Box, count: int) -> list[Box]:
    """Equal boxes of whole pixels, in two rows if there are over three."""
    rows = 1 if count <= 3 else 2
    columns = -(-count // rows)
    left, top = round(area.left), round(area.top)
    width, height = max(round(area.width / columns), 1), max(round(area.height / rows), 1)
    places = (divmod(number, columns) for number in range(count))
    return [Box(left + c * width, top + r * height, left + (c + 1) * width, top + (r + 1) * height) for r, c in places]
