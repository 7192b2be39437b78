"""Whether a liver lies as its frame says that it should."""

import warnings

import numpy as np

from navlib.errors import FrameWarning
from navlib.simulation.anatomy import Anatomy

HALF_TURN = np.diag([-1.0, -1.0, 1.0])  # from RAS to LPS
# The found axes are nearly always this close to the true ones. A pose drawn at random is, one time in 40.
HALF_TURN_DEGREES = 45.0


def warn_of_frame(anatomy: Anatomy | None) -> None:
    """Warn the caller's caller if the liver is mirrored, or half a turn from LPS. Any other pose passes."""
    if anatomy is None:
        return
    if anatomy.mirrored:
        message = (
            "The model looks like a mirrored liver. Unless the patient has situs inversus, one axis was flipped on"
            " export, which no registration can undo. Check the model against the scan."
        )
    elif np.vdot(anatomy.axes, HALF_TURN) > 1 + 2 * np.cos(np.radians(HALF_TURN_DEGREES)):
        message = (
            "The liver lies half a turn from its stated frame, as when RAS is read as LPS. It registers all the same,"
            " but exports will not overlay the scan. If the file is in the other frame, say so with `space`."
        )
    else:
        return
    warnings.warn(message, FrameWarning, stacklevel=3)
