"""The map from the model to the patient, defined everywhere, and its inverse."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from navlib import poses
from navlib.arrays import Floats, Mask
from navlib.errors import NavlibError
from navlib.model.organ import Organ
from navlib.simulation.lattice import Lattice
from navlib.transform.newton import solve_points

if TYPE_CHECKING:
    from scipy.spatial import cKDTree

TOLERANCE_MM = 1e-7
CHUNK = 100_000


@dataclass(frozen=True, eq=False)
class Warp:
    """x -> pose (x + u(x)). Beyond the organ, u carries on from the nearest tissue."""

    lattice: Lattice
    displacements: Floats  # u at the lattice's nodes
    pose: Floats
    tissue: Floats  # points of the model, on the organ and all through it

    @classmethod
    def of(cls, organ: Organ, pose: Floats, displacements: Floats | None = None) -> "Warp":
        """Rigid, without displacements."""
        moves = np.zeros_like(organ.lattice.nodes) if displacements is None else displacements.astype(float)
        return cls(organ.lattice, moves, pose, organ.tissue)

    def forward(self, points: Floats) -> Floats:
        return poses.apply(self.pose, self.deform(points))

    def inverse(self, points: Floats) -> Floats:
        """Where lobes close in on each other the air between them folds, so a search starts in the nearest tissue."""
        goals = poses.apply_inverse(self.pose, points)
        found, left = np.empty_like(goals), np.arange(len(goals))
        for seeds, tree, rank in self._attempts():
            nearest = tree.query(goals[left], [rank])[1][:, 0]
            found[left], converged = self._newton(seeds[nearest] + goals[left] - tree.data[nearest], goals[left])
            if not len(left := left[~converged]):
                return found
        raise NavlibError(
            f"The deformation folds over at {len(left)} of these points, such as number {left[0]}, so they have no "
            "place in the model. Leave them out, or capture the organ again."
        )

    def _attempts(self) -> Iterator[tuple[Floats, "cKDTree", int]]:
        """Seeds, a tree of where they have moved to, and which neighbour in it to start from."""
        from scipy.spatial import cKDTree

        for rank in (1, 3):
            yield self.tissue, self._moved_tissue, rank
        half_cells = np.indices([2 * side for side in self.lattice.shape]).reshape(3, -1).T - 0.5
        everywhere = self.lattice.origin + half_cells * self.lattice.spacing / 2
        tree = cKDTree(self.deform(everywhere))
        for rank in range(1, 30):
            yield everywhere, tree, rank

    def _newton(self, guesses: Floats, goals: Floats) -> tuple[Floats, Mask]:
        """The points that `deform` takes to the goals, and where Newton's method converged."""
        origin, spacing = self.lattice.origin, self.lattice.spacing
        shifts, cells = (np.ascontiguousarray((a - b) / spacing) for a, b in ((guesses, goals), (goals, origin)))
        solve_points(self.cell_field, cells, shifts, 0.1 * TOLERANCE_MM / spacing)
        found = goals + spacing * shifts
        return found, np.abs(self.deform(found) - goals).max(axis=1, initial=0) <= TOLERANCE_MM

    def deform(self, points: Floats) -> Floats:
        """x + u(x), without the pose."""
        chunks = np.array_split(points, len(points) // CHUNK + 1)
        return points + np.concatenate([self.lattice.grid_interpolation(chunk) @ self._field for chunk in chunks])

    @cached_property
    def _moved_tissue(self) -> "cKDTree":
        from scipy.spatial import cKDTree

        return cKDTree(self.deform(self.tissue))

    @cached_property
    def cell_field(self) -> Floats:
        """u on the lattice's whole grid, as (z, y, x, 3) and in cells."""
        return np.ascontiguousarray(
            self._field.reshape(*self.lattice.shape, 3).transpose(2, 1, 0, 3) / self.lattice.spacing
        )

    @cached_property
    def _field(self) -> Floats:
        return self.lattice.extension @ self.displacements.astype(float)
