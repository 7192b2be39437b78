"""How far each warped point may be from the truth: the covariance behind the target registration error (TRE).

    C(x) = w(x)² G Σ Gᵀ + Σⱼ πⱼ δⱼ δⱼᵀ + o oᵀ + b² I

Σ is the Laplace covariance of the twist and the weights, G is the point's Jacobian, and w is the `widening`. Rival fit
j, of probability πⱼ, puts the point δⱼ away. The answer that is given lies o from the fit. b is a blur that no unknown
accounts for, which grows outside the organ.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from navlib import poses
from navlib.arrays import Floats, Mask
from navlib.registration.fitting import Ranking
from navlib.registration.optimiser import Solution
from navlib.registration.prior import LoadPrior
from navlib.registration.settings import Settings
from navlib.registration.state import TWIST, State
from navlib.registration.terms.surface import LEAST_MISFIT_MM, surface_report
from navlib.registration.unexplained import Unexplained
from navlib.registration.widening import widening
from navlib.transform.warp import Warp

# Calibrated on simulations: benchmarks/calibration.py measures the coverage that they give.
SENSOR_BIAS_GAIN = 1.5  # smooth sensor error, which the fit absorbs, for each mm of the misfit that it leaves
RIVAL_TEMPERATURE = 4.0
OUTSIDE_MM = 4.0, 20.0  # up to the first a point belongs to the organ, and beyond the second nothing bounds its error
CHUNK = 2_000


@dataclass(frozen=True, eq=False)
class Posterior:
    """What the evidence leaves open. Each method takes the transform that is given as the answer."""

    state: State  # the deformable fit
    root: Floats  # a square root of Σ
    widening: Floats  # at the nodes of the lattice
    rivals: State  # the ranking's coarse fits. Each δ is measured from the first, which the fit started from
    rival_shares: Floats
    blur: float
    seen: Mask  # the regions that the capture covers
    spread: float  # of the captured points about the fitted surface
    load_variances: Floats  # that the prior learned for the patches
    load_size: float

    @classmethod
    def of(
        cls,
        solution: Solution,
        ranking: Ranking,
        unexplained: Unexplained,
        answer: Warp,
        settings: Settings,
        least_widening: Floats | float,
    ) -> "Posterior":
        equations, surface = solution.equations, surface_report(solution.linearisations)
        prior, shape = solution.terms["prior"], slice(TWIST + solution.state.free_modes)
        assert isinstance(prior, LoadPrior)
        factors = widening(surface, prior, unexplained, answer.displacements).clip(least_widening)
        if any(np.ndim(part.information) and part.overstatement for part in list(solution.linearisations.values())[1:]):
            factors = factors.clip(1)  # Landmarks and their like are no surer than they say.
        return cls(
            solution.state,
            np.linalg.cholesky(equations.overstatement * equations.inverse[shape, shape]).astype(np.float32),
            factors,
            ranking.states,
            rival_shares(ranking.costs),
            blur(settings, float(surface.misfit[0])),
            surface.seen,
            float(surface.spread[0]),
            prior.variances,
            prior.size,
        )

    def state_at(self, answer: Warp) -> State:
        """The fit's state with the answer's pose, and the weights that come closest to its shape."""
        weights = self.state.organ.modes.weights_of(answer.displacements)
        return replace(self.state, poses=answer.pose[None], weights=weights[None])

    def covariance(self, answer: Warp, points: Floats) -> Floats:
        covariance = np.empty((len(points), 3, 3))
        for start in range(0, len(points), CHUNK):
            factors = self.factors(answer, points[start : start + CHUNK])
            covariance[start : start + CHUNK] = factors @ factors.mT + self.blur**2 * np.eye(3)
        outside = self.state.organ.distance_outside(points)
        near, far = self.state.organ.scale * np.array(OUTSIDE_MM)
        np.einsum("nii->ni", covariance)[:] += np.where(outside < far, (outside - near).clip(0) ** 2, np.inf)[:, None]
        return covariance

    def expected_error(self, answer: Warp) -> float:
        """The RMS error at a point, averaged through the organ."""
        organ = self.state.organ
        return self.mean_rms(np.sum(self.factors(answer, organ.probes, organ.probe_modes) ** 2, axis=(1, 2)))

    def mean_rms(self, variances: Floats) -> float:
        """Of points whose factors have these total variances."""
        return float(np.sqrt(variances.clip(0) + 3 * self.blur**2).mean())

    def factors(self, answer: Warp, points: Floats, modes: Floats | None = None) -> Floats:
        """(points, 3, causes) F with C = F Fᵀ + b² I. The last cause is the gap to the answer."""
        organ, pose = self.state.organ, self.state.poses[0]
        modes = organ.modes_at(points) if modes is None else modes
        (fitted,) = self.state.warp(points, modes)
        # In single precision and the model's axes, this is several times as quick as `State.jacobians`.
        twists = poses.twist_jacobians(poses.apply_inverse(pose, fitted) - organ.centre).astype(np.float32)
        own = pose[:3, :3] @ np.tensordot(np.concatenate([twists, modes], axis=2), self.root, 1)
        own *= (organ.lattice.grid_interpolation(points) @ self._widening_grid)[:, None, None]
        rivals = self.rivals.warp(points, modes)
        departures = (rivals[1:] - rivals[0]) * np.sqrt(self.rival_shares[1:, None, None])
        gaps = fitted - answer.forward(points)
        return np.concatenate([own, departures.transpose(1, 2, 0), gaps[..., None]], axis=2)

    @cached_property
    def _widening_grid(self) -> Floats:
        return self.state.organ.lattice.extension @ self.widening


def error_radius(covariance: Floats) -> Floats:
    """The 95th percentile of the error's length, by Satterthwaite's chi-squared with the same two moments."""
    from scipy.special import chdtri

    total, squares = covariance.trace(axis1=-2, axis2=-1), np.sum(covariance**2, axis=(-2, -1))
    with np.errstate(invalid="ignore"):
        return np.where(np.isinf(total), np.inf, np.sqrt(squares / total * chdtri(total**2 / squares, 0.05)))


def rival_shares(costs: Floats) -> Floats:
    odds = np.exp((costs[0] - costs) / RIVAL_TEMPERATURE)
    return odds / odds.sum()


def blur(settings: Settings, misfit: float) -> float:
    return float(np.hypot(settings.segmentation_error, SENSOR_BIAS_GAIN * (misfit - LEAST_MISFIT_MM)))
