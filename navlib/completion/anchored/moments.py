"""What a patient's simulations say of the linear response z: its spread, and a liver's moments by kind of load."""

from typing import NamedTuple

import numpy as np

from navlib.arrays import Floats

UNFORESEEN = 0.05  # of the pooled covariance, added to each kind's when a capture is weighed against it
TEMPERATURE = 3.0  # the measurements overstate what they know
NOISE_EXPONENT = 0.6  # a measurement's variance before training is its precision to minus this power


class Moments(NamedTuple):
    """An organ that is no liver has no kinds."""

    spread: Floats  # (modes, modes) a square root of the covariance of all the finite element simulations
    means: Floats  # (kinds, modes)
    covariances: Floats  # (kinds, modes, modes)

    @classmethod
    def without_kinds(cls, spread: Floats) -> "Moments":
        return cls(spread, np.empty((0, len(spread))), np.empty((0, *spread.shape)))

    def mapped(self, matrix: Floats) -> "Moments":
        """Those of `matrix` times z."""
        return Moments(matrix @ self.spread, self.means @ matrix.T, matrix @ self.covariances @ matrix.T)

    def evidence(self, rows: Floats, values: Floats, precisions: Floats) -> Floats:
        """(kinds, 2) each kind's log probability given y = A z + noise, and the multiple of its mean that y shows."""
        expected = self.means @ rows.T
        systems = rows @ self.covariances @ rows.T + np.diag(UNFORESEEN + precisions**-NOISE_EXPONENT)
        misses = values - expected
        pulls = np.linalg.solve(systems, np.stack([misses, expected], axis=-1))
        logs = -(np.vecdot(misses, pulls[..., 0]) + np.linalg.slogdet(systems)[1]) / (2 * TEMPERATURE)
        multiples = pulls[..., 1] @ values / (np.vecdot(pulls[..., 1], expected) + 1)
        return np.column_stack([logs - np.logaddexp.reduce(logs), multiples])
