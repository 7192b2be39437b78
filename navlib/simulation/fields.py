"""Shapes drawn as fields on a grid: negative inside, and near their zero level about the distance to it."""

from __future__ import annotations

from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from navlib.arrays import Floats

if TYPE_CHECKING:
    import pyvista as pv

Pipe = tuple[Floats, Floats, float, float]  # two ends, and the radius at each


class Grid:
    """Points `pitch` apart, from the corner `low` up to `high`, on which fields are drawn."""

    def __init__(self, pitch: float, low: Floats, high: Floats) -> None:
        self.pitch, self.low = pitch, low
        axes = [np.arange(start, stop, pitch, dtype=np.float32) for start, stop in zip(low, high, strict=True)]
        self.xyz = np.meshgrid(*axes, indexing="ij", sparse=True)
        self.shape = tuple(map(len, axes))

    def ellipsoid(self, centre: ArrayLike, radii: ArrayLike, power: float = 2.0) -> Floats:
        centre, radii = np.asarray(centre, np.float32), np.asarray(radii, np.float32)
        level = sum(np.abs((x - c) / r) ** power for x, c, r in zip(self.xyz, centre, radii, strict=True))
        return (level ** (1 / power) - 1) * radii.min()

    def pipes(self, pipes: list[Pipe], reach: float) -> Floats:
        """The union of tapered capsules, exact up to `reach` from their walls."""
        field = np.full(self.shape, reach, np.float32)
        for start, end, first, last in pipes:
            margin = max(first, last) + reach
            corners = np.array([np.minimum(start, end) - margin, np.maximum(start, end) + margin + self.pitch])
            window = tuple(slice(*span) for span in ((corners - self.low) / self.pitch).astype(int).clip(0).T)
            offsets = np.ix_(*(x.ravel()[part] - s for x, part, s in zip(self.xyz, window, start, strict=True)))
            axis = end - start
            along = np.clip(sum(o * a for o, a in zip(offsets, axis, strict=True)) / (axis @ axis + 1e-9), 0, 1)
            distance = np.sqrt(sum((o - along * a) ** 2 for o, a in zip(offsets, axis, strict=True)))
            field[window] = np.minimum(field[window], distance - first - along * (last - first))
        return field

    def where(self, mask: ArrayLike) -> Floats:
        return self.low + self.pitch * np.argwhere(mask)

    def sample(self, field: Floats, points: Floats) -> Floats:
        from scipy import ndimage

        return ndimage.map_coordinates(field, ((points - self.low) / self.pitch).T, order=1, mode="nearest")

    def contour(self, field: Floats, *, largest: bool = True) -> pv.PolyData:
        import pyvista as pv

        image = pv.ImageData(dimensions=self.shape, spacing=[self.pitch] * 3, origin=self.low.tolist())
        image["inside"] = -field.ravel("F")
        surface = image.contour([0.0], method="flying_edges", compute_scalars=False)
        surface = (surface.extract_largest() if largest else surface).smooth_taubin(n_iter=12, pass_band=0.1)
        return pv.PolyData.from_regular_faces(np.asarray(surface.points, float), surface.regular_faces)


def join(a: Floats, b: Floats, fillet: float) -> Floats:
    """The union of two shapes, with the crease between them filled."""
    return np.minimum(a, b) - np.maximum(fillet - np.abs(a - b), 0) ** 2 / (4 * fillet)


def carve(shape: Floats, tool: Floats, fillet: float) -> Floats:
    """A shape less a tool, with the new edge rounded."""
    return -join(-shape, tool, fillet)


def tube(points: ArrayLike, radii: ArrayLike) -> list[Pipe]:
    """The pipes that run through these points, with this radius at each."""
    nodes = np.asarray(points, float)
    return [(a, b, r, s) for (a, r), (b, s) in pairwise(zip(nodes, np.broadcast_to(radii, len(nodes)), strict=True))]
