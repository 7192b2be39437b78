"""Which deformations to expect: those of a few hard pushes, mostly on the side that is not seen.

Each patch's load has a variance of its own, drawn from a heavy-tailed distribution and re-estimated from the capture
by MacKay's rule (sparse Bayesian learning), and so is the overall size of the deformation.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from navlib.arrays import Floats, Mask
from navlib.registration.modes import PATCH_COUNT, TYPICAL_MM
from navlib.registration.organ import Organ

SEEN_LOAD = 0.1  # whatever pushes on the surface also hides it
LOAD_FREEDOM = 0.05  # Student's degrees of freedom
SIZE_FREEDOM = 60.0


@dataclass(frozen=True, eq=False)
class LoadPrior:
    """A Gaussian on the linear response z, for given variances of the loads."""

    organ: Organ
    expected: Floats  # each patch's variance before the fit, 1 on the hidden side
    variances: Floats
    size: float = TYPICAL_MM

    @classmethod
    def for_view(cls, organ: Organ, seen: Mask) -> "LoadPrior":
        expected = expected_loads(organ, seen)
        return cls(organ, expected, expected)

    @cached_property
    def precision(self) -> Floats:
        responses = self._responses * np.repeat(np.sqrt(self.variances), 3).astype(np.float32)
        covariance = (responses @ responses.T).astype(float)
        # Uneven stiffness and third-order bending, which no load explains; it also covers the product's rounding.
        covariance.flat[:: len(covariance) + 1] += self.organ.modes.unexplained + 1e-5 * covariance.diagonal()
        return invert(covariance) / self.size**2

    def updated(self, mean: Floats, covariance: Floats) -> "LoadPrior":
        """The prior that best explains this posterior of z."""
        pull = self.precision @ mean
        shrinkage = self.precision @ covariance
        gained = (self.precision - shrinkage @ self.precision).astype(np.float32)
        scales = self.size**2 * self.variances
        squared_loads = scales**2 * ((pull.astype(np.float32) @ self._responses) ** 2).reshape(-1, 3).sum(axis=1)
        determined = scales * np.einsum("mi,mi->i", self._responses, gained @ self._responses).reshape(-1, 3).sum(
            axis=1
        )
        size2 = self.size**2 * (mean @ pull) + SIZE_FREEDOM * TYPICAL_MM**2
        size2 /= len(mean) - shrinkage.trace() + SIZE_FREEDOM
        variances = (squared_loads / size2 + LOAD_FREEDOM * self.expected) / (determined.clip(0) + LOAD_FREEDOM)
        return LoadPrior(self.organ, self.expected, variances, float(np.sqrt(size2)))

    @cached_property
    def _responses(self) -> Floats:
        return self.organ.modes.responses.reshape(-1, 3 * PATCH_COUNT).astype(np.float32)


def expected_loads(organ: Organ, seen: Mask) -> Floats:
    """The variance of each patch's load, given which regions were seen."""
    nearby = organ.samples.nearby[:PATCH_COUNT]
    return np.where(((nearby < len(seen)) & seen.take(nearby, mode="clip")).any(axis=1), SEEN_LOAD, 1.0)


def invert(matrix: Floats) -> Floats:
    """The inverse of a positive definite matrix, four times as quickly as numpy's."""
    factor, failed = lapack.dpotrf(matrix.T, lower=True)
    if failed:
        raise np.linalg.LinAlgError("the matrix is not positive definite")
    lower = lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
    inverse: Floats = lower + lower.T
    inverse.flat[:: len(inverse) + 1] /= 2
    return inverse
