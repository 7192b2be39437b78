"""The two calls: `prepare` before surgery, `register` during it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from numpy.typing import ArrayLike

from navlib._runtime.blas import one_blas_thread
from navlib.completion.anatomical.completer import expectations_of
from navlib.completion.choosing import choose_completer, completer_name
from navlib.io.arguments import name_of
from navlib.io.clouds import Source
from navlib.io.files import FilePath
from navlib.io.models import Structures, read_model_and_structures
from navlib.model.anatomy import warn_of_frame
from navlib.model.organ import Organ, checked_organ
from navlib.model.sites import check_assumed
from navlib.registration.answers import Completer, check_method, complete, expected_by
from navlib.registration.capture import Capture
from navlib.registration.method import solve
from navlib.registration.problem import Problem, checked_terms
from navlib.registration.result import Registration
from navlib.registration.settings import Settings, checked_settings
from navlib.registration.term import Term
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
    rigid: bool = False,
) -> Organ:
    """Repair a pre-operative segmentation, and build its biomechanical finite element model.

    Args:
        model: A surface, a volume mesh or a label map, as a path or a PyVista mesh.
        label: Which label or labels of a label map are the organ. Its tumours and vessels are stored with it.
        structures: More to store: other labels, files, or a mapping from names to labels, files, meshes or points.
        units: "mm", "cm" or "m", for what does not state its own. The default is millimetres.
        space: "LPS" or "RAS", for what does not state its own. The default is LPS.
        rigid: Whether the organ cannot deform, as a bone cannot. A capture that needs deformation is then untrusted.

    Example:
        >>> organ = navlib.prepare("liver.stl", structures=["tumours.stl"])
    """
    surface, parts, assumed = read_model_and_structures(
        model, label=label, structures=structures, units=units, space=space
    )
    with one_blas_thread():
        organ = Organ.from_solid(solidify(*surface, name_of(model, "The model")))
    organ = replace(organ, stored_structures=parts, rigid=bool(rigid))
    check_assumed(assumed, organ, units, space)
    warn_of_frame(organ.anatomy)
    organ = replace(organ, expectations=expectations_of(organ))
    compile_kernels(organ)
    return organ


def warm_up(organ: Organ, completer: Completer | FilePath | None = "auto") -> None:
    """Compile now what would otherwise compile during surgery: for an organ prepared elsewhere, or for a network.

    Args:
        organ: The organ that will be registered.
        completer: The completer that will be used.

    Example:
        >>> navlib.warm_up(organ)
    """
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
    terms: Sequence[Term] = (),
    settings: Settings = Settings(),
) -> Registration:
    """Deformable registration of the organ to an intra-operative point cloud of part of its surface, in any pose.

    Check `trusted` before relying on the result. The hints, like the result, are in millimetres and LPS.

    Args:
        organ: What `prepare` returned.
        capture: Points, a file, a laparoscopic or other depth image, or a list of them, each with its camera's pose.
        initial: A rough 4x4 pose, model to patient.
        sensor: Where the capture was seen from.
        landmarks: (k, 2, 3) correspondences: a model point and a patient point each, on the surface or inside.
        method: "elastic"; "rigid", which does not deform the organ; or a method to compare with.
        completer: What guesses the hidden surface. "auto" is a liver's anatomical completer, or its learned one if
            that is better. `None` fits with no anatomical knowledge.
        units: "mm", "cm" or "m", of `capture` alone, if it does not state them.
        space: "LPS" or "RAS", of `capture` alone, if it does not state it.
        terms: Evidence of your own.
        settings: The method's parameters.

    Example:
        >>> result = navlib.register(organ, cloud)
        >>> result.trusted, result.warp(targets).shape
        (True, (4, 3))
    """
    check_method(method)
    given = Capture.read(capture, initial=initial, sensor=sensor, landmarks=landmarks, units=units, space=space)
    chosen = choose_completer(completer, checked_organ(organ), method)
    problem = Problem(organ, given, checked_settings(settings), checked_terms(terms), expected_by(chosen, organ))
    return complete(problem, method, solve(problem), chosen, completer_name(completer, chosen))
