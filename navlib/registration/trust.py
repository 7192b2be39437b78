"""Whether a surgeon may rely on a result, and what to do if not."""

from dataclasses import dataclass

import numpy as np

from navlib.arrays import Floats
from navlib.registration.fit import seen_regions
from navlib.registration.organ import Organ
from navlib.registration.uncertainty import Uncertainty

MAX_MISFIT_MM = 0.75
MAX_NOISE_MM = 6.0
MIN_INLIERS = 0.5
MIN_SEEN = 0.22  # of the organ's zones: about a sixth of its area, since zones at the rim count whole
MAX_DEFORMATION_MM = 14.0
MAX_STRAIN = 0.5
RIVAL_MM = 20.0
MIN_LEAD = 15.0
MAX_EXPECTED_ERROR_MM = 8.0
LANDMARK_MISS_MM = 8.0

_CHECK_MODEL = "Check that the model is this patient's and is not mirrored"


@dataclass(frozen=True)
class Diagnostics:
    """The figures that trust rests on. Lengths are in mm."""

    expected_error: float  # RMS error at a point, averaged through the organ
    noise: float  # scatter of the captured points about their neighbours
    misfit: float  # distance from the fitted surface that neighbouring points share
    inliers: float  # share of the points that lie on the organ
    seen: float  # share of the organ's zones that hold captured points
    deformation: float  # RMS, after the best rigid fit
    strain: float  # 99th percentile of the tissue's logarithmic stretch
    lead: float | None  # in log posterior, over the best pose that is clearly another; None if there is none


def diagnose(uncertainty: Uncertainty) -> Diagnostics:
    organ, fit, ranking = uncertainty.organ, uncertainty.fit, uncertainty.ranking
    placed = ranking.hypotheses.place(organ.probes, organ.probe_modes)
    rivals = np.linalg.norm(placed - placed[0], axis=2).mean(axis=1) > RIVAL_MM
    return Diagnostics(
        expected_error=uncertainty.expected_error,
        noise=float(fit.evidence.noise[0]),
        misfit=float(fit.evidence.misfit[0]),
        inliers=fit.evidence.inliers,
        seen=len(np.unique(organ.zones[seen_regions(fit.evidence)])) / (int(organ.zones.max()) + 1),
        deformation=float(np.linalg.norm(fit.hypothesis.weights)),
        strain=_strain(organ, organ.modes.displacements(fit.hypothesis.weights[0])),
        lead=float(ranking.costs[rivals].min() - ranking.costs[0]) if rivals.any() else None,
    )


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


def distrust(figures: Diagnostics, landmark_residuals: Floats, anchored: bool = False) -> str:
    """The first reason not to rely on a result, or an empty string. An anchored pose needs no wide view to fix it."""
    if reason := misfit_reason(figures):
        return reason
    missed = int(np.sum(landmark_residuals > LANDMARK_MISS_MM))
    if missed and 2 * missed >= len(landmark_residuals):
        return (
            f"{missed} of {len(landmark_residuals)} landmarks lie over {LANDMARK_MISS_MM:.0f} mm from their partners. "
            "Check their pairing, units and frames, and pick them again."
        )
    if figures.lead is not None and figures.lead < MIN_LEAD:
        return (
            "The pose is ambiguous: the capture fits another part of the organ almost as well. "
            "Capture more surface, with an edge or a groove, or add landmarks."
        )
    if figures.seen < MIN_SEEN and not anchored and len(landmark_residuals) - missed < 3:
        return (
            "The capture covers too little of the organ to fix its pose and shape. "
            "Capture a fifth of the surface or more, or add three or more landmarks, far apart."
        )
    if not figures.expected_error <= MAX_EXPECTED_ERROR_MM:
        return (
            f"The expected error is too large: {figures.expected_error:.1f} mm, over {MAX_EXPECTED_ERROR_MM:.0f} mm. "
            "Capture more surface where the next view says, or add landmarks."
        )
    return ""


def _strain(organ: Organ, displacements: Floats) -> float:
    """From the four diagonals of each cell that holds much tissue."""
    lattice, (starts, ends) = organ.lattice, organ.diagonals
    nodes = lattice.nodes + displacements
    spans = nodes.take(starts, axis=0) - nodes.take(ends, axis=0)
    stretches = np.abs(np.log(np.einsum("dci,dci->dc", spans, spans) / (3 * lattice.spacing**2) + 1e-12)) / 2
    return float(np.quantile(stretches.max(axis=0), 0.99))
