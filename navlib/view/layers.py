"""The actors that draw a scene in one renderer."""

from collections.abc import Collection
from itertools import chain

import numpy as np
import pyvista as pv
from vtkmodules.vtkRenderingCore import vtkRenderer

from navlib import poses
from navlib.arrays import Floats
from navlib.errors import NavlibError
from navlib.view import style
from navlib.view.anatomy import label_place
from navlib.view.parts import Part
from navlib.view.scene import DEFORMED, Scene, framed
from navlib.view.shapes import Shape

# The name of each layer, with its switch's words and colour.
LAYERS = {
    "organ": ("Organ", style.ORGAN),
    "capture": ("Capture", style.COOL[2]),
    "tumours": ("Tumours and targets", style.TUMOUR),
    "vessels": ("Vessels", style.VESSELS[0]),
    "others": ("Other structures", style.OTHERS[0]),
    "anatomy": ("Anatomy", style.RIDGE),
    "truth": ("True tumours", style.TRUTH),
    "ellipsoids": ("95% ellipsoids", style.ELLIPSOID),
    "uncertainty": ("Uncertainty map", style.WARM[3]),
    "completion": ("Completed surface", style.WARM[2]),
    "labels": ("Labels", style.TEXT),
}
USUAL = frozenset(LAYERS) - {"anatomy", "uncertainty", "completion"}
# These describe the answer, and no step on the way to it.
_ONLY_DEFORMED = {"ellipsoids", "uncertainty", "completion", "labels"}
_BALL = pv.Icosphere(nsub=2)


def checked_layers(names: Collection[str]) -> set[str]:
    if unknown := sorted(set(names) - set(LAYERS)):
        raise NavlibError(f"There is no layer {unknown[0]!r}. Use any of: {', '.join(LAYERS)}.")
    return set(names)


def available_layers(scene: Scene) -> list[str]:
    """The layers for which this scene has something to draw."""
    present = {"organ", *(part.layer for part in scene.model.parts)}
    conditions = {
        "capture": len(scene.capture),
        "anatomy": scene.anatomy,
        "truth": scene.truth and "tumours" in present,
        "ellipsoids": scene.result,
        "uncertainty": scene.result,
        "completion": scene.result is not None and scene.result.completion,
        "labels": scene.model.sites[0],
    }
    return [name for name in LAYERS if name in present or conditions.get(name)]


def colour_scales(scene: Scene, drawn: Collection[str]) -> list[style.Scale]:
    scales = {"capture": style.RESIDUAL, "uncertainty": style.RADIUS, "completion": scene.completion_scale}
    return [scale for name, scale in scales.items() if name in drawn]


