"""A canvas laid over a renderer, painted afresh whenever the view changes."""

from collections.abc import Callable, Sequence

import numpy as np
import pyvista as pv
from numpy.typing import ArrayLike
from vtkmodules.vtkCommonCore import vtkCommand
from vtkmodules.vtkRenderingCore import vtkActor2D, vtkImageMapper, vtkRenderer

from navlib.arrays import Floats
from navlib.view import style
from navlib.view.cameras import camera_state
from navlib.view.canvas import Box, Canvas

MOST_LABELS = 12
LONGEST_LABEL = 40


class Hud:
    """`paint` runs before a render if the size or a camera of `watched` has changed, or `stale` was set."""

    def __init__(self, renderer: vtkRenderer, paint: Callable[[Canvas], None], watched: Sequence[vtkRenderer]) -> None:
        self.renderer, self._paint, self._watched = renderer, paint, watched
        self.canvas, self.stale = Canvas((1, 1), 1), True
        self._view: object = None
        self._mapper, self._actor = vtkImageMapper(), vtkActor2D()
        self._mapper.SetColorWindow(255)
        self._mapper.SetColorLevel(127.5)
        self._actor.SetMapper(self._mapper)
        renderer.AddViewProp(self._actor)
        self._observer = renderer.GetRenderWindow().AddObserver(vtkCommand.StartEvent, self.repaint)

    def remove(self) -> None:
        self.renderer.GetRenderWindow().RemoveObserver(self._observer)
        self.renderer.RemoveViewProp(self._actor)

    def repaint(self, *_: object) -> None:
        width, height = np.maximum(self.renderer.GetSize(), 1).tolist()
        view = width, height, [camera_state(renderer) for renderer in self._watched]
        if view == self._view and not self.stale:
            return
        self._view, self.stale = view, False
        self.canvas = Canvas((width, height), max(min(width / 90, height / 52), 10))
        try:
            self._paint(self.canvas)
        finally:  # VTK renders on after an error, and must not show an earlier verdict
            image = pv.ImageData(dimensions=(width, height, 1))
            image.point_data["colours"] = np.asarray(self.canvas.image)[::-1].reshape(-1, 4)
            self._mapper.SetInputData(image)


def project(renderer: vtkRenderer, pane: Box, points: Floats) -> Floats:
    """The column and row of each point on a canvas, on which the renderer fills `pane`, and its depth."""
    matrix = renderer.GetActiveCamera().GetCompositeProjectionTransformMatrix(pane.width / pane.height, 0, 1)
    seen = np.column_stack([points, np.ones(len(points))]) @ pv.array_from_vtkmatrix(matrix).T
    return seen[:, :3] / seen[:, 3:] * (pane.width / 2, -pane.height / 2, 1) + (*pane.centre, 0)


def pixels_per_mm(renderer: vtkRenderer, pane: Box, at: ArrayLike = (0, 0, 0)) -> float:
    """In perspective, a scale is true at one depth only: that of `at`."""
    camera = renderer.GetActiveCamera()
    if camera.GetParallelProjection():
        return pane.height / 2 / camera.GetParallelScale()
    depth = abs(np.subtract(at, camera.GetPosition()) @ camera.GetDirectionOfProjection())
    return pane.height / 2 / max(depth * np.tan(np.radians(camera.GetViewAngle() / 2)), 1e-6)


def paint_labels(canvas: Canvas, renderer: vtkRenderer, pane: Box, labels: Sequence[tuple[str, Floats]]) -> None:
    """Each label takes the first free place around its point, and is left out if there is none."""
    em = canvas.em
    for words, point in labels[:MOST_LABELS]:
        ((x, y, _),) = project(renderer, pane, point[None])
        if len(words) > LONGEST_LABEL:
            words = f"{words[: LONGEST_LABEL // 2]}…{words[-LONGEST_LABEL // 2 :]}"
        for right, down in ((2, -3), (-2, -3), (2, 3), (-2, 3), (2, -5), (-2, 5)) if pane.holds(x, y) else ():
            place, anchor = (x + right * em, y + down * em), "lm" if right > 0 else "rm"
            box = canvas.measure(*place, words, 0.9, anchor).grown(0.3 * em)
            if pane.holds(*box[:2]) and pane.holds(*box[2:]) and not any(box.meets(b) for _, b in canvas.written):
                canvas.pen.line((x, y, *place), style.TEXT)
                canvas.write(*place, words, 0.9, anchor, ground=style.PANEL)
                break
