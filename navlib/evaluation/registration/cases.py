"""What a study is run on. All is in millimetres and LPS."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from navlib import io, ops
from navlib.arrays import Floats
from navlib.errors import NavlibError
from navlib.io import arguments
from navlib.io.clouds import Source
from navlib.io.files import FilePath
from navlib.model.organ import Organ, checked_organ
from navlib.registration.answers import Completer
from navlib.registration.capture import Capture, check_usable, thin

SURFACE_POINTS = 8192
ASTRAY_MM = 30.0
ACROSS_MM = 300.0
SAME_POINT_MM = 0.1


@dataclass(frozen=True, eq=False)
class Case:
    """One intra-operative capture and its truth, in millimetres and LPS.

    Args:
        deformation: A name. Captures that share it show one deformed organ, so they count as one trial.
        kind: Of capture. Each kind gets its own rows in the tables.
        cloud: Whatever `register` takes: a point cloud, its file, a `DepthImage`, or a list of frames.
        targets: (n, 3) points of the model, at which the target registration error (TRE) is measured.
        truth: (n, 3) where they really are, in the capture's frame.
        surface: Points all over the true surface, in the capture's frame.
        visible: The share of the surface that was seen, for the plots. By default navlib's estimate.
        noise: The sensor's noise in mm, likewise.
        initial: A rough 4x4 pose, model to patient, which the methods are given.
        sensor: Where the capture was seen from, likewise.
        landmarks: (k, 2, 3) correspondences of a model point and a patient point, likewise. None may be a target.

    Example:
        >>> case = Case("retracted", "stereo", cloud, targets, true_targets, landmarks=pairs)
    """

    deformation: str
    kind: str
    cloud: Source
    targets: ArrayLike
    truth: ArrayLike
    surface: ArrayLike | None = None
    visible: float | None = None
    noise: float | None = None
    initial: ArrayLike | None = None
    sensor: ArrayLike | None = None
    landmarks: ArrayLike | None = None


@dataclass(frozen=True, eq=False)
class Patient:
    """An organ and its cases.

    Args:
        name: For the tables. No two patients of a study may share one.
        organ: The prepared pre-operative model.
        cases: Its captures.
        completers: This organ's own completers or weights files, by name.

    Example:
        >>> patient = Patient("patient-1", organ, cases, {"msenet": "msenet.safetensors"})
    """

    name: str
    organ: Organ
    cases: Sequence[Case]
    completers: Mapping[str, Completer | FilePath] = field(default_factory=dict)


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
    capture = Capture.read(case.cloud, sensor=case.sensor, initial=case.initial, landmarks=case.landmarks)
    points = capture.points
    targets = arguments.checked_points(case.targets, "targets").reshape(-1, 3)
    truth = arguments.checked_points(case.truth, "true targets").reshape(-1, 3)
    if not len(targets) == len(truth) > 0:
        raise NavlibError(f"There are {len(targets)} targets and {len(truth)} true ones. Pair one or more by row.")
    _check_near(targets, organ.tissue, ASTRAY_MM, "The model's targets", "the organ")
    _check_near(truth, points, ACROSS_MM, "The true targets", "the capture")
    if len(capture.landmarks) and (shared := _distances(targets, capture.landmarks[:, 0]) < SAME_POINT_MM).any():
        raise NavlibError(
            f"Target {shared.argmax()} is also a landmark, so the methods would be told its truth. "
            "Use each point as one or the other."
        )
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
