"""A hexahedral lattice around a solid: any shape meshes, and any point interpolates."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from navlib.arrays import Floats, Indices
from navlib.simulation.solid import Solid

if TYPE_CHECKING:
    from scipy import sparse

CORNERS = np.indices((2, 2, 2)).reshape(3, -1).T
MARGIN_CELLS = 2
EXTENSION_NODES = 12


@dataclass(frozen=True, eq=False)
class Lattice:
    """The cubes of a regular grid that hold some of a solid."""

    origin: Floats  # position of grid point (0, 0, 0)
    spacing: float
    shape: tuple[int, int, int]  # grid points along each axis
    nodes: Floats  # the grid points that cells use, in grid order
    cells: Indices  # (cells, 8) nodes, in the order of CORNERS
    fill: Floats  # (cells, 8) the solid's share of the octant at each corner

    def locate(self, points: Floats) -> tuple[Indices, Floats]:
        """The eight grid points around each point, and its place in their cube, from 0 to 1."""
        last = np.array(self.shape) - 1
        position = ((np.asarray(points, float) - self.origin) / self.spacing).clip(0, last)
        cube = np.minimum(position.astype(np.int64), last - 1)
        strides = np.array([self.shape[1] * self.shape[2], self.shape[2], 1])
        return (cube @ strides)[:, None] + CORNERS @ strides, position - cube

    @cached_property
    def extension(self) -> "sparse.csr_array":
        """Values at nodes to values on the whole grid. Beyond the solid they are a mean of the nearest nodes."""
        from scipy import sparse
        from scipy.spatial import cKDTree

        grid = np.indices(self.shape).reshape(3, -1).T
        count = min(EXTENSION_NODES, len(self.nodes))
        distance, nearest = cKDTree(np.rint((self.nodes - self.origin) / self.spacing)).query(grid, count)
        weights = np.where(distance[:, :1] == 0, distance == 0, distance.clip(1) ** -4.0)
        weights /= weights.sum(axis=1, keepdims=True)
        matrix = weighted_rows(weights, nearest, len(self.nodes))
        matrix.eliminate_zeros()
        return sparse.csr_array(matrix)

    def grid_interpolation(self, points: Floats) -> "sparse.csr_array":
        """Values on the whole grid to values at points. Beyond the grid they are those of its edge."""
        corners, place = self.locate(points)
        return weighted_rows(shape_functions(place), corners, int(np.prod(self.shape)))

    def interpolation(self, points: Floats) -> "sparse.csr_array":
        """Values at nodes to values at points, which may lie anywhere."""
        return self.grid_interpolation(points) @ self.extension

    def displace(self, node_displacements: Floats, points: Floats) -> Floats:
        """The displacement of each point."""
        return self.grid_interpolation(points) @ (self.extension @ node_displacements)


def shape_functions(place: Floats) -> Floats:
    """The trilinear weight of each corner at places in the unit cube."""
    x, y, z = np.stack([1 - place.T, place.T], axis=-1)
    return (x[:, :, None, None] * y[:, None, :, None] * z[:, None, None, :]).reshape(-1, 8)


def embed(solid: Solid, spacing: float) -> Lattice:
    """Mesh a solid with hexahedral finite elements.

    Args:
        solid: The organ, such as `organ.solid`.
        spacing: The width of a cube in mm.

    Returns:
        The cubes that hold some of it.

    Example:
        >>> lattice = embed(organ.solid, spacing=10)
    """
    from scipy import ndimage

    low, extent = solid.vertices.min(axis=0), np.ptp(solid.vertices, axis=0)
    cubes = np.floor(extent / spacing).astype(int) + 1 + 2 * MARGIN_CELLS
    origin = low + (extent - cubes * spacing) / 2

    # Four samples along each edge of a cube, so eight in an octant.
    step = spacing / 4
    offset = (origin + step / 2 - solid.origin) / solid.spacing
    samples = ndimage.affine_transform(solid.occupancy, [step / solid.spacing] * 3, offset, tuple(4 * cubes), order=1)
    fill = samples.reshape(cubes[0], 2, 2, cubes[1], 2, 2, cubes[2], 2, 2).mean(axis=(2, 5, 8), dtype=float)
    fill = fill.transpose(0, 2, 4, 1, 3, 5).reshape(*cubes, 8)

    used = fill.mean(axis=-1) > 0.02
    used[tuple(((solid.vertices - origin) // spacing).astype(int).T)] = True
    # Cubes that share no face with the rest would be hinges.
    labels, _ = ndimage.label(used)
    used = labels == 1 + np.bincount(labels.ravel())[1:].argmax()

    shape = (int(cubes[0]) + 1, int(cubes[1]) + 1, int(cubes[2]) + 1)
    corners = np.ravel_multi_index(tuple((np.argwhere(used)[:, None] + CORNERS).T), shape).T
    grid_points, cells = np.unique(corners, return_inverse=True)
    nodes = origin + spacing * np.column_stack(np.unravel_index(grid_points, shape))
    return Lattice(origin, float(spacing), shape, nodes, cells.reshape(-1, 8).astype(np.int32), fill[used])


def weighted_rows(weights: Floats, columns: Indices, width: int) -> "sparse.csr_array":
    from scipy import sparse

    starts = np.arange(len(weights) + 1) * weights.shape[1]
    return sparse.csr_array((weights.ravel(), columns.ravel(), starts), shape=(len(weights), width))
