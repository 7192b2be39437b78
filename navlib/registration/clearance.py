"""The distance from an instrument's tip to a warped structure, with its bound."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from navlib._runtime import compiling
from navlib.arrays import Floats, Indices
from navlib.errors import NavlibError
from navlib.io.arguments import checked_points, is_mesh
from navlib.simulation.solid import weld_and_orient

MOST_BOUNDS = 400


class Clearance(NamedTuple):
    distance: float  # in mm, negative inside the structure
    bound: float  # the true distance lies within this of `distance`, at least 95 times in 100
    nearest: Floats  # the structure's point that is nearest to the tip, in the patient's frame


class Obstacle:
    """A structure of the model, prepared once for any number of tips and deformations.

    `cells` are triangles, line segments or points. Only triangles have an inside.
    """

    def __init__(self, vertices: Floats, cells: Indices) -> None:
        self.vertices = vertices
        self._corners = np.ascontiguousarray(cells.T[np.minimum(np.arange(3), cells.shape[1] - 1)], np.int64)
        edges = vertices[self._corners] - vertices[np.roll(self._corners, 1, axis=0)]
        # How far a cell's points can be from its nearest corner, even if it is stretched threefold.
        self._slack = 2 * np.sqrt(np.vecdot(edges, edges).max(axis=0))

    def clearance(self, tip: Floats, moved: Floats, error_radius: Callable[[Floats], Floats]) -> Clearance:
        """`moved` is where the vertices are now."""
        import igl

        offsets = moved - tip
        reaches = np.sqrt(np.einsum("ij,ij->i", offsets, offsets))
        closest = reaches.take(self._corners).min(axis=0)
        near = self._corners.T[closest - self._slack <= closest.min()]
        (squared,), (cell,), (nearest,) = igl.point_mesh_squared_distance(tip[None], moved, near)
        distance = float(np.sqrt(squared))

        # A farther branch that is less certain may be the nearer one in truth.
        beyond = reaches - distance
        others = np.argsort(beyond)[np.unique(np.geomspace(1, len(moved), MOST_BOUNDS).astype(int)) - 1]
        beyond[near[cell]] = 0
        checked = np.r_[near[cell], others]
        excesses = error_radius(self.vertices[checked]) - beyond[checked]
        # A branch that leaves the organ has no bound, which matters only if it is the nearest.
        bound = float(np.max(excesses, where=(excesses < np.inf) | (beyond[checked] == 0), initial=0))
        return Clearance(-distance if self._encloses(offsets, reaches) else distance, bound, nearest)

    def _encloses(self, offsets: Floats, reaches: Floats) -> bool:
        if any(axis.min() > 0 or axis.max() < 0 for axis in offsets.T):
            return False
        return winding_number(np.ascontiguousarray(offsets), reaches, self._shell) > 0.5

    @cached_property
    def _shell(self) -> Indices:
        """The triangles, wound outwards."""
        from scipy.spatial import cKDTree

        welded, faces = weld_and_orient(self.vertices, self._corners.T)
        return np.ascontiguousarray(cKDTree(self.vertices).query(welded)[1][faces], np.int64)


def measure_clearance(
    tip: Floats, structure: Any, warp: Callable[[Floats], Floats], error_radius: Callable[[Floats], Floats]
) -> Clearance:
    """`structure` is a surface, a volume mesh, centre lines or points. Only the first two have an inside."""
    vertices, elements = _elements(structure)
    if not len(vertices):
        raise NavlibError("The structure is empty. Give a tumour's or a vessel's mesh, or points.")
    return Obstacle(vertices, elements).clearance(tip, warp(vertices), error_radius)


def _elements(structure: Any) -> tuple[Floats, Indices]:
    """Triangles, of which those with a repeated corner are line segments or points."""
    if is_mesh(structure):
        surface = structure.extract_surface(algorithm=None).triangulate(pass_lines=True)
        elements = np.vstack([surface.faces.reshape(-1, 4)[:, 1:], surface.lines.reshape(-1, 3)[:, [1, 1, 2]]])
        if len(elements):
            return checked_points(surface, "structure"), elements.astype(np.int64)
    points = checked_points(structure, "structure").reshape(-1, 3)
    return points, np.arange(len(points)).repeat(3).reshape(-1, 3)


@compiling.kernel()
def winding_number(offsets: Floats, reaches: Floats, faces: Indices) -> float:
    """At the origin, by van Oosterom and Strackee's solid angles. libigl would first build a tree, for one query."""
    total = 0.0
    for face in range(len(faces)):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        volume, spread = 0.0, reaches[a] * reaches[b] * reaches[c]
        for x, y, z in ((0, 1, 2), (1, 2, 0), (2, 0, 1)):
            volume += offsets[a, x] * (offsets[b, y] * offsets[c, z] - offsets[b, z] * offsets[c, y])
            spread += offsets[a, x] * (offsets[b, x] * reaches[c] + offsets[c, x] * reaches[b])
            spread += offsets[b, x] * offsets[c, x] * reaches[a]
        total += volume / spread if abs(volume) < 0.01 * spread else np.arctan2(volume, spread)
    return total / (2 * np.pi)
