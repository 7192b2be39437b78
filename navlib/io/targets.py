"""Structures to carry into the patient's frame, each written back as it came."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from navlib.arrays import Floats
from navlib.errors import FileError
from navlib.io.clouds import point_rows
from navlib.io.conventions import MAX_MM, Convention
from navlib.io.files import FilePath, atomic_path, input_file, read_npy, suffix_of
from navlib.io.markups import MARKUPS_SUFFIX, Markups
from navlib.io.meshes import MESH_SUFFIXES, read_mesh, write_mesh
from navlib.io.tables import TABLE_SUFFIXES, Table

if TYPE_CHECKING:
    import pyvista as pv

TARGET_SUFFIXES = (*MESH_SUFFIXES, *TABLE_SUFFIXES, MARKUPS_SUFFIX, ".npy")


@dataclass(frozen=True)
class Target:
    """A mesh or a list of points from a file, as `read_target` returns it.

    Attributes:
        path: Its file.
        points: (n, 3) in millimetres and LPS.
        convention: The file's units and frame.
        labels: The name of each point of a list, or `None`.
        mesh: The PyVista mesh in millimetres and LPS, or `None` for a list.

    Example:
        >>> tumour = navlib.io.read_target("tumour.stl")
        >>> tumour.write("moved/tumour.stl", result.warp(tumour.points))
    """

    path: Path
    points: Floats
    convention: Convention
    _write: Callable[[Path, Floats], None]
    labels: list[str] | None = None
    mesh: pv.DataSet | None = None

    def write(self, path: FilePath, points: Floats) -> None:
        """[Write it](files.md#writing-targets) with its points moved, in its own format, units and frame.

        Args:
            path: A file with the same ending.
            points: The (n, 3) new positions, in millimetres and LPS.
        """
        if suffix_of(Path(path)) != suffix_of(self.path):
            raise FileError(f"{path}: this target is written as {suffix_of(self.path)}. Give the name that ending.")
        with atomic_path(path) as temporary:
            self._write(temporary, points)


def read_target(source: FilePath, *, units: str | None = None, space: str | None = None) -> Target:
    """Read a tumour, a vessel or a list of points, so that it can be moved and written back.

    Args:
        source: A mesh, a table, an NPY file or 3D Slicer's `.mrk.json`.
        units: `"mm"`, `"cm"`, `"m"` or `"um"`, for a source that [does not state its own](files.md#units-and-frames).
        space: `"LPS"` or `"RAS"`, likewise.

    Returns:
        The `Target`.

    Example:
        >>> navlib.io.read_target("marks.mrk.json").labels
        ['centre']
    """
    path = input_file(source, "target", TARGET_SUFFIXES)
    if suffix_of(path) in MESH_SUFFIXES:
        target = _mesh_target(path, units, space)
    elif suffix_of(path) in TABLE_SUFFIXES:
        target = _table_target(path, Convention.of(units, space))
    elif suffix_of(path) == MARKUPS_SUFFIX:
        markups = Markups(path)
        target = Target(path, markups.points, markups.convention, markups.write, labels=markups.labels)
    else:
        target = _array_target(path, Convention.of(units, space))
    if not len(target.points):
        raise FileError(f"{path}: the file holds no points. Export the target again.")
    if not (np.abs(target.points) < MAX_MM).all():
        raise FileError(f"{path}: some points are NaN, infinite or beyond 10 km. Export the target again.")
    return target


def _mesh_target(path: Path, units: str | None, space: str | None) -> Target:
    mesh, convention = read_mesh(path, units, space)
    points = convention.to_navlib(np.asarray(mesh.points))
    mesh.points = points

    def write(destination: Path, moved: Floats) -> None:
        copy = mesh.copy()
        copy.points = moved
        write_mesh(destination, copy, convention)

    return Target(path, points, convention, write, mesh=mesh)


def _table_target(path: Path, assumed: Convention) -> Target:
    table = Table(path)
    (triple,) = table.triples(1)
    convention = table.convention(triple, assumed)
    return Target(
        path,
        convention.to_navlib(table.coordinates(triple, finite=True)),
        convention,
        lambda destination, moved: table.write(destination, triple, convention.from_navlib(moved)),
        labels=table.labels(triple),
    )


def _array_target(path: Path, convention: Convention) -> Target:
    values = read_npy(path)

    def write(destination: Path, moved: Floats) -> None:
        with destination.open("wb") as file:
            np.save(file, convention.from_navlib(moved).reshape(values.shape))

    return Target(path, convention.to_navlib(point_rows(np.atleast_2d(values), str(path))), convention, write)
