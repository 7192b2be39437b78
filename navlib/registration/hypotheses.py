"""Guesses at where the organ is and how it is deformed, in stacks so that numpy handles many at once."""

from dataclasses import astuple, dataclass

import numpy as np

from navlib import poses
from navlib.arrays import Floats, Indices


@dataclass(frozen=True, eq=False)
class Hypotheses:
    """A point x of the model is now at pose (x + modes(x) weights)."""

    poses: Floats  # (n, 4, 4) model to patient
    weights: Floats  # (n, modes) of the first modes
    views: Floats  # (n, 3) the mean normal of the surface seen, which is short if the capture wraps around

    @classmethod
    def undeformed(cls, poses: Floats) -> "Hypotheses":
        return cls(poses, np.zeros((len(poses), 0)), np.zeros((len(poses), 3)))

    def __len__(self) -> int:
        return len(self.poses)

    def __getitem__(self, chosen: slice | Indices) -> "Hypotheses":
        return Hypotheses(self.poses[chosen], self.weights[chosen], self.views[chosen])

    def joined(self, other: "Hypotheses") -> "Hypotheses":
        return Hypotheses(*(np.concatenate(pair) for pair in zip(astuple(self), astuple(other), strict=True)))

    def with_modes(self, count: int) -> "Hypotheses":
        weights = np.zeros((len(self), count))
        weights[:, : self.weights.shape[1]] = self.weights[:, :count]
        return Hypotheses(self.poses, weights, self.views)

    def place(self, points: Floats, modes: Floats) -> Floats:
        """(n, points, 3) where each hypothesis puts model points, given the modes at them."""
        count = self.weights.shape[1]
        moves = self.weights.astype(np.float32) @ modes.reshape(points.size, modes.shape[-1])[:, :count].T
        return poses.apply(self.poses, points + moves.reshape(len(self), *points.shape))
