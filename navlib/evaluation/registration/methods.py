"""The methods that a study compares: navlib's, by name, and the user's own, as functions."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from navlib import poses
from navlib.arrays import Floats
from navlib.errors import NavlibError
from navlib.model.organ import Organ
from navlib.registration import baselines
from navlib.registration.answers import METHODS
from navlib.registration.completing import Completion


@dataclass(frozen=True, eq=False)
class MethodInput:
    """All that your own method is given of a case, in mm and LPS. The targets and their truth are not among it.

    A method is a function of this. It returns a 4x4 matrix from the model to the patient, or a function that moves
    (n, 3) points of the model there.

    Attributes:
        organ: The pre-operative model.
        points: (n, 3) the intra-operative point cloud, thinned as for navlib's own methods.
        landmarks: (k, 2, 3) pairs of a model point and a patient point. k may be zero.
        initial: The case's rough 4x4 pose, or None.
        sensor: Where the capture was seen from, or None.
        start: A 4x4 pose for local methods, as the built-in ones get: `initial`, or else navlib's rigid result.
        completion: The completer's guess at the whole surface, or None.

    Example:
        >>> def centroids(given):
        ...     shift = given.points.mean(axis=0) - given.organ.surface.points.mean(axis=0)
        ...     return lambda points: points + shift
        >>> results = evaluate_registration(patients, "study", ["elastic", centroids])
    """

    organ: Organ
    points: Floats
    landmarks: Floats
    initial: Floats | None
    sensor: Floats | None
    start: Floats
    completion: Completion | None


Method = str | Callable[[MethodInput], Any]


def checked_methods(methods: Sequence[Method] | Mapping[str, Method]) -> dict[str, Method]:
    """By name. A function in a list goes by its own."""
    if isinstance(methods, Mapping):
        pairs = list(methods.items())
    else:
        listed = [methods] if isinstance(methods, str) or callable(methods) else methods
        pairs = [
            (each if isinstance(each, str) else getattr(each, "__name__", type(each).__name__), each) for each in listed
        ]
    named = dict(pairs)
    if not pairs or not all(callable(method) or (method == name and name in METHODS) for name, method in pairs):
        raise NavlibError(f"Unknown methods in {list(named)}. Choose from: {', '.join(METHODS)}; or give a function.")
    for name, method in pairs:
        if callable(method) and (name in METHODS or named[name] is not method):
            raise NavlibError(
                f"Two methods are named {name!r}. Give `methods` as a mapping, with a new name for yours."
            )
        baselines.check_available(name)
    return named


def moved_by(name: str, answer: Any, points: Floats) -> Floats:
    """The points under what a user's method returned."""
    if not callable(answer) and np.shape(answer) != (4, 4):
        raise NavlibError(
            f"The method {name!r} returned a {type(answer).__name__}. Return a 4x4 matrix from the model to the "
            "patient, or a function that moves points, such as a result's `warp`."
        )
    moved = np.asarray(answer(points.copy()) if callable(answer) else poses.apply(np.asarray(answer), points), float)
    if moved.shape != points.shape or not np.isfinite(moved).all():
        raise NavlibError(
            f"The method {name!r} moved points of the shape {points.shape} to {moved.shape}. Keep the shape, and give "
            "no NaN: where the method fails, return its start."
        )
    return moved
