"""The captured surface, as a robust point-to-plane likelihood.

A residual r = nᵀ (y - warp(x)) is the sensor's noise, which averages out, plus a misfit that a whole region shares,
which does not. Region k therefore gives one equation, for its mean residual, with the variance

    σₖ² = noise² / Nₖ + correlated_regions * misfit²

Both sizes are read from the residuals, so a dense capture never counts for more than its accuracy is worth.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from navlib import poses
from navlib.arrays import Floats, Indices, Mask
from navlib.model.organ import Organ
from navlib.registration.capture import Capture
from navlib.registration.settings import Level, Settings
from navlib.registration.state import TWIST, State
from navlib.registration.term import Linearisation, NormalEquations, Report, Term
from navlib.registration.terms.calibration import OFFSET, SensorModel
from navlib.registration.terms.correspondence import FAR_MM, Matches

FACING = (
    "facing"  # the state's block for the mean normal of the surface seen, which is short if the capture wraps round
)
ONE_SIDED = 0.2, 0.45  # the lengths of that normal between which a capture comes to count as seen from one side
LEAST_MISFIT_MM = 0.25
CLOSE_MISFIT_MM = 0.3
VIEW_MISFIT_MM = 1.0  # what the sensor adds to a region in each view anew
KERNEL_SPREADS = 3.0
INLIER_WEIGHT = 0.2
AMPLE_AREA_MM2 = 20_000.0
OUTLIER_COST = 36.0  # in squared scales of the Cauchy cost, beyond which a point costs no more
NOISE_PRIOR_POINTS = 10  # for captures with one point to a region, whose noise is taken for half of their spread


@dataclass(frozen=True, eq=False, kw_only=True)
class SurfaceReport(Report):
    """Each array has one row for each hypothesis."""

    organ: Organ
    points: Floats
    squared_distances: Floats  # of each point from the surface
    inlier_weights: Floats
    regions: Indices  # that each point falls in
    spread: Floats  # a robust standard deviation of the distances
    noise: Floats
    misfit: Floats

    @cached_property
    def seen(self) -> Mask:
        """The regions that hold captured points, under the first hypothesis."""
        return np.bincount(self.regions[0], self.inlier_weights[0], self.organ.samples.region_count) > 0.5

    def mismatch(self, spread: float, model_error: float = 1.0) -> Floats:
        """Each hypothesis's mean Cauchy cost of a point, on a scale that they share."""
        scale2 = (self.organ.scale * model_error) ** 2 + (2 * spread) ** 2
        return np.log1p(np.minimum(self.squared_distances / scale2, OUTLIER_COST)).mean(axis=1)


