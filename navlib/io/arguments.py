"""Checks on the arrays that callers pass."""

from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from navlib.arrays import Floats
from navlib.errors import NavlibError
from navlib.io.conventions import MAX_MM
from navlib.io.poses import checked_rigid

MAX_LANDMARKS = 1_000


def name_of(source: object, otherwise: str) -> str:
    """For messages."""
    return str(source) if isinstance(source, str | PathLike) else otherwise


def is_mesh(geometry: Any) -> bool:
    """Whether this is a PyVista mesh, found without the second that importing PyVista takes."""
    return hasattr(geometry, "point_data") and hasattr(geometry, "extract_surface")


def checked_points(values: Any, name: str = "points") -> Floats:
    """One point, an array of them along the last axis, or those of a mesh."""
    if hasattr(values, "n_blocks"):
        raise NavlibError(f"A MultiBlock was given as the {name}. Give one block, or join them with .combine().")
    points = _finite(values.points if is_mesh(values) else values, name)
    if points.shape == (0,):
        return points.reshape(0, 3)
    if points.shape[-1:] != (3,):
        raise NavlibError(f"The shape of the {name} is {points.shape}. Give x, y and z along the last axis.")
    return points


def checked_point(values: ArrayLike, name: str) -> Floats:
    point = _finite(values, name)
    if point.size != 3:
        raise NavlibError(f"The shape of the {name} is {point.shape}. Give one position: x, y and z.")
    return point.reshape(3)


def checked_pose(values: ArrayLike, name: str) -> Floats:
    """A rigid 4x4 matrix, with any rounding in its rotation mended."""
    return checked_rigid(_finite(values, name), f"The {name}")


def checked_landmarks(values: ArrayLike) -> Floats:
    pairs = _finite(values, "landmarks")
    if pairs.size and pairs.shape[1:] != (2, 3):
        raise NavlibError(
            f"The shape of the landmarks is {pairs.shape}. Give (k, 2, 3) pairs of a model point and a patient point: "
            "np.stack([model_points, patient_points], axis=1)."
        )
    if len(pairs) > MAX_LANDMARKS:
        raise NavlibError(f"There are {len(pairs)} landmarks. Give at most {MAX_LANDMARKS}.")
    return pairs.reshape(-1, 2, 3)


def _finite(values: ArrayLike, name: str) -> Floats:
    try:
        array = np.asarray(values, dtype=float)
    except (TypeError, ValueError):
        raise NavlibError(f"Cannot read the {name} as an array of numbers. Give coordinates in millimetres.") from None
    if not (np.abs(array) < MAX_MM).all():
        raise NavlibError(f"There is NaN, infinity or a value beyond 10 km in the {name}. Remove it.")
    return array
