"""The captured surface, as a robust point-to-plane likelihood.

A residual r = nᵀ (y - warp(x)) is the sensor's noise, which averages out, plus a misfit that a whole region shares,
which does not. Region k therefore gives one equation, for its mean residual, with the variance

    σₖ² = noise² / Nₖ + correlated_regions * misfit²

Both sizes are read from the residuals, so a dense capture never counts for more than its accuracy is worth.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from navlib import poses
from navlib.arrays import Floats, Indices, Mask
from navlib.registration.capture import Capture
from navlib.registration.settings import Level, Settings
from navlib.registration.state import TWIST, State
from navlib.registration.term import Linearisation, NormalEquations, Report, Term
from navlib.registration.terms import correspondence
from navlib.registration.terms.calibration import OFFSET, SensorModel

FACING = (
    "facing"  # the state's block for the mean normal of the surface seen, which is short if the capture wraps round
)
LEAST_MISFIT_MM = 0.25
CLOSE_MISFIT_MM = 0.3
INLIER_WEIGHT = 0.2
AMPLE_AREA_MM2 = 20_000.0
FAR_MM = 1e4


class Matches(NamedTuple):
    """Each point's closest point on the deformed surface, in the model's axes, with a row for each hypothesis."""

    arms: Floats  # from the organ's centre to the point
    regions: Indices
    normals: Floats
    residuals: Floats  # signed, along the normal
    squared_gaps: Floats  # to the closest sample

    @classmethod
    def find(cls, state: State, points: Floats, level: Level, viewpoints: Floats, penalties: Floats) -> "Matches":
        """Surface that faces away from a hypothesis's viewpoint costs up to its penalty more, in mm²."""
        organ, samples = state.organ, state.organ.samples
        local = poses.apply_inverse(state.poses, points).astype(np.float32)
        found = correspondence.match(
            local,
            organ.modes.displacements(state.weights),
            viewpoints.astype(np.float32),
            penalties.astype(np.float32),
            samples.frames,
            samples.nodes,
            samples.weights,
            samples.nearby[:, :0].copy() if level.keypoints else samples.nearby,
            min(level.regions or samples.region_count, samples.region_count),
        )
        return cls(local - organ.centre.astype(np.float32), *found)

    def pooled(
        self, state: State, weights: Floats, views: Indices | None = None
    ) -> tuple[Floats, Floats, Floats, Indices]:
        """For each region seen, the Jacobian's row, the mean residual and the total weight; and each point's row."""
        views = np.zeros(weights.shape[1], int) if views is None else views
        return correspondence.pool(
            *self[:4], weights.astype(np.float32), state.organ.region_modes, state.free_modes, views
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class SurfaceReport(Report):
    """Each array has one row for each hypothesis."""

    squared_distances: Floats  # of each point from the surface
    inlier_weights: Floats
    regions: Indices  # that each point falls in
    region_count: int
    organ_scale: float
    spread: Floats  # a robust standard deviation of the distances
    noise: Floats
    misfit: Floats

    @cached_property
    def seen(self) -> Mask:
        """The regions that hold captured points, under the first hypothesis."""
        return np.bincount(self.regions[0], self.inlier_weights[0], self.region_count) > 0.5

    def mismatch(self, spread: float) -> Floats:
        """Each hypothesis's mean Cauchy cost of a point, on a scale that they share."""
        return np.log1p(np.minimum(self.squared_distances / (self.organ_scale**2 + (2 * spread) ** 2), 36)).mean(axis=1)


@dataclass(frozen=True, eq=False)
class SurfaceTerm(Term):
    """Points within about the kernel scale of the surface count in full, and so do all within the capture's spread."""

    capture: Capture
    settings: Settings
    sensor: SensorModel
    name: str = "surface"

    def unknowns(self, level: Level) -> Mapping[str, Floats]:
        """Only a full fit can tell the sensor's errors from deformation."""
        return self.sensor.deviations if level.modes is None and not level.keypoints else {}

    def updated(self, equations: NormalEquations) -> "SurfaceTerm":
        return replace(self, sensor=self.sensor.updated(equations))

    def linearise(self, state: State, level: Level) -> Linearisation:
        organ, scale = state.organ, level.kernel_scale
        points = self.capture.keypoints[: level.keypoints] if level.keypoints else self.sensor.corrected(state)
        viewpoints, one_sided = self._viewpoints(state)
        matches = Matches.find(state, points, level, viewpoints, one_sided * scale**2)
        np.subtract(matches.residuals, state.block(OFFSET, 1), out=matches.residuals)
        # A sample's tangent plane stands for the surface only as far as the next sample.
        sample_count = (level.regions or organ.samples.region_count) if level.keypoints else len(organ.samples.points)
        squared = np.maximum(
            matches.residuals**2, matches.squared_gaps - state.block(OFFSET, 1) ** 2 - organ.solid.area / sample_count
        )
        spread = _robust_deviation(squared)
        closeness = 1 / (1 + squared / np.maximum(scale, 3 * spread) ** 2)
        weights = closeness**2 * np.sqrt(closeness) + np.float32(1e-12)

        jacobians, means, totals, rows = matches.pooled(state, weights, None if level.keypoints else self.sensor.views)
        totals += 1e-12
        if self.unknowns(level):
            own = self.sensor.columns(
                state, matches.normals[0], weights[0] / totals[0, rows[0]], rows[0], jacobians[0, :, :TWIST]
            )
            jacobians = np.concatenate([jacobians, own[None]], axis=2)
        scatter = np.vecdot(weights, (matches.residuals - np.take_along_axis(means, rows, 1)) ** 2)[:, None]
        freedom = np.vecdot(weights, 1 - weights / np.take_along_axis(totals, rows, 1))[:, None]
        noise2 = (scatter + 5 * spread**2) / (freedom + 10)  # with a prior, for regions that hold one point each
        present = np.minimum(totals, 1)
        if len(self.sensor.pivots) > 1 and not level.keypoints:  # Views of one region share its misfit.
            regions = np.empty(totals.shape[1], int)
            regions[rows[0]] = matches.regions[0]
            present /= np.bincount(regions, present[0])[regions].clip(1)
        precisions, misfit2 = _region_precisions(means, noise2 / totals, present, spread**2, level)
        roots = np.sqrt(precisions)
        jacobians *= roots[..., None]

        report = SurfaceReport(
            matches.residuals,
            weights > INLIER_WEIGHT,
            squared_distances=squared,
            inlier_weights=weights,
            regions=matches.regions,
            region_count=organ.samples.region_count,
            organ_scale=organ.scale,
            spread=spread[:, 0],
            noise=np.sqrt(noise2[:, 0]),
            misfit=np.sqrt(misfit2[:, 0]),
        )
        worth = min(self.capture.area / (organ.scale**2 * AMPLE_AREA_MM2), 1.0) if level.keypoints else 1.0
        return Linearisation(
            information=(jacobians.mT @ jacobians).astype(float),
            gradient=((roots * means)[:, None] @ jacobians)[:, 0].astype(float),
            cost=worth * level.independent_points * report.mismatch(report.spread.min()),
            # Keypoints are few and far apart, so they overstate little.
            overstatement=1.0 if level.keypoints else overstatement(self.settings, float(report.misfit[0])),
            report=report,
            estimates={FACING: (weights[:, None] @ matches.normals)[:, 0] / weights.sum(axis=1, keepdims=True)},
        )

    def _viewpoints(self, state: State) -> tuple[Floats, Floats]:
        """Where the organ was seen from, and how surely from there alone, so that no thin lobe matches inside out."""
        if self.capture.sensor is not None:
            return poses.apply_inverse(state.poses, self.capture.sensor[None])[:, 0], np.ones(len(state))
        facing = state.block(FACING, 3)
        return state.organ.centre + FAR_MM * facing, np.clip((np.linalg.norm(facing, axis=1) - 0.2) / 0.25, 0, 1)


def surface_report(linearisation: Linearisation) -> SurfaceReport:
    assert isinstance(linearisation.report, SurfaceReport)
    return linearisation.report


def overstatement(settings: Settings, misfit: float) -> float:
    """A sparse prior and a rough surface both overstate what the capture pins down, and a loose fit more so."""
    return settings.surface_overstatement * float(np.sqrt(misfit / CLOSE_MISFIT_MM))


def _robust_deviation(squared: Floats) -> Floats:
    """The 35th percentile of a Gaussian's size is 1 / 2.2 deviations. Unlike the median, it survives half clutter."""
    rank = int(0.35 * squared.shape[1])
    return 2.2 * np.sqrt(np.partition(squared, rank, axis=1)[:, rank, None]) + 1e-3


def _region_precisions(
    means: Floats, sampling: Floats, present: Floats, misfit2: Floats, level: Level
) -> tuple[Floats, Floats]:
    """ρₖ / σₖ², where ρ is a Cauchy weight against a whole region that lies off the organ, and misfit² from a guess."""
    for _ in range(3):
        variances = sampling + misfit2
        plausible = 1 / (1 + means**2 / (4 * variances + 0.3 * level.kernel_scale**2))
        shares = present * plausible / variances / variances + 1e-30
        excess = np.vecdot(shares, means**2 - sampling) / shares.sum(axis=1)
        misfit2 = np.maximum(excess[:, None], 0) + LEAST_MISFIT_MM**2
    return plausible / (sampling + level.correlated_regions * misfit2 / present), misfit2
