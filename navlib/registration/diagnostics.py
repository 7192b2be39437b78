"""The figures that describe a fit."""

from dataclasses import dataclass

import numpy as np

from navlib.arrays import Floats, Mask
from navlib.model.organ import ZONE_COUNT, Organ
from navlib.registration.fitting import Ranking
from navlib.registration.optimiser import Solution
from navlib.registration.terms.calibration import SCALE
from navlib.registration.terms.surface import SurfaceReport, SurfaceTerm, surface_report

RIVAL_MM = 20.0
MODEL_SIZE_ERROR = 0.005  # a segmentation is half a millimetre off in a hundred


@dataclass(frozen=True)
class Diagnostics:
    """The figures that trust rests on. Lengths are in mm.

    They describe the elastic fit of the capture alone. The expected error and the strain also cover the answer given.
    """

    expected_error: float  # RMS error at a point, averaged through the organ
    noise: float  # scatter of the captured points about their neighbours
    misfit: float  # distance from the fitted surface that neighbouring points share
    broad_misfit: float  # the same over zones, which still shows where points are few or noisy
    inliers: float  # share of the points that lie on the organ
    seen: float  # share of the organ's zones that hold captured points
    deformation: float  # RMS, after the best rigid fit
    strain: float  # 99th percentile of the tissue's logarithmic stretch
    lead: float | None  # in log posterior, over the best pose that is clearly another; None if there is none
    oversize: float = 0.0  # in deviations, how much larger the capture is than the organ can explain


def diagnose(solution: Solution, ranking: Ranking, displacements: Floats, expected_error: float) -> Diagnostics:
    organ, surface = solution.state.organ, surface_report(solution.linearisations["surface"])
    probes = ranking.states.probes()
    rivals = np.linalg.norm(probes - probes[0], axis=2).mean(axis=1) > organ.scale * RIVAL_MM
    return Diagnostics(
        expected_error=expected_error,
        noise=float(surface.noise[0]),
        misfit=float(surface.misfit[0]),
        broad_misfit=_broad_misfit(organ, surface),
        inliers=float(surface.inliers.mean()),
        seen=seen_share(organ, surface.seen),
        deformation=float(np.linalg.norm(solution.state.weights)),
        strain=strain(organ, displacements),
        lead=float(ranking.costs[rivals].min() - ranking.costs[0]) if rivals.any() else None,
        oversize=_oversize(solution),
    )


def seen_share(organ: Organ, seen: Mask) -> float:
    return len(np.unique(organ.zones[seen])) / ZONE_COUNT


def strain(organ: Organ, displacements: Floats) -> float:
    """From the four diagonals of each cell that holds much tissue."""
    lattice, (starts, ends) = organ.lattice, organ.diagonals
    nodes = lattice.nodes + displacements
    spans = nodes.take(starts, axis=0) - nodes.take(ends, axis=0)
    stretches = np.abs(np.log(np.einsum("dci,dci->dc", spans, spans) / (3 * lattice.spacing**2) + 1e-12)) / 2
    return float(np.quantile(stretches.max(axis=0), 0.99))


def _broad_misfit(organ: Organ, surface: SurfaceReport) -> float:
    """Noise drops out of the product of two residuals in one zone. What they share does not."""
    spread = float(surface.spread[0])
    near = surface.squared_distances[0] < max(10, 4 * spread) ** 2
    residuals, zones = surface.residuals[0, near].clip(-3 * spread, 3 * spread), organ.zones[surface.regions[0, near]]
    counts = np.bincount(zones)
    products = (np.bincount(zones, residuals) ** 2 - np.bincount(zones, residuals**2)) / (counts * (counts - 1)).clip(1)
    shares = (counts - 1).clip(0, 10)
    return float(np.hypot(np.sqrt(max(products @ shares / max(shares.sum(), 1), 0)), 0.2))


def _oversize(solution: Solution) -> float:
    term = solution.terms["surface"]
    assert isinstance(term, SurfaceTerm)
    if SCALE not in term.sensor.priors:
        return 0.0
    estimate, variance = term.sensor.likelihood(SCALE, solution.equations)
    return float(estimate / np.sqrt(variance / 4 + MODEL_SIZE_ERROR**2))
