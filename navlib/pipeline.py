"""The two calls: `prepare` before surgery, `register` during it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from numpy.typing import ArrayLike

from navlib._runtime.blas import one_blas_thread
from navlib.completion.choosing import choose_completer, completer_name
from navlib.io.arguments import name_of
from navlib.io.clouds import Source
from navlib.io.files import FilePath
from navlib.io.models import Structures, read_anatomy
from navlib.model.organ import Organ, checked_organ
from navlib.model.sites import check_assumed
from navlib.registration.capture import Capture
from navlib.registration.completing import Completer
from navlib.registration.locating import locate
from navlib.registration.methods import check_method, conclude
from navlib.registration.result import Registration
from navlib.registration.warming import compile_kernels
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
        organ = replace(Organ.from_solid(solidify(*surface, name_of(model, "The model"))), stored_structures=parts)
    check_assumed(assumed, organ, units, space)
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
    check_method(method)
    given = Capture.read(capture, initial=initial, sensor=sensor, landmarks=landmarks, units=units, space=space)
    chosen = choose_completer(completer, checked_organ(organ), method)

    fitted = locate(organ, given)
    with one_blas_thread():  # or its last digits would depend on what other threads are doing
        completion = chosen.completion(fitted, given.points) if chosen else None
    return conclude(method, fitted, given, completion, completer_name(completer, chosen))
