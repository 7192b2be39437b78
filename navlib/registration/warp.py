"""The map from the model to the patient, defined everywhere, and its inverse."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from navlib.arrays import Floats
from navlib.registration import poses
from navlib.simulation.lattice import Lattice

TOLERANCE_MM = 1e-7
CHUNK = 100_000


@dataclass(frozen=True, eq=False)
class Warp:
    """x -> pose (x + u(x)). Beyond the organ, u carries on from the nearest tissue."""

    lattice: Lattice
    displacements: Floats  # u at the lattice's nodes
    pose: Floats

    def forward(self, points: Floats) -> Floats:
        return poses.apply(self.pose, self._deform(points))

    def inverse(self, points: Floats) -> Floats:
        """Newton's method, whose step halves wherever it overshoots."""
        goals = poses.apply_inverse(self.pose, points)
        found = 2 * goals - self._deform(goals)
        errors, lengths = self._deform(found) - goals, np.ones(len(found))
        for _ in range(60):
            left = np.flatnonzero(np.abs(errors).max(axis=1, initial=0) > TOLERANCE_MM)
            if not len(left):
                break
            here = errors[left] + goals[left]
            slopes = np.stack([self._deform(found[left] + nudge) - here for nudge in 1e-4 * np.eye(3)], axis=2) / 1e-4
            slopes[np.linalg.det(slopes) < 0.05] = np.eye(3)
            trial = found[left] - lengths[left, None] * np.linalg.solve(slopes, errors[left, :, None])[..., 0]
            trial_errors = self._deform(trial) - goals[left]
            better = np.vecdot(trial_errors, trial_errors) < np.vecdot(errors[left], errors[left])
            # A step that has shrunk to nothing is stuck in a fold: take it anyway and start afresh.
            taken = better | (lengths[left] < 0.1)
            found[left[taken]], errors[left[taken]] = trial[taken], trial_errors[taken]
            lengths[left] = np.where(taken, 1, lengths[left] / 2)
        return found

    def _deform(self, points: Floats) -> Floats:
        chunks = np.array_split(points, len(points) // CHUNK + 1)
        return points + np.concatenate([self.lattice.grid_interpolation(chunk) @ self._field for chunk in chunks])

    @cached_property
    def _field(self) -> Floats:
        return self.lattice.extension @ self.displacements.astype(float)
