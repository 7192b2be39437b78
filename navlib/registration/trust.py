"""Whether a surgeon may rely on a result, and what to do if not."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from navlib.registration.diagnostics import Diagnostics
from navlib.registration.settings import Settings
from navlib.registration.term import Report
from navlib.registration.terms.calibration import RANGE_BOWING

LOOSE_MM, LOOSE_NOISE = 0.5, 0.2  # a broad misfit beyond these, in mm and as a share of the noise, is loose
# Of `max_expected_error`, where much of it is the gap to a rival or to another method: that has no margin of safety.
GAP_ERROR = 0.77
CONTESTED_LEAD = 30.0
SMALL_VIEW = 0.22  # of the zones: about a sixth of the area, since zones at the rim count whole
# From which a corrected error of the sensor is worth a note.
NOTED_SCALE, NOTED_OFFSET_MM, NOTED_SHIFT_MM = 0.015, 1.5, 2.5

_CHECK_MODEL = "Check that the model is this patient's and is not mirrored"


def for_gaps(limits: Settings) -> Settings:
    """The limits for a tracked frame or another method's answer. That on suspicion stays as it was, in mm."""
    return replace(
        limits, max_expected_error=GAP_ERROR * limits.max_expected_error, max_suspicion=limits.max_suspicion / GAP_ERROR
    )


def misfit_reason(figures: Diagnostics, limits: Settings) -> str:
    """Why the capture is not this organ's surface as fitted. Empty if it may be."""
    if figures.inliers < limits.min_inliers:
        return (
            "The fit is poor: most captured points do not lie on the organ. "
            "Mask the capture to the organ, and check its units."
        )
    if figures.noise > limits.max_noise:
        return (
            f"The fit is poor: the points scatter by {figures.noise:.1f} mm about the surface. "
            "Mask the capture to the organ, and check its units and the sensor."
        )
    if figures.buried > limits.max_buried and figures.misfit < 2 * limits.max_misfit:
        return (
            f"The organ seems to be cut open: {figures.buried / 100:.0f} cm² of the capture lie deep inside it. "
            f"Cuts are not modelled, so close it or capture intact surface. If there is none: {_CHECK_MODEL.lower()}."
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


def sensor_reason(figures: Diagnostics, limits: Settings) -> str:
    """Why the sensor's errors cannot be corrected. Empty if they can."""
    if figures.bowing > RANGE_BOWING:
        return (
            "The depth image seems to hold each pixel's range from the camera. "
            "Give depths along the optical axis, and check the intrinsics."
        )
    if abs(figures.oversize) > limits.max_oversize or abs(np.log(figures.scale)) > limits.max_scale_error:
        size = "larger" if (figures.oversize or figures.scale - 1) > 0 else "smaller"
        return (
            f"The capture is {size} than this organ. {_CHECK_MODEL}, and check "
            "the sensor's calibration. A few percent of wrong depth scale are corrected if `sensor` is given."
        )
    if abs(figures.offset) > limits.max_offset:
        return (
            f"The points lie {abs(figures.offset):.0f} mm {'outside' if figures.offset > 0 else 'inside'} the surface. "
            f"Calibrate the stylus's tip, and touch lightly. {_CHECK_MODEL}."
        )
    return ""


def pose_in_doubt(figures: Diagnostics, limits: Settings) -> bool:
    """Whether a better pose may have been missed: this one fits loosely, or another nearly as well."""
    contested = figures.lead is not None and figures.lead < CONTESTED_LEAD
    return (
        contested
        or figures.broad_misfit > np.hypot(LOOSE_MM, LOOSE_NOISE * figures.noise)
        or bool(misfit_reason(figures, limits))
    )


def suspicion(figures: Diagnostics, limits: Settings) -> float:
    """A wrong organ under a noisy capture stays just inside each limit. The powers are a logistic fit to such cases."""
    error, deformation = (
        figures.expected_error / limits.max_expected_error,
        figures.deformation / limits.max_deformation,
    )
    return float(error * figures.broad_misfit**0.28 * deformation**0.37)


def distrust(figures: Diagnostics, reports: Collection[Report], limits: Settings) -> str:
    """The first reason not to rely on a result, or an empty string."""
    # A fit that is loose for another cause bends the sensor's numbers too, so that cause is named first.
    loose = figures.misfit > limits.max_misfit or figures.buried > limits.max_buried
    if reason := ("" if loose else sensor_reason(figures, limits)) or misfit_reason(figures, limits):
        return reason
    for report in reports:
        if report.reason:
            return report.reason
    if figures.lead is not None and figures.lead < limits.min_lead:
        return (
            "The pose is ambiguous: the capture fits another part of the organ almost as well. "
            "Check its units, then capture more surface, with an edge or a groove, or add landmarks."
        )
    if not figures.expected_error <= limits.max_expected_error:
        return (
            f"The expected error is too large: {figures.expected_error:.1f} mm, "
            f"over {limits.max_expected_error:.1f} mm. Capture more surface where the next view says, or add landmarks."
        )
    if suspicion(figures, limits) > limits.max_suspicion or figures.broad_misfit > limits.max_broad_misfit:
        return (
            f"The fit is doubtful: it needs {figures.deformation:.0f} mm of deformation and is still loose. "
            f"{_CHECK_MODEL}, and capture more points over more surface."
        )
    return ""


def notes(figures: Diagnostics) -> list[str]:
    """The sensor's errors that were found and corrected."""
    found = []
    if abs(figures.scale - 1) > NOTED_SCALE:
        found.append(
            f"The sensor's depths were {abs(figures.scale - 1):.1%} too {'long' if figures.scale > 1 else 'short'}."
        )
    if abs(figures.offset) > NOTED_OFFSET_MM:
        found.append(f"The stylus {'hovered' if figures.offset > 0 else 'pressed in'} by {abs(figures.offset):.1f} mm.")
    if figures.view_shift > NOTED_SHIFT_MM:
        cause = (
            "from head to foot, as in breathing. The result is for their mean position"
            if figures.breathing
            else "from their mean"
        )
        found.append(f"The views lay {figures.view_shift:.1f} mm {cause}.")
    return found
