"""What a liver's anatomy says before an operation: how it will deform, and where it will be seen from."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from navlib.arrays import Floats


@dataclass(frozen=True, eq=False)
class Expectations:
    """Moments of simulated operations, in the organ's modes and regions. `completion.anatomical` works them out."""

    means: Floats  # (kinds, modes) of the linear response z, under each kind of load
    covariances: Floats  # (kinds, modes, modes)
    visibility: Floats  # (regions,) the probability that a view shows each region
    facing: Floats  # (3,) the mean direction of the surface that views show

    @cached_property
    def mean(self) -> Floats:
        return self.means.mean(axis=0, dtype=float)

    @cached_property
    def scatters(self) -> Floats:
        """Each kind's second moments about `mean`."""
        offsets = self.means - self.mean
        return (self.covariances + offsets[:, :, None] * offsets[:, None]).astype(np.float32)
