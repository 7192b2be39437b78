"""The two calls: `prepare` before surgery, `register` during it."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from navlib import io
from navlib.completion.choosing import choose_completer
from navlib.errors import NavlibError
from navlib.io.clouds import Source
from navlib.io.files import FilePath
from navlib.io.models import Structures, read_anatomy
from navlib.registration import baselines, inputs
from navlib.registration.capture import Capture, check_usable, thin
from navlib.registration.completing import Completer
from navlib.registration.locating import locate
from navlib.registration.methods import METHODS, conclude
from navlib.registration.organ import Organ, checked_organ
from navlib.registration.result import Registration
from navlib.registration.sites import check_convention
from navlib.registration.warming import compile_kernels
from navlib.simulation.blas import one_blas_thread
from navlib.simulation.solid import solidify

if TYPE_CHECKING:
    import pyvista as pv


def prepare(
    model: "FilePath | pv.DataSet",
    *,
    label: int | str | Sequence[int | str] | None = None,
    structures: Structures = (),
    units: str | None = None,
    space: str | None = None,
) -> Organ:
    """Repair a segmentation and work out how it deforms.

    `model` is a surface, a volume mesh or a label map, in which `label` picks the organ. A label map's tumours and
    vessels are stored with it, and so are `structures`: other labels, files, or a mapping from names to labels, files,
    meshes or points. `units` and `space` describe what does not say which it uses; the default is millimetres and LPS.
    """
    surface, parts, assumed = read_anatomy(model, label=label, structures=structures, units=units, space=space)
    with one_blas_thread():
        organ = replace(Organ.from_solid(solidify(*surface, _name(model, "The model"))), stored_structures=parts)
    for target in assumed:
        check_convention(target, organ, None, None)
    compile_kernels(organ)
    return organ


def warm_up(organ: Organ, completer: Completer | FilePath | None = "auto") -> None:
    """Compile now what would otherwise compile during surgery: for an organ prepared elsewhere, or for a network."""
    compile_kernels(checked_organ(organ))
    register(organ, organ.samples.points[:2000], completer=completer)


def register(
    organ: Organ,
    capture: Source,
    *,
    initial: ArrayLike | None = None,
    sensor: ArrayLike | None = None,
    landmarks: ArrayLike | None = None,
    method: str = "elastic",
    completer: Completer | FilePath | None = "auto",
    units: str | None = None,
    space: str | None = None,
) -> Registration:
    """Fit the organ to points on part of its surface, in any pose. Check `trusted` before relying on the result.

    `capture` is points, a file, a depth image, or a list of them, each with its camera's pose.
    `units` and `space` describe `capture` alone. The hints, like the result, are in millimetres and LPS:
    `initial` is a rough 4x4 pose, model to patient; `sensor` is where the capture was seen from; and `landmarks` are
    (k, 2, 3) pairs of a model point and a patient point, on the surface or inside. "rigid" does not deform the organ.
    A `completer` guesses the hidden surface; "auto" takes the organ's own, if it has learned one that helps.
    """
    if method not in METHODS:
        raise NavlibError(f"Unknown method {method!r}. Use one of: {', '.join(METHODS)}.")
    baselines.check_available(method)
    cloud, camera = io.read_capture(capture, units=units, space=space)
    points = thin(cloud)
    check_usable(points, _name(capture, "The capture"))
    known = Capture(
        points,
        sensor=camera if sensor is None else inputs.checked_point(sensor, "sensor"),
        landmarks=inputs.checked_landmarks(np.empty(0) if landmarks is None else landmarks),
        initial=None if initial is None else inputs.checked_pose(initial, "initial pose"),
    )
    chosen = choose_completer(completer, checked_organ(organ), method)
    fitted = locate(organ, known, persist=initial is None)
    completion = chosen.completion(fitted, points) if chosen else None
    result = conclude(method, fitted, known, completion)
    return replace(result, capture=points, method=method, completer=_completer_name(completer, chosen))


def _completer_name(choice: object, chosen: Completer | None) -> str:
    if chosen is None:
        return "none"
    if isinstance(choice, str | PathLike) and choice != "auto":
        return Path(choice).name
    return type(chosen).__name__.removesuffix("Completer").lower() or "network"


def _name(source: object, otherwise: str) -> str:
    return str(source) if isinstance(source, str | PathLike) else otherwise
