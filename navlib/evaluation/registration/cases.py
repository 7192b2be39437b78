"""What a study is run on. All is in millimetres and LPS."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from navlib import io, ops
from navlib.arrays import Floats
from navlib.errors import NavlibError
from navlib.io import arguments
from navlib.io.files import FilePath
from navlib.model.organ import Organ, checked_organ
from navlib.registration.answers import Completer
from navlib.registration.capture import Capture, check_usable, thin

SURFACE_POINTS = 8192
ASTRAY_MM = 30.0
ACROSS_MM = 300.0


@dataclass(frozen=True, eq=False)
class Case:
    """One capture, with the truth in the capture's frame."""

    deformation: str  # captures that share this name show one deformed organ, so they count as one trial
    kind: str  # of capture; each kind gets its own rows in the tables
    cloud: ArrayLike
    targets: ArrayLike  # (n, 3) in the model
    truth: ArrayLike  # (n, 3) where they really are
    surface: ArrayLike | None = None  # points all over the true surface
    visible: float | None = None  # share of the surface, for the plots; navlib's estimate stands in for None
    noise: float | None = None  # likewise
    initial: ArrayLike | None = None
    sensor: ArrayLike | None = None


@dataclass(frozen=True, eq=False)
class Patient:
    name: str
    organ: Organ
    cases: Sequence[Case]
    completers: Mapping[str, Completer | FilePath] = field(default_factory=dict)  # this organ's networks, by name


@dataclass(frozen=True, eq=False)
class Trial:
    """A case that has been checked, with its capture as `navlib.register` would hold it."""

    case: Case
    capture: Capture
    targets: Floats
    truth: Floats
    surface: Floats | None


def checked_trials(patient: Patient) -> list[Trial]:
    """A slip of units or frames must not pass for a method's error."""
    organ, trials = checked_organ(patient.organ), {}
    for case in patient.cases:
        name = f"{patient.name}/{case.deformation}/{case.kind}"
        if name in trials:
            raise NavlibError(f"{name}: there are two such cases. Give each capture of a deformation its own name.")
        try:
            trials[name] = _trial(organ, case)
        except NavlibError as error:
            raise NavlibError(f"{name}: {error}") from error
    if not trials:
        raise NavlibError(f"{patient.name}: there are no cases. Give one or more.")
    return list(trials.values())


def _trial(organ: Organ, case: Case) -> Trial:
    capture = Capture.read(case.cloud, sensor=case.sensor, initial=case.initial)
    points = capture.points
    targets = arguments.checked_points(case.targets, "targets").reshape(-1, 3)
    truth = arguments.checked_points(case.truth, "true targets").reshape(-1, 3)
    if not len(targets) == len(truth) > 0:
        raise NavlibError(f"There are {len(targets)} targets and {len(truth)} true ones. Pair one or more by row.")
    _check_near(targets, organ.tissue, ASTRAY_MM, "The model's targets", "the organ")
    _check_near(truth, points, ACROSS_MM, "The true targets", "the capture")
    surface = None
    if case.surface is not None:
        surface = thin(io.read_cloud(case.surface), 4 * SURFACE_POINTS)
        check_usable(surface, "The true surface")
        surface = surface[ops.farthest_points(surface, min(SURFACE_POINTS, len(surface)))]
        if np.quantile(_distances(points, surface), 0.1) > ASTRAY_MM / 3:
            raise NavlibError("The capture does not lie on the true surface. Give both in the same units and frame.")
    return Trial(case, capture, targets, truth, surface)


def _check_near(points: Floats, others: Floats, limit: float, name: str, other_name: str) -> None:
    if (distance := np.median(_distances(points, others))) > limit:
        raise NavlibError(
            f"{name} lie about {distance:.0f} mm from {other_name}. "
            "Check their units and frame, and that the model's points come first."
        )


def _distances(points: Floats, others: Floats) -> Floats:
    return ops.knn(points, others, 1)[0]
