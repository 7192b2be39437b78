"""What a capture says about each hypothesis: the normal equations of a robust point-to-plane likelihood.

A residual is the sensor's noise, which averages out, plus a misfit that a whole region shares, which does not.
Both sizes are read from the residuals, so a dense capture never counts for more than its accuracy is worth.
"""

from dataclasses import dataclass, field

import numpy as np

from navlib import poses
from navlib.arrays import Floats, Indices
from navlib.model.organ import Organ
from navlib.model.samples import SAMPLE_COUNT
from navlib.registration import matching
from navlib.registration.capture import Capture
from navlib.registration.hints import Hints, weigh_hints
from navlib.registration.hypotheses import Hypotheses

LEAST_MISFIT_MM = 0.25
FAR_MM = 1e4


@dataclass(frozen=True)
class Detail:
    """How closely to look."""

    regions: int
    modes: int
    outline_points: int | None  # None takes the raw points, and matches them to every sample
    correlation: float  # the square root of how many regions share one misfit


@dataclass(frozen=True, eq=False)
class Evidence:
    """Each array has one row for each hypothesis. The unknowns are a twist about the organ's centre, then weights."""

    information: Floats
    gradient: Floats
    views: Floats
    residuals: Floats  # signed, along the normal
    squared_distances: Floats  # of each point from the surface
    beliefs: Floats  # that each point lies on the organ
    regions: Indices  # that each point falls in
    spread: Floats  # a robust standard deviation of the distances
    noise: Floats
    misfit: Floats
    hints: Hints  # their part of the above
    # If asked for: the information's row for the organ's size, were that unknown too, and then its gradient.
    dilation: Floats = field(default_factory=lambda: np.empty(0))

    @property
    def inliers(self) -> float:
        """The share of the points that lie on the organ."""
        return float(np.mean(self.beliefs > 0.2))

    def mismatch(self, spread: float) -> Floats:
        """Each hypothesis's mean robust cost of a point, on a scale that they share."""
        return np.log1p(np.minimum(self.squared_distances / (1 + (2 * spread) ** 2), 36)).mean(axis=1)


def weigh(
    organ: Organ, capture: Capture, hypotheses: Hypotheses, detail: Detail, reach: float, sized: bool = False
) -> Evidence:
    """Points within about `reach` mm of the surface count in full, and so do all within the capture's own spread.

    `sized` asks for the `dilation` too, of a single hypothesis.
    """
    samples, exact = organ.samples, detail.outline_points is None
    points = capture.points if exact else capture.outline[: detail.outline_points]
    local = poses.apply_inverse(hypotheses.poses, points).astype(np.float32)
    eyes, sidedness = _eyes(organ, capture, hypotheses)
    regions, normals, residuals, gaps = matching.match(
        local,
        organ.modes.displacements(hypotheses.weights),
        eyes.astype(np.float32),
        (sidedness * reach**2).astype(np.float32),
        samples.frames,
        samples.nodes,
        samples.weights,
        samples.nearby if exact else samples.nearby[:, :0].copy(),
        detail.regions,
    )
    # A sample's tangent plane stands for the surface only as far as the next sample.
    squared = np.maximum(residuals**2, gaps - organ.solid.area / (SAMPLE_COUNT if exact else detail.regions))
    # The 35th percentile of a Gaussian's size is 1 / 2.2 deviations. Unlike the median, it survives half being clutter.
    rank = int(0.35 * len(points))
    spread = 2.2 * np.sqrt(np.partition(squared, rank, axis=1)[:, rank, None]) + 1e-3
    closeness = 1 / (1 + squared / np.maximum(reach, 3 * spread) ** 2)
    beliefs = closeness**2 * np.sqrt(closeness) + np.float32(1e-12)

    arms = local - organ.centre.astype(np.float32)
    jacobians, means, totals, rows = matching.pool(
        arms, regions, normals, residuals, beliefs, organ.region_modes, detail.modes
    )
    totals += 1e-12
    scatter = np.vecdot(beliefs, (residuals - np.take_along_axis(means, rows, 1)) ** 2)[:, None]
    freedom = np.vecdot(beliefs, 1 - beliefs / np.take_along_axis(totals, rows, 1))[:, None]
    noise2 = (scatter + 5 * spread**2) / (freedom + 10)
    precisions, misfit2 = _region_precisions(means, totals, noise2, spread**2, reach, detail.correlation)

    roots = np.sqrt(precisions)
    jacobians *= roots[..., None]
    information = (jacobians.mT @ jacobians).astype(float)
    gradient = ((roots * means)[:, None] @ jacobians)[:, 0].astype(float)
    dilation = np.empty(0)
    if sized:
        (weights,), (row,) = roots, rows
        column = weights * np.bincount(row, (beliefs * np.einsum("hni,hni->hn", arms, normals))[0]) / totals[0]
        dilation = np.r_[column @ jacobians[0], column @ column, column @ (weights * means[0])]
    hints = weigh_hints(organ, capture, hypotheses, reach)
    information += hints.information
    gradient += hints.gradient
    views = (beliefs[:, None] @ normals)[:, 0] / beliefs.sum(axis=1, keepdims=True)
    sizes = spread[:, 0], np.sqrt(noise2[:, 0]), np.sqrt(misfit2[:, 0])
    return Evidence(information, gradient, views, residuals, squared, beliefs, regions, *sizes, hints, dilation)


def _eyes(organ: Organ, capture: Capture, hypotheses: Hypotheses) -> tuple[Floats, Floats]:
    """Where the organ was seen from, and how surely from there alone. It keeps thin lobes from matching inside out."""
    if capture.sensor is not None:
        return poses.apply_inverse(hypotheses.poses, capture.sensor[None])[:, 0], np.ones(len(hypotheses))
    lengths = np.linalg.norm(hypotheses.views, axis=1)
    return organ.centre + FAR_MM * hypotheses.views, np.clip((lengths - 0.2) / 0.25, 0, 1)


def _region_precisions(
    means: Floats, totals: Floats, noise2: Floats, misfit2: Floats, reach: float, correlation: float
) -> tuple[Floats, Floats]:
    """The weight of each region's mean residual, and the variance of the misfit, from a first guess at it."""
    sampling, present = noise2 / totals, np.minimum(totals, 1)
    for _ in range(3):
        variances = sampling + misfit2
        plausible = 1 / (1 + means**2 / (4 * variances + 0.3 * reach**2))
        shares = present * plausible / variances / variances + 1e-30
        excess = np.vecdot(shares, means**2 - sampling) / shares.sum(axis=1)
        misfit2 = np.maximum(excess[:, None], 0) + LEAST_MISFIT_MM**2
    return plausible / (sampling + correlation**2 * misfit2 / present), misfit2
