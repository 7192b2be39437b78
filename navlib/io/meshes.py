"""Mesh files, with 3D Slicer's frame marks. Importing this module loads neither PyVista nor VTK."""

from __future__ import annotations

import errno
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from navlib.errors import FileError
from navlib.io.conventions import Convention, marked_space
from navlib.io.files import damaged, reading, suffix_of, verifying
from navlib.io.gltf import check_gltf, write_gltf
from navlib.io.headers import HEADER_BYTES, check_header
from navlib.io.ply import check_ply

if TYPE_CHECKING:
    import pyvista as pv

# The VTK module, reader and writer of each format.
_VTK_CLASSES = {
    ".stl": ("vtkIOGeometry", "vtkSTLReader", "vtkSTLWriter"),
    ".obj": ("vtkIOGeometry", "vtkOBJReader", "vtkOBJWriter"),
    ".ply": ("vtkIOPLY", "vtkPLYReader", "vtkPLYWriter"),
    ".vtk": ("vtkIOLegacy", "vtkDataSetReader", "vtkDataSetWriter"),
    ".vtp": ("vtkIOXML", "vtkXMLPolyDataReader", "vtkXMLPolyDataWriter"),
    ".vtu": ("vtkIOXML", "vtkXMLUnstructuredGridReader", "vtkXMLUnstructuredGridWriter"),
    ".gltf": ("vtkIOGeometry", "vtkGLTFReader", ""),
    ".glb": ("vtkIOGeometry", "vtkGLTFReader", ""),
}
MESH_SUFFIXES = (*_VTK_CLASSES, ".msh")
_GLTF = (".gltf", ".glb")
_VTK_OUTPUT = threading.Lock()  # VTK has one message window for the whole process


def read_mesh(path: Path, units: str | None, space: str | None) -> tuple[pv.DataSet, Convention]:
    """A whole mesh as the file holds it, and the convention of its coordinates."""
    import pyvista as pv

    suffix = suffix_of(path)
    convention = Convention.of(units or ("m" if suffix in _GLTF else None), space)
    with reading(path):
        (check_ply if suffix == ".ply" else check_gltf if suffix in _GLTF else check_header)(path)
        mesh = pv.from_meshio(import_module("meshio").gmsh.read(path)) if suffix == ".msh" else _read_with_vtk(path)
        if not _indices_are_valid(mesh):
            raise damaged(path, "a face uses a vertex that is not there")
        if suffix == ".obj":
            _check_obj(path, mesh)
        return mesh, convention.unless_stated(space=_stated_space(path, mesh))


def write_mesh(path: Path, mesh: pv.DataSet, convention: Convention) -> None:
    """Write a mesh that is in millimetres and LPS in the given convention, marked as 3D Slicer marks it."""
    suffix, mark = suffix_of(path), f"navlib output. SPACE={convention.space}"
    mesh = mesh.copy()
    mesh.points = convention.from_navlib(np.asarray(mesh.points))
    for arrays in (mesh.point_data, mesh.cell_data):
        if arrays.active_normals_name:  # they belong to the shape before it moved
            arrays.remove(arrays.active_normals_name)
    if suffix in _GLTF:
        surface = triangles(mesh)
        return write_gltf(path, surface.points, np.asarray(surface.regular_faces))
    if suffix == ".msh":
        return _write_gmsh(path, mesh)

    writer = _vtk_object(suffix, writer=True)
    if suffix in (".stl", ".ply", ".vtk"):
        writer.SetFileTypeToBinary()
    if suffix in (".stl", ".vtk"):
        writer.SetHeader(mark)
    if suffix == ".vtk":
        writer.SetFileVersion(42)  # what every other program reads
    if suffix == ".ply":
        writer.AddComment(mark)
        writer.SetArrayName(next((name for name in ("RGB", "RGBA") if name in mesh.point_data), None))
    if suffix in (".vtp", ".vtu") or "SPACE" in mesh.field_data:
        mesh.field_data["SPACE"] = [convention.space]
    writer.SetFileName(str(path))
    writer.SetInputData(mesh)
    with vtk_messages() as messages:
        writer.Write()
    if messages or writer.GetErrorCode():
        raise OSError(errno.EIO, f"{path.name} could not be written")
    if suffix == ".ply":
        with verifying(path):
            check_ply(path)
    if suffix == ".obj":
        path.write_bytes(f"# {mark}\n".encode() + path.read_bytes())


def triangles(mesh: pv.DataSet) -> pv.PolyData:
    """The triangles of a surface mesh, or of the boundary of a volume mesh."""
    import pyvista as pv
    from vtkmodules.vtkFiltersCore import vtkTriangleFilter
    from vtkmodules.vtkFiltersGeometry import vtkDataSetSurfaceFilter

    if isinstance(mesh, pv.UnstructuredGrid):
        # Meshers often store the boundary beside the volume, which would give each face twice.
        _, first_of_kind = np.unique(mesh.celltypes, return_index=True)
        solids = [mesh.celltypes[cell] for cell in first_of_kind if mesh.GetCell(cell).GetCellDimension() == 3]
        if 0 < len(solids) < len(first_of_kind):
            mesh = mesh.extract_cells_by_type(solids)
    boundary, split = vtkDataSetSurfaceFilter(), vtkTriangleFilter()
    boundary.SetInputData(mesh)
    split.SetInputConnection(boundary.GetOutputPort())
    split.PassVertsOff()
    split.PassLinesOff()
    split.Update()
    surface = pv.wrap(split.GetOutput())
    if surface.GetPolys().IsHomogeneous() in (0, 3):
        return surface
    # Faces of fewer than three corners, which some exporters leave of collapsed ones, pass through the filter.
    starts, corners = map(
        pv.convert_array, (surface.GetPolys().GetOffsetsArray(), surface.GetPolys().GetConnectivityArray())
    )
    faces = corners[starts[:-1][np.diff(starts) == 3, None] + np.arange(3)]
    return pv.PolyData.from_regular_faces(surface.points, faces) if len(faces) else pv.PolyData()


