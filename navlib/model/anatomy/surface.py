"""A liver's surface, seen in the standard frame."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from navlib.arrays import Floats, Indices
from navlib.model.anatomy.template import Match
from navlib.simulation.sampling import unit
from navlib.simulation.solid import Solid

EDGE_BLUR_MM = 5.0


@dataclass(frozen=True, eq=False)
class StandardSurface:
    """The vertices of a solid, moved onto the template: x is towards the left lobe, y the back and z the head."""

    solid: Solid
    match: Match

    @cached_property
    def points(self) -> Floats:
        return self.match.to_standard(self.solid.vertices)

    @cached_property
    def normals(self) -> Floats:
        return unit(self.solid.normals @ self.match.linear)

    @cached_property
    def hollowness(self) -> Floats:
        """The share of tissue close around each vertex, less a half: negative on an edge, positive in a fissure."""
        from scipy import ndimage

        solid = self.solid
        blurred = ndimage.gaussian_filter(solid.occupancy, EDGE_BLUR_MM / solid.spacing, mode="constant", truncate=3)
        return self._sample(blurred, solid.vertices) - 0.5

    def tissue_at(self, places: Floats) -> Floats:
        """The filled share at places (..., 3) of the standard frame."""
        return self._sample(self.solid.occupancy, self.match.to_model(places))

    def _sample(self, voxels: Floats, points: Floats) -> Floats:
        from scipy import ndimage

        at = np.moveaxis((points - self.solid.origin) / self.solid.spacing, -1, 0)
        return ndimage.map_coordinates(voxels, at, order=1)


def best_in_each(groups: Indices, scores: Floats) -> Indices:
    """The index of the highest score in each group, in the order of the groups."""
    order = np.lexsort((-scores, groups))
    return order[np.unique(groups[order], return_index=True)[1]]


def distances(points: Floats, to: Floats, limit: float = np.inf) -> Floats:
    """From each point to the nearest of `to`; infinite beyond the limit."""
    from scipy.spatial import cKDTree

    return cKDTree(to).query(points, distance_upper_bound=limit)[0]


def thinned(points: Floats, side: float) -> Floats:
    """The first point in each cube of a grid."""
    return points[np.unique(cubes(points, side), return_index=True)[1]]


def cubes(points: Floats, side: float) -> Indices:
    """A number for the cube of a grid in which each point lies."""
    steps = (points // side).astype(np.int64)
    return steps @ np.array([1 << 42, 1 << 21, 1])
