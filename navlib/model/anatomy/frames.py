"""Whether a liver lies as its frame says that it should."""

import numpy as np

from navlib.simulation.anatomy import Anatomy

HALF_TURN = np.diag([-1.0, -1.0, 1.0])  # from RAS to LPS
# The found axes are nearly always this close to the true ones. A pose drawn at random is, one time in 39.
HALF_TURN_DEGREES = 45.0


def frame_warning(anatomy: Anatomy | None) -> str | None:
    """What to tell the user if the liver is mirrored, or half a turn from LPS. Any other pose passes."""
    if anatomy is None:
        return None
    if anatomy.mirrored:
        return (
            "The model looks like the mirror image of a liver. Unless the patient has situs inversus, one axis was"
            " flipped when it was exported, and no registration can undo that. Check it against the scan."
        )
    if np.vdot(anatomy.axes, HALF_TURN) > 1 + 2 * np.cos(np.radians(HALF_TURN_DEGREES)):
        return (
            "The liver lies half a turn about the body's long axis from its stated frame, as when RAS is read as LPS."
            " Registration finds any pose, but what is exported will not overlay the scan. If the file is in the other"
            " frame, give that as space."
        )
    return None
