"""How far each warped point may be from the truth, and which view would help most."""

from dataclasses import dataclass
from functools import cached_property
from typing import TypedDict

import numpy as np

from navlib import poses
from navlib.arrays import Floats
from navlib.model.organ import Organ
from navlib.registration.evidence import LEAST_MISFIT_MM
from navlib.registration.fit import FULL, Fit, Ranking, seen_regions
from navlib.registration.hypotheses import Hypotheses
from navlib.registration.prior import invert
from navlib.transform.warp import Warp

# Calibrated on simulations: benchmarks/calibration.py measures the coverage that they give.
LAPLACE_GAIN = 7.0  # a sparse prior and a rough surface both overstate what the capture pins down
SEGMENTATION_MM = 0.5
SENSOR_BIAS_GAIN = 1.5  # smooth sensor error, which the fit absorbs, for each mm of the misfit that it leaves
RIVAL_TEMPERATURE = 4.0

CHUNK = 2_000
VIEW_RADIUS_MM = 40.0
VIEW_CANDIDATES = 100
VIEW_SAMPLES = 500


class NextView(TypedDict):
    """A patch of surface to capture next, in the patient's frame, and the targets' RMS error without and with it."""

    centre: list[float]
    normal: list[float]
    radius: float
    expected_error_now: float
    expected_error_after: float


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """The error at a point is factors(point) times one standard normal vector, plus a blur of its own."""

    organ: Organ
    fit: Fit
    ranking: Ranking
    stand_in: Warp | None = None  # another method's answer, which is given in place of the fit's
    completed: Hypotheses | None = None  # the fit as a completion moved it

    @property
    def hypothesis(self) -> Hypotheses:
        """The elastic method's answer."""
        return self.fit.hypothesis if self.completed is None else self.completed

    @cached_property
    def warp(self) -> Warp:
        """The answer given."""
        return self.stand_in or Warp.for_hypothesis(self.organ, self.hypothesis)

    def covariance(self, points: Floats) -> Floats:
        covariance = np.empty((len(points), 3, 3))
        for start in range(0, len(points), CHUNK):
            chunk = points[start : start + CHUNK]
            factors = self._factors(chunk, self.organ.modes_at(chunk))
            covariance[start : start + CHUNK] = factors @ factors.mT + self._blur2 * np.eye(3)
        return covariance

    def radius(self, points: Floats) -> Floats:
        """The 95th percentile of the error's length, by Satterthwaite's chi-squared with the same two moments."""
        from scipy.special import chdtri

        covariance = self.covariance(points)
        total, squares = covariance.trace(axis1=1, axis2=2), np.sum(covariance**2, axis=(1, 2))
        return np.sqrt(squares / total * chdtri(total**2 / squares, 0.05))

    @cached_property
    def expected_error(self) -> float:
        """The RMS error at a point, averaged through the organ."""
        return self._mean_rms(self._factors(self.organ.probes, self.organ.probe_modes))

    def next_view(self, targets: Floats) -> NextView | None:
        """The mostly unseen patch whose measurement would shrink the targets' variance most."""
        samples, hypothesis = self.organ.samples, self.fit.hypothesis
        points, normals = samples.points[:VIEW_SAMPLES].astype(float), samples.normals[:VIEW_SAMPLES]
        modes, turned = self.organ.region_modes[:VIEW_SAMPLES], normals @ hypothesis.poses[0, :3, :3].T
        rows = (turned[:, None] @ self._factors(points, modes))[:, 0]
        rows /= FULL.correlation * float(self.fit.evidence.spread[0] + LEAST_MISFIT_MM)
        if self.stand_in:  # No view closes the gap to another method.
            rows[:, -1] = 0
        chosen = targets[:: len(targets) // CHUNK + 1]
        factors = self._factors(chosen, self.organ.modes_at(chosen))
        stakes = np.tensordot(factors, factors, ((0, 1), (0, 1)))
        unseen = ~seen_regions(self.fit.evidence)[:VIEW_SAMPLES]

        best, best_gain, best_part = None, 0.0, np.empty(0)
        for centre in np.flatnonzero(unseen[:VIEW_CANDIDATES]):
            patch = (np.linalg.norm(points - points[centre], axis=1) < VIEW_RADIUS_MM) & (normals @ normals[centre] > 0)
            if unseen[patch].mean() > 0.5:
                measured = rows[patch & unseen]
                part = np.linalg.solve(np.linalg.cholesky(measured @ measured.T + np.eye(len(measured))), measured)
                if (gain := float(np.vdot(part @ stakes, part))) > best_gain:
                    best, best_gain, best_part = centre, gain, part
        if best is None:
            return None
        return NextView(
            centre=self.warp.forward(points[best, None])[0].tolist(),
            normal=turned[best].tolist(),
            radius=VIEW_RADIUS_MM,
            expected_error_now=self._mean_rms(factors),
            expected_error_after=self._mean_rms(factors, explained=factors @ best_part.T),
        )

    def _mean_rms(self, factors: Floats, explained: Floats | None = None) -> float:
        variances = np.sum(factors**2, axis=(1, 2)) - (0 if explained is None else np.sum(explained**2, axis=(1, 2)))
        return float(np.sqrt(variances.clip(0) + 3 * self._blur2).mean())

    def _factors(self, points: Floats, modes: Floats) -> Floats:
        """(points, 3, causes) in the patient's frame: the fit's own spread, rival fits, and the gap to the answer."""
        hypothesis = self.fit.hypothesis
        pose, (placed,) = hypothesis.poses[0], hypothesis.place(points, modes)
        twists = poses.twist_jacobians(poses.apply_inverse(pose, placed) - self.organ.centre)
        own = pose[:3, :3] @ np.tensordot(np.concatenate([twists.astype(np.float32), modes], axis=2), self.root, 1)
        rivals = self.ranking.hypotheses.place(points, modes)
        departures = (rivals[1:] - rivals[0]) * np.sqrt(self._rival_shares[1:, None, None])
        omitted = placed - (self.stand_in.forward(points) if self.stand_in else self.hypothesis.place(points, modes)[0])
        return np.concatenate([own, departures.transpose(1, 2, 0), omitted[..., None]], axis=2)

    @cached_property
    def _rival_shares(self) -> Floats:
        odds = np.exp((self.ranking.costs[0] - self.ranking.costs) / RIVAL_TEMPERATURE)
        return odds / odds.sum()

    @cached_property
    def root(self) -> Floats:
        """A square root of the calibrated covariance of the twist and the weights."""
        gain = LAPLACE_GAIN * np.sqrt(float(self.fit.evidence.misfit[0]) / 0.3)
        # Hints overstate nothing, so they keep their full weight.
        hinted = (1 - 1 / gain) * np.squeeze(self.fit.evidence.hints.information)
        return np.linalg.cholesky(invert(self.fit.information / gain + hinted)).astype(np.float32)

    @cached_property
    def _blur2(self) -> float:
        return SEGMENTATION_MM**2 + (SENSOR_BIAS_GAIN * (float(self.fit.evidence.misfit[0]) - LEAST_MISFIT_MM)) ** 2
