"""Landmark pairs, picked on the model and on the capture, each in a pane that turns on its own."""

import numpy as np
from vtkmodules.vtkRenderingCore import vtkRenderer

from navlib.arrays import Floats
from navlib.view import style
from navlib.view.cameras import aim, fit_viewport
from navlib.view.canvas import Box, Canvas
from navlib.view.hud import pixels_per_mm, project
from navlib.view.scene import Scene
from navlib.view.shapes import Shape

REACH_PIXELS = 10
FRONT = np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]])  # right, up and towards the eye, in LPS
ADVISED_PAIRS = 3
_SIDES = ("Model", "Capture")


class Picking:
    """The two panes for picking landmarks. They show nothing of the registration, which may be wrong and mislead."""

    def __init__(self, model: vtkRenderer, capture: vtkRenderer) -> None:
        self.renderers = (model, capture)
        self.active = self.aimed = False
        self.boxes: list[Box] = []
        self._shapes: list[Shape] = []
        self._picks: list[tuple[int, Floats]] = []  # the side and the point, in the order of picking

    @property
    def pairs(self) -> Floats:
        return np.reshape(list(zip(self._side(0), self._side(1), strict=False)), (-1, 2, 3))

    def begin(self, scene: Scene) -> None:
        self.active = True
        if self._shapes:
            return
        surface, cloud = scene.model.surface, scene.capture
        self._shapes = [
            Shape(self.renderers[0], style.ORGAN, surface.cells),
            Shape(self.renderers[1], style.COOL[2], dots=0.5),
        ]
        self._shapes[0].place(surface.vertices)
        self._shapes[1].place(cloud)
        self._axes = [FRONT, _facing(cloud)]
        self._shapes[1].shade_dots()

    def click(self, x: float, y: float) -> None:
        """A second click on one side, before its partner's, moves the point."""
        for side, box in enumerate(self.boxes):
            if box.holds(x, y) and (point := self._point_under(side, x, y)) is not None:
                if len(self._side(side)) > len(self._side(1 - side)):
                    self.undo()
                self._picks.append((side, point))

    def undo(self) -> None:
        if self.active:
            del self._picks[-1:]

    def instruction(self) -> str:
        count = len(self.pairs)
        if len(self._picks) % 2:
            return f"Pair {count + 1}: now click the same place on the {_SIDES[1 - self._picks[-1][0]].lower()}."
        advice = f"Pick {ADVISED_PAIRS} or more pairs, far apart." if count < ADVISED_PAIRS else "Or register again."
        return f"Pair {count + 1}: click a place that you know in both panes. {advice}"

    def paint(self, canvas: Canvas, boxes: list[Box]) -> None:
        self.boxes = boxes
        for side, (renderer, box) in enumerate(zip(self.renderers, boxes, strict=True)):
            fit_viewport(renderer, box, canvas.whole)
            self._shapes[side].resize(canvas.em)
            if not self.aimed:
                aim(renderer, np.asarray(self._shapes[side].mesh.points), self._axes[side], box, canvas.em)
            canvas.fill(box, None, style.RULE)
            canvas.heading(box, _SIDES[side], "drag to turn, click to pick")
            canvas.scale_bar(box, pixels_per_mm(renderer, box))
            for number, (x, y, _) in enumerate(project(renderer, box, np.reshape(self._side(side), (-1, 3))), 1):
                if box.holds(x, y):
                    canvas.dot(x, y, 0.75, style.TEXT)
                    canvas.write(x, y, str(number), 0.9, "mm", colour=style.BACKGROUND, bold=True)
        self.aimed = True

    def _side(self, side: int) -> list[Floats]:
        return [point for picked, point in self._picks if picked == side]

    def _point_under(self, side: int, x: float, y: float) -> Floats | None:
        shape = self._shapes[side]
        points = np.asarray(shape.mesh.points)
        seen = project(self.renderers[side], self.boxes[side], points) - (x, y, 0)
        if shape.cells is None:
            misses = np.hypot(seen[:, 0], seen[:, 1])
            return points[misses.argmin()] if misses.min() <= REACH_PIXELS else None
        import igl

        # On the screen, the line of sight is the z axis.
        hits = igl.ray_mesh_intersect(np.zeros(3), np.array([0.0, 0, 1]), seen, shape.cells.astype(np.int64))
        if not hits:
            return None
        face, _, u, v = hits[0]  # the nearest
        return np.array([1 - u - v, u, v]) @ points[shape.cells[face]]


def _facing(cloud: Floats) -> Floats:
    """Axes that look at the cloud's bulging side, since an organ is mostly convex."""
    offsets = cloud - cloud.mean(axis=0)
    towards, _, right = np.linalg.eigh(offsets.T @ offsets)[1].T
    if (offsets @ towards) @ np.vecdot(offsets, offsets) > 0:
        towards = -towards
    return np.array([right, np.cross(towards, right), towards])