def single_mesh(data: pv.DataSet | pv.MultiBlock) -> pv.DataSet:
    """The mesh itself, or all the parts of a scene as one."""
    import pyvista as pv

    return data.combine() if isinstance(data, pv.MultiBlock) else data


@contextmanager
def vtk_messages() -> Iterator[list[str]]:
    """Keep VTK's complaints off the terminal, and list them once the block has ended."""
    from vtkmodules.vtkCommonCore import vtkLogger, vtkOutputWindow, vtkStringOutputWindow

    messages: list[str] = []
    with _VTK_OUTPUT:
        usual, window = vtkOutputWindow.GetInstance(), vtkStringOutputWindow()
        verbosity = vtkLogger.GetCurrentVerbosityCutoff()
        vtkOutputWindow.SetInstance(window)
        vtkLogger.SetStderrVerbosity(vtkLogger.VERBOSITY_OFF)
        try:
            yield messages
        finally:
            vtkOutputWindow.SetInstance(usual)
            vtkLogger.SetStderrVerbosity(verbosity)
        messages += [message for message in (window.GetOutput() or "").split("\n\n") if message.strip()]


def _vtk_object(suffix: str, writer: bool = False) -> Any:
    module, *classes = _VTK_CLASSES[suffix]
    return getattr(import_module(f"vtkmodules.{module}"), classes[writer])()


def _read_with_vtk(path: Path) -> pv.DataSet:
    import pyvista as pv

    suffix = suffix_of(path)
    path.open("rb").close()  # VTK would report a file without permission as a damaged one
    reader = _vtk_object(suffix)
    reader.SetFileName(str(path))
    with vtk_messages() as messages:
        reader.Update()
    # The legacy reader only warns of missing data. The others warn of materials and the like.
    if any(suffix == ".vtk" or "ERROR" in message for message in messages):
        raise damaged(path, f"it does not parse as {suffix}")
    return single_mesh(pv.wrap(reader.GetOutputDataObject(0)))


def _write_gmsh(path: Path, mesh: pv.DataSet) -> None:
    import meshio
    import pyvista as pv

    converted = pv.to_meshio(mesh)
    untagged = [np.zeros(len(block), dtype=int) for block in converted.cells]
    tags = {name: converted.cell_data.get(name, untagged) for name in ("gmsh:physical", "gmsh:geometrical")}
    meshio.gmsh.write(path, meshio.Mesh(converted.points, converted.cells, cell_data=tags), "2.2", binary=False)


def _indices_are_valid(mesh: pv.DataSet) -> bool:
    import pyvista as pv

    lists = []
    if isinstance(mesh, pv.PolyData):
        lists = [mesh.GetVerts(), mesh.GetLines(), mesh.GetPolys(), mesh.GetStrips()]
    elif isinstance(mesh, pv.UnstructuredGrid) and mesh.n_cells:
        lists = [mesh.GetCells()]
    for cells in lists:
        used = pv.convert_array(cells.GetConnectivityArray())
        if not cells.IsValid() or (used.size and not 0 <= used.min() <= used.max() < mesh.n_points):
            return False
    return True


def _check_obj(path: Path, mesh: pv.DataSet) -> None:
    """Refuse an OBJ file that looks cut short. It need declare no counts, so its ending is examined."""
    text = path.read_bytes()
    if b"OBJ File Generated by Meshlab" in text[:HEADER_BYTES] and b"# End of File" not in text:
        declared = re.findall(rb"# (V|F)(?:ertices|aces): (\d+)", text[:HEADER_BYTES])
        if any(text.count(b"\n" + kind.lower() + b" ") < int(count) for kind, count in declared):
            raise damaged(path, "it holds less than its header declares")
    last_line = text.rstrip().rpartition(b"\n")[2]
    unfinished = last_line.startswith((b"f", b"v")) and not text.endswith(b"\n")
    # Faces follow their vertices, and mostly in the same order.
    last_vertex = rb"[ \t](%d|-1)[/\s]" % (b"\n" + text).count(b"\nv ")
    stranded = last_line.startswith(b"f") and not re.compile(last_vertex).search(text, text.rfind(b"\nv ") + 1)
    if not (unfinished or stranded) or not triangles(mesh).clean().n_open_edges:
        return
    if unfinished:
        raise damaged(path, "its last line is unfinished")
    raise FileError(
        f"{path}: the file looks cut short: the surface is open, and no face uses its last vertex. "
        "Copy or export it again, without unused vertices."
    )


def _stated_space(path: Path, mesh: pv.DataSet) -> str | None:
    if suffix_of(path) in (".stl", ".obj", ".ply", ".vtk"):
        with path.open("rb") as file:
            if space := marked_space(file.read(HEADER_BYTES).decode("latin-1")):
                return space
    return marked_space(f"SPACE={mesh.field_data['SPACE'][0]}") if "SPACE" in mesh.field_data else None
