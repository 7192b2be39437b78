"""Which deformations to expect. Each prior is Gaussian in the linear response z = q - B(q, q) of the weights q."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from navlib.arrays import Floats, Mask
from navlib.model.expectations import Expectations
from navlib.model.organ import Organ
from navlib.registration.settings import Level, Settings
from navlib.registration.state import TWIST, State
from navlib.registration.term import Linearisation, NormalEquations, Term, invert

# Degrees of freedom of the Student priors: few for each patch's load, which makes the loads sparse, and many for s.
LOAD_FREEDOM = 0.05
SIZE_FREEDOM = 60.0
KIND_FREEDOM = 0.3
# The simulations' loads are not all that happens in an operation, so they give only a part of the prior.
ANATOMICAL_SHARE = 0.55
ANATOMICAL_FLOOR_MM = 0.03  # on every mode, for what linear simulations leave out
LEAST_PROBABILITY = 0.1  # of an operation, under which they are left out
MEAN_SHARE = 0.5  # of that, for their mean, which misleads most under other loads
RANKING_SHARE = 0.6  # of the generic and of the anatomical covariance


def gaussian_prior(state: State, precision: Floats, mean: Floats | float = 0.0) -> Linearisation:
    """E = ½ (z - m)ᵀ P (z - m), whose information on q is (I - D)ᵀ P (I - D), where D = I - dz/dq has few columns."""
    responses, bends = state.organ.modes.linear_response(state.weights)
    count, modes, k = bends.shape
    information, gradient = np.zeros((count, TWIST + modes, TWIST + modes)), np.zeros((count, TWIST + modes))
    block, mixed, pulls = information[:, TWIST:, TWIST:], precision @ bends, (responses - mean) @ precision
    block += precision
    block[:, :, :k] -= mixed
    block[:, :k] -= mixed.mT
    block[:, :k, :k] += bends.mT @ mixed
    gradient[:, TWIST:] = -pulls
    gradient[:, TWIST : TWIST + k] += (pulls[:, None] @ bends)[:, 0]
    return Linearisation(information, gradient, np.vecdot(responses - mean, pulls) / 2, overstatement=None)


@dataclass(frozen=True, eq=False)
class EvenPrior(Term):
    """The organ is as likely to be pushed in one place as in another. The ranking uses it on the first few modes."""

    size: float  # RMS deformation in mm
    expectations: Expectations | None = None
    name: str = "prior"

    def linearise(self, state: State, level: Level) -> Linearisation:
        first = slice(state.free_modes)
        covariance = np.diag(self.size**2 * state.organ.modes.total_variances[first])
        if self.expectations:
            covariance = (covariance + self.expectations.scatters[:, first, first].mean(axis=0)) * RANKING_SHARE
        return gaussian_prior(state, invert(covariance))


@dataclass(frozen=True, eq=False)
class LoadPrior(Term):
    """A few hard pushes, mostly on the hidden side: z ~ N(m, s² (R V Rᵀ + D) + Σ aₖ Cₖ).

    R holds the responses to loads on the patches, D what no load explains, and Cₖ the second moments under one kind of
    anatomical load. Each patch's variance in V, the size s and the shares aₖ are re-estimated
    from the capture by MacKay's rule (sparse Bayesian learning).
    """

    organ: Organ
    settings: Settings
    hidden: Mask  # the patches that were not seen
    variances: Floats
    size: float
    mean: Floats | float = 0.0  # the response to the loads that were already there
    expectations: Expectations | None = None
    expected_share: float = 0.0  # of the variance that the anatomical loads carry
    kind_shares: Floats = field(default_factory=lambda: np.zeros(0))  # a, one for each kind of anatomical load
    name: str = "prior"

    @classmethod
    def for_view(cls, organ: Organ, settings: Settings, seen: Mask) -> "LoadPrior":
        """The prior before any fit, given which regions were seen."""
        count = organ.modes.patch_count
        return cls(organ, settings, np.ones(count, bool), np.zeros(count), settings.typical_deformation).renewed(
            seen, 1
        )

    def expecting(self, expectations: Expectations, probability: float) -> "LoadPrior":
        """With the anatomy's loads too, as far as it is probable that the capture is of an operation."""
        if probability < LEAST_PROBABILITY:
            return self
        share, kinds = ANATOMICAL_SHARE * probability, len(expectations.means)
        prior = replace(
            self, expectations=expectations, expected_share=share, kind_shares=np.full(kinds, share / kinds)
        )
        return replace(prior, mean=MEAN_SHARE * share * expectations.mean, variances=prior._expected_variances)

    def renewed(self, seen: Mask, share: float) -> "LoadPrior":
        """For another view, with this share of each patch's expected variance added."""
        nearby = self.organ.samples.nearby[: len(self.hidden)]
        moved = replace(self, hidden=~np.any((nearby < len(seen)) & seen.take(nearby, mode="clip"), axis=1))
        return replace(moved, variances=self.variances + share * moved._expected_variances)

    @cached_property
    def precision(self) -> Floats:
        responses = self.organ.modes.response_matrix * np.repeat(np.sqrt(self.variances), 3).astype(np.float32)
        covariance = (responses @ responses.T).astype(float)
        # The last term covers the product's rounding.
        covariance.flat[:: len(covariance) + 1] += self.organ.modes.unexplained + 1e-5 * covariance.diagonal()
        covariance *= self.size**2
        if self.expectations:
            # How far the organ has gone along the mean is unknown too: one on a bench has not started.
            covariance += np.outer(self.expectations.mean, self.expectations.mean) * self.expected_share**2
            covariance += np.tensordot(self.kind_shares.astype(np.float32), self.expectations.scatters, 1)
            covariance.flat[:: len(covariance) + 1] += ANATOMICAL_FLOOR_MM**2 * self.kind_shares.sum()
        return invert(covariance)

    def linearise(self, state: State, level: Level) -> Linearisation:
        return gaussian_prior(state, self.precision, self.mean)

    def updated(self, equations: NormalEquations) -> "LoadPrior":
        if not self.settings.sparse_loads:
            return self
        (response,), (bend,) = self.organ.modes.linear_response(equations.state.weights)
        weights, k = slice(TWIST, TWIST + len(response)), bend.shape[1]
        step, covariance = equations.step[0, weights], equations.inverse[weights, weights]
        half = covariance - bend @ covariance[:k]
        return self.re_estimated(response + step - bend @ step[:k], half - half[:, :k] @ bend.T)

    def re_estimated(self, response: Floats, covariance: Floats) -> "LoadPrior":
        """The prior that best explains this posterior of z: v ← (|f|² / s² + ν e) / (γ + ν).

        For each patch, f is the posterior mean load, γ counts how many of its three components the data determine,
        and e is the variance that was expected.
        """
        responses, change = self.organ.modes.response_matrix, response - self.mean
        pull = self.precision @ change
        shrinkage = self.precision @ covariance
        gained = (self.precision - shrinkage @ self.precision).astype(np.float32)
        scales = self.size**2 * self.variances
        squared_loads = scales**2 * ((pull.astype(np.float32) @ responses) ** 2).reshape(-1, 3).sum(axis=1)
        determined = scales * np.einsum("mi,mi->i", responses, gained @ responses).reshape(-1, 3).sum(axis=1)
        evidence, freedom, shares = change @ pull, len(change) - shrinkage.trace(), self.kind_shares
        if self.expectations:
            scatters, usual = self.expectations.scatters, self.expected_share / len(shares)
            used, counted = (
                shares * (scatters @ pull.astype(np.float32) @ pull),
                shares * np.tensordot(scatters, gained),
            )
            shares = (shares * used + KIND_FREEDOM * usual) / (counted.clip(0) + KIND_FREEDOM)
            evidence, freedom = max(evidence - used.sum(), 0), max(freedom - counted.sum(), 0)
        size2 = (self.size**2 * evidence + SIZE_FREEDOM * self.settings.typical_deformation**2) / (
            freedom + SIZE_FREEDOM
        )
        variances = (squared_loads / size2 + LOAD_FREEDOM * self._expected_variances) / (
            determined.clip(0) + LOAD_FREEDOM
        )
        return replace(self, variances=variances, size=float(np.sqrt(size2)), kind_shares=shares)

    @property
    def _expected_variances(self) -> Floats:
        """Whatever pushes on the surface also hides it."""
        return (1 - self.expected_share) * np.where(self.hidden, 1.0, self.settings.seen_load)
