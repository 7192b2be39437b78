"""Which deformations to expect: those of a few hard pushes, mostly on the side that is not seen.

Each patch's load has a variance of its own, drawn from a heavy-tailed distribution and re-estimated from the capture
by MacKay's rule (sparse Bayesian learning), and so is the overall size of the deformation.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from navlib.arrays import Floats, Mask
from navlib.model.modes import PATCH_COUNT, TYPICAL_MM
from navlib.model.organ import Organ

SEEN_LOAD = 0.1  # whatever pushes on the surface also hides it
LOAD_FREEDOM = 0.05  # Student's degrees of freedom
SIZE_FREEDOM = 60.0


@dataclass(frozen=True, eq=False)
class LoadPrior:
    """A Gaussian on the linear response z, for given variances of the loads."""

    organ: Organ
    hidden: Mask  # the patches that were not seen
    variances: Floats
    size: float = TYPICAL_MM
    mean: Floats | float = 0.0  # the response to the loads that were already there

    @classmethod
    def for_view(cls, organ: Organ, seen: Mask) -> "LoadPrior":
        """The prior before any fit, given which regions were seen."""
        return cls(organ, np.ones(PATCH_COUNT, bool), np.zeros(PATCH_COUNT)).renewed(seen, 1.0)

    def renewed(self, seen: Mask, share: float) -> "LoadPrior":
        """For another view, with this share of the variance expected of each patch added."""
        nearby = self.organ.samples.nearby[:PATCH_COUNT]
        hidden = np.sum((nearby < len(seen)) & seen.take(nearby, mode="clip"), axis=1) == 0
        return replace(self, hidden=hidden, variances=self.variances + share * _expected(hidden))

    @cached_property
    def precision(self) -> Floats:
        responses = self.organ.modes.response_matrix * np.repeat(np.sqrt(self.variances), 3).astype(np.float32)
        covariance = (responses @ responses.T).astype(float)
        # Uneven stiffness and third-order bending, which no load explains; it also covers the product's rounding.
        covariance.flat[:: len(covariance) + 1] += self.organ.modes.unexplained + 1e-5 * covariance.diagonal()
        return invert(covariance) / self.size**2

    def updated(self, response: Floats, covariance: Floats) -> "LoadPrior":
        """The prior that best explains this posterior of z."""
        responses, change = self.organ.modes.response_matrix, response - self.mean
        pull = self.precision @ change
        shrinkage = self.precision @ covariance
        gained = (self.precision - shrinkage @ self.precision).astype(np.float32)
        scales = self.size**2 * self.variances
        squared_loads = scales**2 * ((pull.astype(np.float32) @ responses) ** 2).reshape(-1, 3).sum(axis=1)
        determined = scales * np.einsum("mi,mi->i", responses, gained @ responses).reshape(-1, 3).sum(axis=1)
        size2 = self.size**2 * (change @ pull) + SIZE_FREEDOM * TYPICAL_MM**2
        size2 /= len(change) - shrinkage.trace() + SIZE_FREEDOM
        variances = (squared_loads / size2 + LOAD_FREEDOM * _expected(self.hidden)) / (
            determined.clip(0) + LOAD_FREEDOM
        )
        return replace(self, variances=variances, size=float(np.sqrt(size2)))


def _expected(hidden: Mask) -> Floats:
    return np.where(hidden, 1.0, SEEN_LOAD)


def invert(matrix: Floats) -> Floats:
    """The inverse of a positive definite matrix, through its Cholesky factor."""
    factor, failed = lapack.dpotrf(matrix.T, lower=True)
    if failed:
        raise np.linalg.LinAlgError("the matrix is not positive definite")
    lower = lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
    inverse: Floats = lower + lower.T
    inverse.flat[:: len(inverse) + 1] /= 2
    return inverse
