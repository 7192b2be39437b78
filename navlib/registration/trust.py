"""Whether a surgeon may rely on a result, and what to do if not."""

from dataclasses import dataclass

import numpy as np

from navlib.arrays import Floats
from navlib.model.organ import ZONE_COUNT, Organ
from navlib.registration.evidence import Evidence
from navlib.registration.fit import seen_regions
from navlib.registration.uncertainty import Uncertainty

MAX_MISFIT_MM = 0.75
LOOSE_MM = 0.5
MAX_NOISE_MM = 6.0
MIN_INLIERS = 0.5
MIN_SEEN = 0.22  # of the organ's zones: about a sixth of its area, since zones at the rim count whole
MAX_DEFORMATION_MM = 14.0
MAX_STRAIN = 0.5
RIVAL_MM = 20.0
MIN_LEAD = 15.0
MAX_EXPECTED_ERROR_MM = 8.0
MAX_SUSPICION = 12.0
MAX_OVERSIZE = 2.5
LANDMARK_MISS_MM = 8.0

_CHECK_MODEL = "Check that the model is this patient's and is not mirrored"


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


def diagnose(uncertainty: Uncertainty) -> Diagnostics:
    organ, fit, ranking = uncertainty.organ, uncertainty.fit, uncertainty.ranking
    placed = ranking.hypotheses.place(organ.probes, organ.probe_modes)
    rivals = np.linalg.norm(placed - placed[0], axis=2).mean(axis=1) > RIVAL_MM
    shapes = [organ.modes.displacements(fit.hypothesis.weights[0])]
    if uncertainty.stand_in or uncertainty.completed:
        shapes.append(uncertainty.warp.displacements)
    return Diagnostics(
        expected_error=uncertainty.expected_error,
        noise=float(fit.evidence.noise[0]),
        misfit=float(fit.evidence.misfit[0]),
        broad_misfit=_broad_misfit(organ, fit.evidence),
        inliers=fit.evidence.inliers,
        seen=seen_share(organ, fit.evidence),
        deformation=float(np.linalg.norm(fit.hypothesis.weights)),
        strain=max(_strain(organ, shape) for shape in shapes),
        lead=float(ranking.costs[rivals].min() - ranking.costs[0]) if rivals.any() else None,
        oversize=fit.oversize,
    )


def seen_share(organ: Organ, evidence: Evidence) -> float:
    return len(np.unique(organ.zones[seen_regions(evidence)])) / ZONE_COUNT


def misfit_reason(figures: Diagnostics) -> str:
    """Why the capture is not this organ's surface as fitted. Empty if it may be."""
    if figures.inliers < MIN_INLIERS or figures.noise > MAX_NOISE_MM:
        return (
            "The fit is poor: most captured points do not lie on the organ. "
            "Mask the capture to the organ, and check its units."
        )
    if figures.misfit > MAX_MISFIT_MM:
        return (
            f"The fit is poor: the capture stays {figures.misfit:.1f} mm off the deformed surface. "
            f"{_CHECK_MODEL}, check the sensor's calibration, and mask the capture to the organ."
        )
    if figures.deformation > MAX_DEFORMATION_MM or figures.strain > MAX_STRAIN:
        return (
            f"The deformation is implausible: {figures.deformation:.0f} mm RMS, with a strain of {figures.strain:.0%}. "
            f"{_CHECK_MODEL}, release any retraction, and capture again."
        )
    return ""


def pose_in_doubt(figures: Diagnostics) -> bool:
    """Whether a better pose may have been missed: this one fits loosely, or another nearly as well."""
    contested = figures.lead is not None and figures.lead < 2 * MIN_LEAD
    return contested or figures.broad_misfit > LOOSE_MM or bool(misfit_reason(figures))


def distrust(figures: Diagnostics, landmarks: Floats, residuals: Floats, anchored: bool = False) -> str:
    """The first reason not to rely on a result, or an empty string. An anchored pose needs no wide view to fix it."""
    if reason := misfit_reason(figures):
        return reason
    missed = int(np.sum(residuals > LANDMARK_MISS_MM))
    if missed and 2 * missed >= len(residuals):
        return (
            f"{missed} of {len(residuals)} landmarks lie over {LANDMARK_MISS_MM:.0f} mm from their partners. "
            "Check their pairing, units and frames, and pick them again."
        )
    if figures.lead is not None and figures.lead < MIN_LEAD:
        return (
            "The pose is ambiguous: the capture fits another part of the organ almost as well. "
            "Check its units, then capture more surface, with an edge or a groove, or add landmarks."
        )
    if figures.seen < MIN_SEEN and not anchored and not _fix_a_pose(landmarks[residuals <= LANDMARK_MISS_MM, 0]):
        return (
            "The capture covers too little of the organ to fix its pose and shape. "
            "Capture a fifth of the surface or more, or add three or more landmarks, far apart."
        )
    if not figures.expected_error <= MAX_EXPECTED_ERROR_MM:
        return (
            f"The expected error is too large: {figures.expected_error:.1f} mm, over {MAX_EXPECTED_ERROR_MM:.0f} mm. "
            "Capture more surface where the next view says, or add landmarks."
        )
    if abs(figures.oversize) > MAX_OVERSIZE:
        return (
            f"The capture is {'larger' if figures.oversize > 0 else 'smaller'} than this organ. "
            f"{_CHECK_MODEL}, and check the sensor's calibration."
        )
    # A wrong organ under a noisy capture stays just inside each limit above. The powers are a logistic fit to those.
    if figures.expected_error * figures.broad_misfit**0.28 * figures.deformation**0.37 > MAX_SUSPICION:
        return (
            f"The fit is doubtful: it needs {figures.deformation:.0f} mm of deformation and is still loose. "
            f"{_CHECK_MODEL}, and capture more points over more surface."
        )
    return ""


def _fix_a_pose(points: Floats) -> bool:
    """Three or more points that lie well off any line."""
    return len(points) >= 3 and bool(np.linalg.svdvals(points - points.mean(axis=0))[1] > 10)


def _broad_misfit(organ: Organ, evidence: Evidence) -> float:
    """Noise drops out of the product of two residuals in one zone. What they share does not."""
    spread = float(evidence.spread[0])
    near = evidence.squared_distances[0] < max(10, 4 * spread) ** 2
    residuals, zones = evidence.residuals[0, near].clip(-3 * spread, 3 * spread), organ.zones[evidence.regions[0, near]]
    counts = np.bincount(zones)
    products = (np.bincount(zones, residuals) ** 2 - np.bincount(zones, residuals**2)) / (counts * (counts - 1)).clip(1)
    shares = (counts - 1).clip(0, 10)
    return float(np.hypot(np.sqrt(max(products @ shares / max(shares.sum(), 1), 0)), 0.2))


def _strain(organ: Organ, displacements: Floats) -> float:
    """From the four diagonals of each cell that holds much tissue."""
    lattice, (starts, ends) = organ.lattice, organ.diagonals
    nodes = lattice.nodes + displacements
    spans = nodes.take(starts, axis=0) - nodes.take(ends, axis=0)
    stretches = np.abs(np.log(np.einsum("dci,dci->dc", spans, spans) / (3 * lattice.spacing**2) + 1e-12)) / 2
    return float(np.quantile(stretches.max(axis=0), 0.99))