@dataclass(frozen=True, eq=False)
class SurfaceTerm(Term):
    """Points within about the kernel scale of the surface count in full, and so do all within the capture's spread."""

    capture: Capture
    settings: Settings
    sensor: SensorModel
    name: str = "surface"

    def unknowns(self, level: Level) -> Mapping[str, Floats]:
        """Only a full fit can tell the sensor's errors from deformation."""
        return self.sensor.deviations if level.full else {}

    def updated(self, equations: NormalEquations) -> "SurfaceTerm":
        return replace(self, sensor=self.sensor.updated(equations))

    def linearise(self, state: State, level: Level) -> Linearisation:
        points = self.capture.keypoints[: level.keypoints] if level.coarse else self.sensor.corrected(state)
        viewpoints, one_sided = self._viewpoints(state)
        matches = Matches.find(state, points, level, viewpoints, one_sided * level.kernel_scale**2)
        matches = matches.beyond(state.block(OFFSET, 1))
        squared = matches.squared_distances
        spread = _robust_deviation(squared)
        closeness = 1 / (1 + squared / np.maximum(level.kernel_scale, KERNEL_SPREADS * spread) ** 2)
        inlier_weights = closeness**2 * np.sqrt(closeness) + np.float32(1e-12)

        equations, noise2, misfit2 = self._whitened(state, level, matches, inlier_weights, spread)
        sums = (equations.mT @ equations).astype(float)
        report = SurfaceReport(
            matches.residuals,
            inlier_weights > INLIER_WEIGHT,
            organ=state.organ,
            points=points,
            squared_distances=squared,
            inlier_weights=inlier_weights,
            regions=matches.regions,
            spread=spread[:, 0],
            noise=np.sqrt(noise2[:, 0]),
            misfit=np.sqrt(misfit2[:, 0]),
        )
        facing = (inlier_weights[:, None] @ matches.normals)[:, 0] / inlier_weights.sum(axis=1, keepdims=True)
        # A sparse prior and a rough surface both overstate what the capture pins down, and a loose fit more so.
        overstatement = self.settings.surface_overstatement * float(np.sqrt(report.misfit[0] / CLOSE_MISFIT_MM))
        return Linearisation(
            information=sums[:, :-1, :-1],
            gradient=sums[:, -1, :-1],
            cost=self._cost(report, level),
            overstatement=1.0 if level.independent_points else overstatement,
            report=report,
            estimates={FACING: facing.astype(float)},
        )

    def _whitened(
        self, state: State, level: Level, matches: Matches, inlier_weights: Floats, spread: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """The rows [J | r] / σ of the regions, and the variances of the noise and the misfit."""
        by_view = level.full and len(self.sensor.pivots) > 1
        jacobians, means, totals, rows = matches.pooled(state, inlier_weights, self.sensor.views if by_view else None)
        totals += 1e-12
        shares, columns = inlier_weights / np.take_along_axis(totals, rows, 1), [jacobians]
        if level.full:
            columns.append(self.sensor.columns(state, matches, shares[0], rows[0], jacobians[0, :, :TWIST])[None])
        equations = np.concatenate([*columns, means[..., None]], axis=2)

        scatter = np.vecdot(inlier_weights, (matches.residuals - np.take_along_axis(means, rows, 1)) ** 2)[:, None]
        freedom = np.vecdot(inlier_weights, 1 - shares)[:, None]
        noise2 = (scatter + NOISE_PRIOR_POINTS * spread**2 / 2) / (freedom + NOISE_PRIOR_POINTS)
        sampling, present = noise2 / totals, np.minimum(totals, 1)
        misfit2, plausible = _misfit(means, sampling, present, spread**2, level.kernel_scale)
        shared = level.correlated_regions * misfit2
        if not by_view:
            equations *= np.sqrt(plausible / (sampling + shared / present))[..., None]
            return equations, noise2, misfit2
        regions = np.empty(totals.shape[1], int)
        regions[rows[0]] = matches.regions[0]
        precisions = plausible / (sampling + VIEW_MISFIT_MM**2 / present)
        return _whitened_together(equations[0], precisions[0], regions, shared.item())[None], noise2, misfit2

    def _cost(self, report: SurfaceReport, level: Level) -> Floats | float:
        if not level.independent_points:
            return 0.0
        ample = min(self.capture.area / (report.organ.scale**2 * AMPLE_AREA_MM2), 1.0)
        return ample * level.independent_points * report.mismatch(report.spread.min(), level.model_error)

    def _viewpoints(self, state: State) -> tuple[Floats, Floats]:
        """Where the organ was seen from, and how surely from there alone, so that no thin lobe matches inside out."""
        if self.capture.viewpoint is not None:
            return poses.apply_inverse(state.poses, self.capture.viewpoint[None])[:, 0], np.ones(len(state))
        facing = state.block(FACING, 3)
        return state.organ.centre + FAR_MM * facing, np.interp(np.linalg.norm(facing, axis=1), ONE_SIDED, (0, 1))


def surface_report(linearisations: Mapping[str, Linearisation]) -> SurfaceReport:
    report = linearisations["surface"].report
    assert isinstance(report, SurfaceReport)
    return report


def _robust_deviation(squared: Floats) -> Floats:
    """The 35th percentile of a Gaussian's size is 1 / 2.2 deviations. Unlike the median, it survives half clutter."""
    rank = int(0.35 * squared.shape[1])
    return 2.2 * np.sqrt(np.partition(squared, rank, axis=1)[:, rank, None]) + 1e-3


def _misfit(means: Floats, sampling: Floats, present: Floats, misfit2: Floats, scale: float) -> tuple[Floats, Floats]:
    """misfit² by scoring from a first guess, and a Cauchy weight against each region that lies off the organ."""
    for _ in range(3):
        variances = sampling + misfit2
        plausible = 1 / (1 + means**2 / (4 * variances + 0.3 * scale**2))
        shares = present * plausible / variances / variances + 1e-30
        excess = np.vecdot(shares, means**2 - sampling) / shares.sum(axis=1)
        misfit2 = np.maximum(excess[:, None], 0) + LEAST_MISFIT_MM**2
    return misfit2, plausible


def _whitened_together(equations: Floats, precisions: Floats, regions: Indices, shared: float) -> Floats:
    """Generalised least squares for views that overlap. A region's rows have the covariance diag(1 / p) + shared 1 1ᵀ.

    The model's misfit drops out of the difference between two views, which therefore fixes their poses closely.
    """
    from scipy import sparse

    totals = np.bincount(regions, precisions)
    shares = (precisions / totals[regions]).astype(np.float32)
    means = sparse.csr_array((shares, (regions, np.arange(len(regions))))) @ equations
    means *= (1 - 1 / np.sqrt(1 + shared * totals))[:, None]
    return (equations - means[regions]) * np.sqrt(precisions, dtype=np.float32)[:, None]