class Layers:
    """Each layer is built when it is first shown, and moved only while it is."""

    def __init__(self, renderer: vtkRenderer) -> None:
        self.renderer = renderer
        self.shapes: dict[str, list[Shape]] = {}
        self.drawn: set[str] = set()
        self._placed: dict[str, tuple[Scene, float]] = {}

    def show(self, scene: Scene, stage: float, names: Collection[str]) -> None:
        self.drawn = set(names) & set(available_layers(scene)) - (set() if stage == DEFORMED else _ONLY_DEFORMED)
        if "uncertainty" in self.drawn:
            self.drawn.discard("organ")
        for name in self.drawn - {"labels"}:
            if name not in self.shapes:
                self.shapes[name] = self._build(name, scene)
            if self._placed.get(name) != (scene, stage):
                self._place(name, scene, stage)
                self._placed[name] = scene, stage
        # Whatever is seen through must be drawn after what lies inside it.
        for name in sorted(self.shapes, key=lambda name: (name == "ellipsoids", name == "organ")):
            for shape in self.shapes[name]:
                shape.actor.SetVisibility(name in self.drawn)
                self.renderer.RemoveActor(shape.actor)
                self.renderer.AddActor(shape.actor)

    def labels(self, scene: Scene) -> list[tuple[str, Floats]]:
        """The words and places of the labels of what is drawn."""
        labels = scene.labels if "labels" in self.drawn else []
        if "anatomy" not in self.drawn:
            return labels
        stage = self._placed["anatomy"][1]
        return [(part.name, label_place(part, scene.place(part, stage))) for part in scene.anatomy] + labels

    def resize(self, em: float, pixels_per_mm: float) -> None:
        for shape in chain(*self.shapes.values()):
            shape.resize(em)
        for shape in self.shapes.get("anatomy", []):
            shape.look.SetLineWidth(max(round(em / 5), 2))
        for shape in self.shapes.get("completion", []):  # its dots close up into a surface
            spacing = np.sqrt(self._placed["completion"][0].model.organ.solid.area / max(shape.mesh.n_points, 1))
            shape.look.SetPointSize(float(np.clip(1.9 * spacing * pixels_per_mm, 2, 60)))

    def show_from_behind(self, scene: Scene) -> None:
        """Show the far side, by half a turn about the vertical axis of the scene's view."""
        centre, _ = framed(scene.place(scene.model.surface, DEFORMED), scene.axes, 1, 1)
        turn = pv.vtkmatrix_from_array(poses.turned(np.r_[np.pi * scene.axes[1], 0, 0, 0], centre).astype(float))
        for shape in chain(*self.shapes.values()):
            shape.actor.SetUserMatrix(turn)

    def remove(self) -> None:
        for shape in chain(*self.shapes.values()):
            self.renderer.RemoveActor(shape.actor)

    def _build(self, name: str, scene: Scene) -> list[Shape]:
        colour, renderer = LAYERS[name][1], self.renderer
        if name in ("organ", "uncertainty"):
            shape = Shape(renderer, colour, scene.model.surface.cells)
            if name == "organ":
                shape.make_translucent(0.2, 0.9)
            else:  # strong shading would change the colours that are to be read
                shape.light(0.75)
            return [shape]
        if name == "capture":
            return [Shape(renderer, colour)]
        if name == "completion":
            shape = Shape(renderer, colour)
            shape.light(0.75)
            return [shape]
        if name == "ellipsoids":
            balls = [Shape(renderer, colour, np.asarray(_BALL.regular_faces, np.int64)) for _ in scene.ellipsoids[0]]
            for ball in balls:
                ball.make_translucent(0.6, 1.0, glint=3.0)
                ball.bring_to_front()  # most lie inside their tumours
                ball.light(0.6)
            return balls
        if name == "anatomy":
            return [Shape(renderer, part.colour, part.cells, dots=0.25) for part in scene.anatomy]
        if name == "truth":
            wireframes = [Shape(renderer, colour, part.cells, dots=0.6) for part in scene.model.wireframes]
            for wireframe in wireframes:
                wireframe.look.SetRepresentationToWireframe()
                wireframe.look.LightingOff()
            return wireframes
        shapes = []
        for part in _parts(scene, name):
            shapes.append(shape := Shape(renderer, part.colour, part.cells, dots=0.6))
            if name == "others" and part.is_surface and not scene.model.holds(part):
                shape.make_translucent(0.05, 0.5)
            shape.look.SetSpecular(0.25)
            shape.look.SetSpecularPower(25)
        return shapes

    def _place(self, name: str, scene: Scene, stage: float) -> None:
        shapes, surface = self.shapes[name], scene.model.surface
        if name == "capture":
            shapes[0].place(scene.capture, style.RESIDUAL.colours(scene.residuals(stage)))
        elif name == "uncertainty":
            shapes[0].place(scene.place(surface, stage), style.RADIUS.colours(scene.radii))
        elif name == "completion":
            assert scene.result is not None and scene.result.completion
            shapes[0].place(scene.result.completion.points, scene.completion_scale.colours(scene.completion_errors))
            shapes[0].shade_dots()
        elif name == "ellipsoids":
            for shape, centre, stretch in zip(shapes, *scene.ellipsoids, strict=True):
                shape.place(centre + np.asarray(_BALL.points) @ stretch)
        elif name == "truth":
            assert scene.truth
            for shape, wireframe in zip(shapes, scene.model.wireframes, strict=True):
                shape.place(scene.truth(wireframe.vertices))
        else:
            for shape, part in zip(shapes, _parts(scene, name), strict=True):
                shape.place(scene.place(part, stage))


def _parts(scene: Scene, layer: str) -> list[Part]:
    return [part for part in (scene.model.surface, *scene.model.parts, *scene.anatomy) if part.layer == layer]
