"""A picture to check a result by: the capture on the organ, and two cuts. It needs no display and no OpenGL."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageColor, ImageDraw

from navlib.arrays import Floats, Indices
from navlib.io.files import FilePath, atomic_path
from navlib.registration.result import Registration, checked_result
from navlib.simulation.sampling import sample_surface
from navlib.simulation.solid import area_vectors
from navlib.view import style
from navlib.view.canvas import Box, Canvas, verdict
from navlib.view.parts import DrawnModel, Part, Structures
from navlib.view.scene import DEFORMED, RIGID, Scene, framed
from navlib.view.screen import picture_path

SIZE, EM = (1280, 760), 15
SLAB_MM = 4.0  # a cut shows the captured points within this of its plane
GRAIN = 2  # cuts are drawn this much finer, and reduced, for smooth lines


def save_picture(
    result: Registration, path: FilePath, capture: ArrayLike | None = None, *, structures: Structures | None = None
) -> None:
    """Write a picture of the capture on the organ, with two cuts through it. It needs no display and no OpenGL.

    Args:
        result: The registration to check.
        path: A `.png` file.
        capture: A point cloud in the patient's frame, to draw in place of the result's own.
        structures: More meshes or points to draw, by name, in the model's frame.

    Example:
        >>> navlib.view.save_picture(result, "overlay.png")
    """
    path = picture_path(path, ".png")
    scene = Scene(DrawnModel(checked_result(result).organ, structures), result, capture)
    with atomic_path(path) as temporary:
        paint_overlay(scene).image.convert("RGB").save(temporary, compress_level=2)


def paint_overlay(scene: Scene) -> Canvas:
    assert scene.result is not None
    canvas, (width, height) = Canvas(SIZE, EM), SIZE
    canvas.fill(canvas.whole, style.BACKGROUND)
    top = 0 if scene.result.trusted else round(canvas.banner(scene.result.reason))
    edge, split, bottom = 6, 780, height - 5 * EM
    middle = (top + bottom) // 2
    organ = scene.place(scene.model.surface, DEFORMED)
    both = np.vstack([organ, scene.place(scene.model.surface, RIGID)])

    face = _Projection.of(organ, scene.axes, Box(edge, top, split, bottom), 4.5 * EM)
    canvas.image.paste(_face(scene, face), (edge, top))
    canvas.heading(face.pane, verdict(scene.result), scene.caption(DEFORMED))
    canvas.scale_bar(face.pane, face.zoom)
    through = np.median(scene.capture if len(scene.capture) else organ, axis=0)
    right, up, eye = scene.axes
    cuts = {"A": ([right, eye, -up], top, middle), "B": ([-up, eye, -right], middle, bottom)}
    for name, (axes, start, end) in cuts.items():
        cut = _Projection.of(both, np.array(axes), Box(split, start, width - edge, end), 2 * EM)
        canvas.image.paste(_cut(scene, cut, through), (split, start))
        canvas.write(split + EM, start + 1.3 * EM, f"Cut {name}", bold=True)
        canvas.scale_bar(cut.pane, cut.zoom)
        along = (organ - through) @ axes[0]
        ends = face.pixels(through + np.outer([along.min(), along.max()], axes[0]))[:, :2] + (edge, top)
        canvas.pen.line(ends.ravel().tolist(), style.FAINT)
        canvas.write(ends[1, 0] + 0.8 * EM, ends[1, 1], name, anchor="mm", bold=True)

    canvas.colour_bar(edge + EM, bottom + 0.5 * EM, 18 * EM, style.RESIDUAL)
    keys = {"deformed": style.ORGAN, "rigid only": style.FAINT}
    keys |= {part.layer: part.colour for part in reversed(scene.model.parts)}
    x = 24.0 * EM
    for name, colour in keys.items():
        canvas.dot(x, bottom + 2.3 * EM, 0.45, colour)
        x = canvas.write(x + EM, bottom + 2.3 * EM, name).right + 2.5 * EM
    return canvas


@dataclass(frozen=True)
class _Projection:
    pane: Box
    axes: Floats
    centre: Floats
    zoom: float  # pixels per mm

    @classmethod
    def of(cls, points: Floats, axes: Floats, pane: Box, margin: float) -> _Projection:
        return cls(pane, axes, *framed(points, axes, pane.width - 4 * EM, pane.height - 2 * margin))

    @property
    def size(self) -> tuple[int, int]:
        return round(self.pane.width), round(self.pane.height)

    def pixels(self, points: Floats) -> Floats:
        """Column and row in the pane, and height towards the eye."""
        return (points - self.centre) @ self.axes.T * (self.zoom, -self.zoom, self.zoom) + np.r_[self.size, 0] / 2


def _inner(scene: Scene) -> list[Part]:
    """Neighbouring organs would cover this one, so they show only in the cuts."""
    return [part for part in scene.model.parts if part.layer != "others" or scene.model.holds(part)]


def _face(scene: Scene, view: _Projection) -> Image.Image:
    """The organ as a dim ground, its structures over that, and the capture over all."""
    picture = Image.new("RGB", view.size, style.BACKGROUND)
    parts = sorted(_inner(scene), key=lambda part: part.layer == "tumours")
    for part in [scene.model.surface, *parts]:
        vertices, brightness = scene.place(part, DEFORMED), 1 if part.layer == "tumours" else 0.6
        if part.is_surface:
            _shade(picture, view.pixels(vertices), part.cells, brightness * np.array(ImageColor.getrgb(part.colour)))
        else:
            _dots(
                picture,
                view.pixels(vertices),
                np.tile(ImageColor.getrgb(part.colour), (len(vertices), 1)),
                4 if len(vertices) < 100 else 1,
            )
    _dots(picture, view.pixels(scene.capture), style.RESIDUAL.colours(scene.residuals(DEFORMED)), 1)
    return picture


def _shade(picture: Image.Image, corners: Floats, faces: Indices, colour: Floats) -> None:
    """Scatter points over the triangles, and keep the nearest in each block of 2 by 2 pixels."""
    from scipy import ndimage

    area = np.linalg.norm(area_vectors(corners, faces), axis=1).sum()
    points, normals = sample_surface(corners, faces, int(np.clip(area / 4, 100, 200_000)), 0)
    inside = ((points[:, :2] >= 0) & (points[:, :2] < np.array(picture.size) - 2)).all(axis=1)
    if not inside.any():
        return
    blocks, heights = (points[inside, 1::-1] / 2).astype(int), points[inside, 2]
    low = blocks.min(axis=0) - 2
    # The whole part of a key is the height, and its fraction is the light.
    keys = np.zeros(blocks.max(axis=0) - low + 3)
    np.maximum.at(
        keys, tuple((blocks - low).T), np.ceil(heights - heights.min()) + 0.3 + 0.69 * abs(normals[inside, 2])
    )
    keys = ndimage.grey_closing(keys, 3)
    cover = ndimage.gaussian_filter((keys > 0).astype(float), 0.7)
    light = ndimage.gaussian_filter(keys % 1, 1.2) / ndimage.gaussian_filter((keys > 0).astype(float), 1.2).clip(1e-6)
    layer = Image.fromarray(np.dstack([light[..., None] * colour, 255 * (2 * cover - 0.5).clip(0, 1)]).astype(np.uint8))
    layer = layer.resize((2 * layer.width, 2 * layer.height), Image.Resampling.BILINEAR)
    picture.paste(layer, (2 * int(low[1]), 2 * int(low[0])), layer)


def _cut(scene: Scene, view: _Projection, through: Floats) -> Image.Image:
    picture = Image.new("RGB", (GRAIN * view.size[0], GRAIN * view.size[1]), style.PANEL)
    pen, plane, surface = ImageDraw.Draw(picture), np.array([0, 0, view.pixels(through)[2]]), scene.model.surface
    outlines = [
        (surface, RIGID, style.FAINT, 2),
        *((p, DEFORMED, p.colour, 4) for p in [surface, *scene.model.parts]),
    ]
    for part, stage, colour, width in (outline for outline in outlines if outline[0].is_surface):
        for segment in GRAIN * crossings(view.pixels(scene.place(part, stage)) - plane, part.cells):
            pen.line(segment.ravel().tolist(), colour, width)
    points = view.pixels(scene.capture) - plane
    near = np.abs(points[:, 2]) < SLAB_MM * view.zoom
    _dots(picture, GRAIN * points[near], style.RESIDUAL.colours(scene.residuals(DEFORMED)[near]), 1.5 * GRAIN)
    return picture.reduce(GRAIN)


def crossings(vertices: Floats, faces: Indices) -> Floats:
    """(segments, 2, 2) where triangles cross the plane z = 0."""
    above = (vertices[:, 2] > 0)[faces]
    crossed = above != np.roll(above, 1, axis=1)
    starts, ends = vertices[faces[crossed]], vertices[np.roll(faces, 1, axis=1)[crossed]]
    return (starts + (ends - starts) * starts[:, 2:] / (starts - ends)[:, 2:])[:, :2].reshape(-1, 2, 2)


def _dots(picture: Image.Image, places: Floats, colours: Indices, radius: float) -> None:
    pen = ImageDraw.Draw(picture)
    for (x, y), colour in zip(places[:, :2].tolist(), colours.tolist(), strict=True):
        pen.circle((x, y), radius, tuple(colour))
