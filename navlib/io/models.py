"""The pre-operative model of an organ, from a mesh or a label map."""

from __future__ import annotations

from os import PathLike
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from navlib.arrays import Floats, Indices
from navlib.errors import NavlibError
from navlib.io.conventions import Convention
from navlib.io.files import FilePath, input_file, suffix_of
from navlib.io.labelmaps import LABEL_MAP_SUFFIXES, read_label_surface
from navlib.io.meshes import MESH_SUFFIXES, read_mesh, single_mesh, triangles

if TYPE_CHECKING:
    import pyvista as pv

MODEL_SUFFIXES = MESH_SUFFIXES + LABEL_MAP_SUFFIXES
# A factor of ten either way takes any adult liver out of this range.
MIN_LENGTH_MM, MAX_LENGTH_MM = 35.0, 700.0
MIN_THICKNESS_MM = 2.0


class Model(NamedTuple):
    """Triangles in millimetres and LPS, as found: they may have holes, islands and flipped faces."""

    vertices: Floats
    faces: Indices


def read_model(
    source: FilePath | pv.DataSet | pv.MultiBlock,
    *,
    label: int | str | None = None,
    units: str | None = None,
    space: str | None = None,
) -> Model:
    """Read an organ from a mesh file, a label map or a PyVista mesh.

    `label` is a value or a segment's name in a label map. `units` ("mm", "cm", "m") and `space` ("LPS", "RAS")
    describe a source that does not say which it uses.
    """
    import pyvista as pv

    convention = Convention.of(units, space)
    if isinstance(source, pv.DataSet | pv.MultiBlock):
        name, mesh = "The model", single_mesh(source)
    elif isinstance(source, str | PathLike):
        path = input_file(source, "model", MODEL_SUFFIXES)
        name = str(path)
        if suffix_of(path) in LABEL_MAP_SUFFIXES:
            return _checked(name, read_label_surface(path, label), convention.unless_stated(space="LPS"))
        mesh, convention = read_mesh(path, units, space)
    else:
        raise NavlibError(f"The model is a {type(source).__name__}. Give a path or a PyVista mesh.")
    if label is not None:
        raise NavlibError(f"{name}: a mesh has no labels. Leave out the label option, or give a label map.")
    return _checked(name, mesh, convention)


def _checked(name: str, mesh: pv.DataSet, convention: Convention) -> Model:
    if not np.isfinite(mesh.points).all():
        raise NavlibError(f"{name}: some vertices are NaN or infinite. Export the model again.")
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
            f" {MIN_LENGTH_MM:.0f} to {MAX_LENGTH_MM:.0f} mm. Set the units option (--units) to its units: mm, cm or m."
        )
    if extents.min() < MIN_THICKNESS_MM:
        raise NavlibError(f"{name}: the model is flat ({extents.min():.2g} mm thick). Give the whole organ.")
    return Model(vertices, faces.reshape(-1, 3))


def _without_far_islands(vertices: Floats, faces: Indices) -> Indices:
    """Specks elsewhere in the scan would make the organ look too long for its units."""
    reach = np.linalg.norm(vertices - np.median(vertices[faces[:, 0]], axis=0), axis=1)[faces] / MAX_LENGTH_MM
    near, far = (reach < 0.4).all(axis=1), (reach > 0.5).all(axis=1)
    return faces[near] if (near | far).all() and far.mean() < 0.25 else faces
