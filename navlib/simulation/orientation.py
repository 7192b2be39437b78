"""Directions in the patient, as vectors in the anatomical axes: left, back and up."""

import numpy as np

from navlib.arrays import Floats
from navlib.errors import NavlibError
from navlib.simulation.anatomy import Anatomy
from navlib.simulation.sampling import small_rotation

LEFT, BACK, UP = np.eye(3)
FRONT = -BACK
AXES_ERROR_DEGREES = 12.0  # RMS, between the axes found from a liver's shape and the patient's


def patient_axes(rng: np.random.Generator, directions: Floats) -> Floats:
    """A draw of the patient's true axes, given the `directions` of an anatomy."""
    return small_rotation(rng, AXES_ERROR_DEGREES) @ directions


def checked_anatomy(anatomy: object) -> Anatomy:
    if not isinstance(anatomy, Anatomy):
        raise NavlibError(
            f"The anatomy is {'None' if anatomy is None else 'a ' + type(anatomy).__name__}, but these scenarios and"
            " sensors follow a liver's. Give organ.anatomy as anatomy; only a model shaped like a liver has one."
        )
    return anatomy
