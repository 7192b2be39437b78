"""The figures that describe a fit."""

from dataclasses import dataclass

import numpy as np

from navlib.arrays import Floats, Mask
from navlib.model.organ import ZONE_COUNT, Organ
from navlib.registration.fitting import Ranking
from navlib.registration.optimiser import Solution
from navlib.registration.state import State
from navlib.registration.terms.calibration import BOWING, OFFSET, SCALE, SensorModel
from navlib.registration.terms.surface import SurfaceReport, SurfaceTerm, surface_report
from navlib.registration.unexplained import Unexplained

RIVAL_MM = 20.0
MODEL_SIZE_ERROR = 0.005  # a segmentation is half a millimetre off in a hundred
SIZE_SHARPNESS = 4.0  # how much less the surface overstates its information on size than on shape
LEAST_BROAD_MISFIT_MM = 0.2
ZONE_POINTS = 10  # beyond which a zone counts for no more
ON_ORGAN_MM = 10.0
BREATHING_SHARE = 0.8  # of the views' shifts, that lie along one line
BREATHING_COSINE = 0.8  # of that line's angle with the body's long axis


@dataclass(frozen=True)
class Diagnostics:
    """The figures that trust rests on. Lengths are in mm, and areas in mm².

    They describe the elastic fit. The expected error and the strain also cover the answer given.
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
    oversize: float = 0.0  # in deviations, how much larger the capture is than the organ, if that cannot be corrected
    unexplained: float = 0.0  # captured surface near the organ that is not the fitted surface
    buried: float = 0.0  # the part of that which lies deep in the tissue
    scale: float = 1.0  # by which the sensor's depths were too long
    bowing: float = 0.0  # of a depth image: 1 if it holds ranges in place of depths
    offset: float = 0.0  # of a stylus's tip, outwards from the surface
    view_shift: float = 0.0  # RMS of how far the views were moved to agree
    breathing: bool = False  # whether those moves lie along the body's long axis


def diagnose(
    solution: Solution, ranking: Ranking, unexplained: Unexplained, displacements: Floats, expected_error: float
) -> Diagnostics:
    state, surface, term = solution.state, surface_report(solution.linearisations), solution.terms["surface"]
    assert isinstance(term, SurfaceTerm)
    organ, probes, shifts = state.organ, ranking.states.probes(), term.sensor.view_shifts(state)
    rivals = np.linalg.norm(probes - probes[0], axis=2).mean(axis=1) > organ.scale * RIVAL_MM
    return Diagnostics(
        expected_error=expected_error,
        noise=float(surface.noise[0]),
        misfit=float(surface.misfit[0]),
        broad_misfit=_broad_misfit(surface),
        inliers=float(surface.inliers.mean()),
        seen=seen_share(organ, surface.seen),
        deformation=float(np.linalg.norm(state.weights)),
        strain=strain(organ, displacements),
        lead=float(ranking.costs[rivals].min() - ranking.costs[0]) if rivals.any() else None,
        oversize=_oversize(solution, term.sensor),
        unexplained=organ.solid.area * float(unexplained.areas.sum()),
        buried=organ.solid.area * unexplained.buried,
        scale=float(np.exp(state.block(SCALE, 1)).item()),
        bowing=state.block(BOWING, 1).item(),
        offset=state.block(OFFSET, 1).item(),
        view_shift=float(np.sqrt(np.vecdot(shifts, shifts).mean())),
        breathing=_is_breathing(state, shifts),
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


def _broad_misfit(surface: SurfaceReport) -> float:
    """Noise drops out of the product of two residuals in one zone. What they share does not."""
    spread = float(surface.spread[0])
    near = surface.squared_distances[0] < max(surface.organ.scale * ON_ORGAN_MM, 4 * spread) ** 2
    residuals, zones = (
        surface.residuals[0, near].clip(-3 * spread, 3 * spread),
        surface.organ.zones[surface.regions[0, near]],
    )
    counts = np.bincount(zones)
    products = (np.bincount(zones, residuals) ** 2 - np.bincount(zones, residuals**2)) / (counts * (counts - 1)).clip(1)
    shares = (counts - 1).clip(0, ZONE_POINTS)
    return float(np.hypot(np.sqrt(max(products @ shares / max(shares.sum(), 1), 0)), LEAST_BROAD_MISFIT_MM))


def _oversize(solution: Solution, sensor: SensorModel) -> float:
    if sensor.placed or SCALE not in sensor.priors:
        return 0.0
    estimate, variance = sensor.likelihood(SCALE, solution.equations)
    return in_deviations(estimate, variance, MODEL_SIZE_ERROR / solution.state.organ.scale)


def in_deviations(size: float, variance: float, model_error: float) -> float:
    """An estimate of the capture's logarithmic size, over its standard deviation."""
    return float(size / np.sqrt(variance / SIZE_SHARPNESS + model_error**2))


def _is_breathing(state: State, shifts: Floats) -> bool:
    if len(shifts) < 2:
        return False
    _, sizes, axes = np.linalg.svd(shifts - shifts.mean(axis=0), full_matrices=False)
    if sizes[0] ** 2 <= BREATHING_SHARE * sizes @ sizes or not state.organ.expectations or not state.organ.anatomy:
        return False
    return bool(abs(axes[0] @ state.poses[0, :3, :3] @ state.organ.anatomy.axes[:, 2]) > BREATHING_COSINE)
