"""The two calls: `prepare` before surgery, `register` during it."""

from os import PathLike
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from navlib import io
from navlib.completion.choosing import choose_completer
from navlib.errors import NavlibError
from navlib.io.files import FilePath
from navlib.registration import inputs
from navlib.registration.capture import Capture, check_usable, thin
from navlib.registration.completing import Completer
from navlib.registration.locating import locate
from navlib.registration.methods import METHODS, conclude
from navlib.registration.organ import Organ, checked_organ
from navlib.registration.result import Registration
from navlib.simulation.blas import one_blas_thread
from navlib.simulation.solid import solidify

if TYPE_CHECKING:
    import pyvista as pv


def prepare(
    model: "FilePath | pv.DataSet",
    *,
    label: int | str | None = None,
    units: str | None = None,
    space: str | None = None,
) -> Organ:
    """Repair a segmentation and work out how it deforms.

    `model` is a surface, a volume mesh or a label map, in which `label` picks the organ. `units` and `space` describe
    a model that does not say which it uses; the default is millimetres and LPS.
    """
    vertices, faces = io.read_model(model, label=label, units=units, space=space)
    with one_blas_thread():
        organ = Organ.from_solid(solidify(vertices, faces, _name(model, "The model")))
    # A rehearsal compiles and loads every kernel, so that nobody waits for one in theatre.
    locate(organ, Capture(thin(organ.samples.points[:500].astype(float))))
    return organ


def register(
    organ: Organ,
    capture: "FilePath | ArrayLike | pv.DataSet",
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

    `units` and `space` describe `capture` alone. The hints, like the result, are in millimetres and LPS:
    `initial` is a rough 4x4 pose, model to patient; `sensor` is where the capture was seen from; and `landmarks` are
    (k, 2, 3) pairs of a model point and a patient point, on the surface or inside. "rigid" does not deform the organ.
    """
    if method not in METHODS:
        raise NavlibError(f"Unknown method {method!r}. Use one of: {', '.join(METHODS)}.")
    points = thin(io.read_cloud(capture, units=units, space=space))
    check_usable(points, _name(capture, "The capture"))
    known = Capture(
        points,
        sensor=None if sensor is None else inputs.checked_point(sensor, "sensor"),
        landmarks=inputs.checked_landmarks(np.empty(0) if landmarks is None else landmarks),
        initial=None if initial is None else inputs.checked_pose(initial, "initial pose"),
    )
    chosen = choose_completer(completer, checked_organ(organ), method)
    fitted = locate(organ, known, persist=initial is None)
    completion = chosen.completion(fitted, points) if chosen else None
    return conclude(method, fitted, known, completion)


def _name(source: object, otherwise: str) -> str:
    return str(source) if isinstance(source, str | PathLike) else otherwise
