"""Whether a surgeon may rely on a result, and what to do if not."""

from collections.abc import Collection

from navlib.registration.diagnostics import Diagnostics
from navlib.registration.settings import Settings
from navlib.registration.term import Report

LOOSE_MM = 0.5

_CHECK_MODEL = "Check that the model is this patient's and is not mirrored"


def misfit_reason(figures: Diagnostics, limits: Settings) -> str:
    """Why the capture is not this organ's surface as fitted. Empty if it may be."""
    if figures.inliers < limits.min_inliers or figures.noise > limits.max_noise:
        return (
            "The fit is poor: most captured points do not lie on the organ. "
            "Mask the capture to the organ, and check its units."
        )
    if figures.misfit > limits.max_misfit:
        return (
            f"The fit is poor: the capture stays {figures.misfit:.1f} mm off the deformed surface. "
            f"{_CHECK_MODEL}, check the sensor's calibration, and mask the capture to the organ."
        )
    if figures.deformation > limits.max_deformation or figures.strain > limits.max_strain:
        return (
            f"The deformation is implausible: {figures.deformation:.0f} mm RMS, with a strain of {figures.strain:.0%}. "
            f"{_CHECK_MODEL}, release any retraction, and capture again."
        )
    return ""


def pose_in_doubt(figures: Diagnostics, limits: Settings) -> bool:
    """Whether a better pose may have been missed: this one fits loosely, or another nearly as well."""
    contested = figures.lead is not None and figures.lead < 2 * limits.min_lead
    return contested or figures.broad_misfit > LOOSE_MM or bool(misfit_reason(figures, limits))


def distrust(figures: Diagnostics, reports: Collection[Report], limits: Settings) -> str:
    """The first reason not to rely on a result, or an empty string."""
    if reason := misfit_reason(figures, limits):
        return reason
    for report in reports:
        if report.reason:
            return report.reason
    if figures.lead is not None and figures.lead < limits.min_lead:
        return (
            "The pose is ambiguous: the capture fits another part of the organ almost as well. "
            "Check its units, then capture more surface, with an edge or a groove, or add landmarks."
        )
    if figures.seen < limits.min_seen and not any(report.fixes_pose for report in reports):
        return (
            "The capture covers too little of the organ to fix its pose and shape. "
            "Capture a fifth of the surface or more, or add three or more landmarks, far apart."
        )
    if not figures.expected_error <= limits.max_expected_error:
        return (
            f"The expected error is too large: {figures.expected_error:.1f} mm, "
            f"over {limits.max_expected_error:.0f} mm. "
            "Capture more surface where the next view says, or add landmarks."
        )
    if abs(figures.oversize) > limits.max_oversize:
        return (
            f"The capture is {'larger' if figures.oversize > 0 else 'smaller'} than this organ. "
            f"{_CHECK_MODEL}, and check the sensor's calibration."
        )
    # A wrong organ under a noisy capture stays just inside each limit above. The powers are a logistic fit to those.
    if figures.expected_error * figures.broad_misfit**0.28 * figures.deformation**0.37 > limits.max_suspicion:
        return (
            f"The fit is doubtful: it needs {figures.deformation:.0f} mm of deformation and is still loose. "
            f"{_CHECK_MODEL}, and capture more points over more surface."
        )
    return ""
