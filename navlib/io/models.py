"""The pre-operative model of an organ, from a mesh or a label map."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from navlib.arrays import Floats, Indices
from navlib.errors import NavlibError
from navlib.io.clouds import point_rows
from navlib.io.conventions import MAX_MM, Convention
from navlib.io.files import FilePath, input_file, stem_of, suffix_of
from navlib.io.images import IMAGE_SUFFIXES
from navlib.io.labelmaps import Label, LabelMap, Segment
from navlib.io.meshes import MESH_SUFFIXES, read_mesh, single_mesh, triangles
from navlib.io.structures import Structure
from navlib.io.targets import TARGET_SUFFIXES, Target, read_target

if TYPE_CHECKING:
    import pyvista as pv

Structures = Sequence[Any] | Mapping[str, Any]
MODEL_SUFFIXES = MESH_SUFFIXES + IMAGE_SUFFIXES
_FILE_SUFFIXES = TARGET_SUFFIXES + IMAGE_SUFFIXES
# A factor of ten either way takes any adult liver out of this range.
MIN_LENGTH_MM, MAX_LENGTH_MM = 35.0, 700.0
MIN_THICKNESS_MM = 2.0


class Model(NamedTuple):
    """An organ's triangles as they were found, with any holes, islands and flipped faces.

    Args:
        vertices: (n, 3) in millimetres and LPS.
        faces: (m, 3) indices of vertices.

    Example:
        >>> vertices, faces = navlib.io.read_model("liver.stl")
    """

    vertices: Floats
    faces: Indices


Assumed = Target | tuple[str, Floats]  # a file, or the name and points of what has no convention of its own


def read_model(
    source: FilePath | pv.DataSet | pv.MultiBlock,
    *,
    label: Label | Sequence[Label] | None = None,
    units: str | None = None,
    space: str | None = None,
) -> Model:
    """Read the pre-operative surface of an organ, without repairing it.

    Args:
        source: A surface mesh, a tetrahedral finite element mesh or a label map, as a path; or a PyVista mesh.
        label: In a [label map](files.md#label-maps), the organ's value or segment name, or a list of them to join.
        units: `"mm"`, `"cm"`, `"m"` or `"um"`, for a source that [does not state its own](files.md#units-and-frames).
        space: `"LPS"` or `"RAS"`, likewise.

    Returns:
        The `Model`.

    Example:
        >>> navlib.io.read_model("liver.nii.gz", label=5).faces.shape[1]
        3
    """
    return _read_organ(source, label, units, space)[0]


def read_model_and_structures(
    source: FilePath | pv.DataSet | pv.MultiBlock,
    *,
    label: Label | Sequence[Label] | None = None,
    structures: Structures = (),
    units: str | None = None,
    space: str | None = None,
) -> tuple[Model, dict[str, Structure], list[Assumed]]:
    """The organ, its structures by name, and those that may be in other units or another frame than it is.

    A label map gives every segment that is part of the organ. `structures` adds other segments, files, meshes or
    points; a mapping names them, and a mesh or an array needs a name.
    """
    model, label_map, parts = _read_organ(source, label, units, space)
    convention, physical = Convention.of(units, space), Convention.of(units, "LPS")
    names = label_map.names() if label_map else {}
    segments = {segment: names[segment] for segment in parts}
    found: list[tuple[str, Structure]] = []
    assumed: list[Assumed] = []
    for name, given in _named(structures):
        is_path = isinstance(given, PathLike) or (isinstance(given, str) and suffix_of(Path(given)) in _FILE_SUFFIXES)
        if is_path and suffix_of(Path(given)) in IMAGE_SUFFIXES:
            found += (own := _map_structures(name, input_file(given, "structure", IMAGE_SUFFIXES), physical))
            assumed.append((str(given), np.vstack([structure.points for _, structure in own])))
        elif is_path or isinstance(given, Target):
            target = read_target(given, units=units, space=space) if is_path else given
            assumed += [target] if is_path else []
            found.append((name or stem_of(target.path), Structure.of_target(target)))
        elif isinstance(given, str | Integral):
            if label_map is None:
                raise NavlibError(f"The structure {given!r} is no file that navlib reads, and the model has no labels.")
            segment = label_map.choose(str(given), "structures")
            segments[segment] = name or names[segment]
        elif not name:
            raise NavlibError("A structure that is a mesh or an array needs a name. Give structures={'tumour': mesh}.")
        else:
            found.append((name, _given_structure(name, given, convention)))
            assumed.append((f"The structure {name!r}", found[-1][1].points))
    if label_map:
        found[:0] = [(name, _segment_structure(label_map, segment, physical)) for segment, name in segments.items()]
    if repeated := [name for name, uses in Counter(str(name) for name, _ in found).items() if uses > 1]:
        raise NavlibError(f"Two structures are called {repeated[0]!r}. Rename one of them.")
    return model, {str(name): structure for name, structure in found}, assumed


def _named(structures: Any) -> list[tuple[str, Any]]:
    if isinstance(structures, Mapping):
        return list(structures.items())
    if isinstance(structures, list | tuple):
        return [pair for each in structures for pair in _named(each)]
    return [] if structures is None else [("", structures)]


def _read_organ(
    source: FilePath | pv.DataSet | pv.MultiBlock,
    label: Label | Sequence[Label] | None,
    units: str | None,
    space: str | None,
) -> tuple[Model, LabelMap | None, list[Segment]]:
    import pyvista as pv

    convention = Convention.of(units, space)
    if isinstance(source, pv.DataSet | pv.MultiBlock):
        name, mesh = "The model", single_mesh(source)
    elif isinstance(source, str | PathLike):
        path = input_file(source, "model", MODEL_SUFFIXES)
        name = str(path)
        if suffix_of(path) in IMAGE_SUFFIXES:
            label_map = LabelMap(path, convention.units)
            surface, parts = label_map.organ(label)
            return _checked(name, surface, convention.unless_stated(space="LPS")), label_map, parts
        mesh, convention = read_mesh(path, units, space)
    else:
        raise NavlibError(f"The model is a {type(source).__name__}. Give a path or a PyVista mesh.")
    if label is not None:
        raise NavlibError(f"{name}: a mesh has no labels. Leave out `label`, or give a label map.")
    return _checked(name, mesh, convention), None, []


def _map_structures(name: str, path: Path, convention: Convention) -> list[tuple[str, Structure]]:
    """Every segment of a label map other than the model's. A lone one takes the name of its file."""
    label_map = LabelMap(path, convention.units)
    names = label_map.names()
    if len(names) == 1:
        names = {segment: name or segment.name or stem_of(path) for segment in names}
    elif name:
        names = {segment: f"{name} {own}" for segment, own in names.items()}
    return [(own, _segment_structure(label_map, segment, convention)) for segment, own in names.items()]


def _segment_structure(label_map: LabelMap, segment: Segment, convention: Convention) -> Structure:
    structure = Structure.of_mesh(label_map.surface(segment))
    return replace(structure, points=convention.to_navlib(structure.points))


def _given_structure(name: str, given: Any, convention: Convention) -> Structure:
    import pyvista as pv

    if isinstance(given, pv.DataSet | pv.MultiBlock):
        structure = Structure.of_mesh(single_mesh(given))
    else:
        structure = Structure.of_points(
            point_rows([given] if np.ndim(given) == 1 else given, f"The structure {name!r}")
        )
    if not (structure.points.size and np.isfinite(structure.points).all()):
        raise NavlibError(f"The structure {name!r} is empty, or holds NaN or infinity. Give finite points.")
    return replace(structure, points=convention.to_navlib(structure.points))


def _checked(name: str, mesh: pv.DataSet, convention: Convention) -> Model:
    if not (np.abs(mesh.points) < MAX_MM).all():
        raise NavlibError(f"{name}: some vertices are NaN, infinite or beyond 10 km. Export the model again.")
    surface = triangles(mesh)
    if surface.n_cells == 0:
        raise NavlibError(f"{name}: the model has no faces. Give the organ's surface, its tetrahedra or a label map.")
    vertices = convention.to_navlib(np.asarray(surface.points))
    used, faces = np.unique(_without_far_islands(vertices, np.asarray(surface.regular_faces)), return_inverse=True)
    vertices = vertices[used]

    axes = np.linalg.eigh(np.cov(vertices.T, bias=True))[1]
    extents = np.ptp(vertices @ axes, axis=0)
    if not MIN_LENGTH_MM <= extents.max() <= MAX_LENGTH_MM:
        raise NavlibError(
            f"{name}: read in {convention.units}, the model is {extents.max():.6g} mm long, and an organ is"
            f" {MIN_LENGTH_MM:.0f} to {MAX_LENGTH_MM:.0f} mm. Give its `units`: mm, cm or m."
        )
    if extents.min() < MIN_THICKNESS_MM:
        raise NavlibError(f"{name}: the model is flat ({extents.min():.2g} mm thick). Give the whole organ.")
    return Model(vertices, faces.reshape(-1, 3))


def _without_far_islands(vertices: Floats, faces: Indices) -> Indices:
    """Specks elsewhere in the scan would make the organ look too long for its units."""
    reach = np.linalg.norm(vertices - np.median(vertices[faces[:, 0]], axis=0), axis=1)[faces] / MAX_LENGTH_MM
    near, far = (reach < 0.4).all(axis=1), (reach > 0.5).all(axis=1)
    return faces[near] if (near | far).all() and far.mean() < 0.25 else faces
