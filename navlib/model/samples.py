"""Points on the organ's surface, tied to the lattice so that they deform with it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from navlib import ops
from navlib.arrays import Floats, Indices
from navlib.simulation.lattice import Lattice, shape_functions
from navlib.simulation.solid import Solid

SAMPLE_COUNT = 10_000
REGION_COUNT = 1_600
NEARBY_COUNT = 24
GRID_MM = 3.0
GRID_MARGIN = 8  # in steps of the grid
SIDES_APART = 2 / 3  # weighs the normals, in steps of the grid, so that the two sides of a thin lobe stay apart


@dataclass(frozen=True, eq=False)
class Samples:
    """In farthest-point order, so that any prefix covers the surface evenly. The first ones are region centres."""

    frames: Floats  # (samples, 3, 3) position and two tangents, whose cross product is the outward normal
    nodes: Indices  # (samples, 8)
    weights: Floats  # (samples, 8, 3) how each node's displacement changes the position and the tangents
    nearby: Indices  # (regions, NEARBY_COUNT) the samples around each region's centre, on its side of the organ
    grid_origin: Floats
    grid: Indices  # the nearest sample to each point of a grid
    grid_spacing: float

    @property
    def points(self) -> Floats:
        return self.frames[:, 0]

    @property
    def region_count(self) -> int:
        return len(self.nearby)

    @cached_property
    def normals(self) -> Floats:
        return np.cross(self.frames[:, 1], self.frames[:, 2])

    @cached_property
    def regions(self) -> Indices:
        """The region that each sample lies in."""
        oriented = np.hstack([self.points, SIDES_APART * self.grid_spacing * self.normals])
        from scipy.spatial import cKDTree

        return cKDTree(oriented[: self.region_count]).query(oriented)[1]

    def nearest(self, points: Floats) -> Indices:
        """Roughly, the nearest sample to each point."""
        voxels = ((points - self.grid_origin) / self.grid_spacing + 0.5).astype(np.intp)
        return self.grid.take(np.ravel_multi_index(tuple(np.moveaxis(voxels, -1, 0)), self.grid.shape, mode="clip"))

    @cached_property
    def planes(self) -> Floats:
        """(samples, 4) each tangent plane's normal, and its distance from the grid's origin."""
        distances = np.vecdot(self.normals, self.points - self.grid_origin)
        return np.column_stack([self.normals, distances]).astype(np.float32)


def sample_surface(solid: Solid, lattice: Lattice, scale: float) -> Samples:
    from scipy import ndimage
    from scipy.spatial import cKDTree

    order = np.resize(ops.farthest_points(solid.vertices, min(SAMPLE_COUNT, len(solid.vertices))), SAMPLE_COUNT)
    points, normals = solid.vertices[order], solid.normals[order]
    tangents = frames_around(normals)[:, :2]

    corners, place = lattice.locate(points)
    step = 1e-3
    slopes = [
        (shape_functions(place + step * tangent) - shape_functions(place - step * tangent))
        / (2 * step * lattice.spacing)
        for tangent in tangents.swapaxes(0, 1)
    ]
    weights = np.stack([shape_functions(place), *slopes], axis=-1)
    nodes = lattice.extension.argmax(axis=1)[corners]

    spacing = scale * GRID_MM
    oriented = np.hstack([points, SIDES_APART * spacing * normals])
    nearby = cKDTree(oriented).query(oriented[:REGION_COUNT], NEARBY_COUNT)[1]

    origin = points.min(axis=0) - GRID_MARGIN * spacing
    grid = np.full(np.ceil(np.ptp(points, axis=0) / spacing + 2 * GRID_MARGIN).astype(int), -1, np.int16)
    grid[tuple(np.rint((points - origin) / spacing).astype(int).T)] = np.arange(len(points))
    grid = grid[tuple(ndimage.distance_transform_edt(grid < 0, return_distances=False, return_indices=True))]

    frames = np.concatenate([points[:, None], tangents], axis=1).astype(np.float32)
    return Samples(
        frames, nodes.astype(np.int32), weights.astype(np.float32), nearby.astype(np.int32), origin, grid, spacing
    )


def frames_around(normals: Floats) -> Floats:
    """Right-handed frames whose rows are two tangents and the normal."""
    first = np.cross(normals, np.eye(3)[np.abs(normals).argmin(axis=1)])
    first /= np.linalg.norm(first, axis=1, keepdims=True)
    return np.stack([first, np.cross(normals, first), normals], axis=1)
