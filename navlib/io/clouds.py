"""Captured points, from an array or a file."""

from __future__ import annotations

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from navlib.arrays import Floats
from navlib.errors import NavlibError
from navlib.io.conventions import Convention
from navlib.io.files import FilePath, damaged, input_file, reading, suffix_of
from navlib.io.markups import MARKUPS_SUFFIX, Markups
from navlib.io.meshes import MESH_SUFFIXES, read_mesh
from navlib.io.tables import TABLE_SUFFIXES, Table

if TYPE_CHECKING:
    import pyvista as pv

CLOUD_SUFFIXES = (".npy", ".pcd", *TABLE_SUFFIXES, MARKUPS_SUFFIX, *MESH_SUFFIXES)


def read_cloud(
    source: FilePath | ArrayLike | pv.DataSet, *, units: str | None = None, space: str | None = None
) -> Floats:
    """Read (n, 3) points in millimetres and LPS, without the rows that hold NaN or infinity. n may be zero.

    `source` is an (n, 3) or (height, width, 3) array, a PyVista mesh or a path. `units` and `space` describe a source
    that does not say which it uses. An array that needs no change is returned itself, not copied.
    """
    if isinstance(source, str | PathLike):
        path = input_file(source, "capture", CLOUD_SUFFIXES)
        values, convention = _read_points(path, units, space)
        points = point_rows(values, str(path))
    else:
        points, convention = point_rows(getattr(source, "points", source), "The capture"), Convention.of(units, space)
    finite = np.isfinite(points)
    if not finite.all():
        points = points.compress(finite[:, 0] & finite[:, 1] & finite[:, 2], axis=0)
    return convention.to_navlib(points)


def point_rows(values: Any, name: str) -> Floats:
    """An array of points as (n, 3)."""
    try:
        points = np.asarray(values)
    except ValueError:
        raise NavlibError(f"{name}: the rows differ in length. Give an (n, 3) array of points.") from None
    if points.dtype.kind not in "fiu":
        raise NavlibError(f"{name}: this is not an array of numbers. Give an (n, 3) array of points, a mesh or a path.")
    if points.size and (points.ndim not in (2, 3) or points.shape[-1] != 3):
        raise NavlibError(f"{name}: the array has the shape {points.shape}. Give (n, 3) or (height, width, 3) points.")
    return points.reshape(-1, 3)


def read_npy(path: Path) -> Any:
    """The array in an NPY file, which is never unpickled."""
    with reading(path), path.open("rb") as file:
        return np.lib.format.read_array(file, allow_pickle=False)


def _read_points(path: Path, units: str | None, space: str | None) -> tuple[Any, Convention]:
    suffix, assumed = suffix_of(path), Convention.of(units, space)
    if suffix == ".npy":
        return read_npy(path), assumed
    if suffix == ".pcd":
        return _read_pcd(path), assumed
    if suffix == MARKUPS_SUFFIX:
        return Markups(path).points, Convention()
    if suffix in TABLE_SUFFIXES:
        table = Table(path)
        (triple,) = table.triples(1, extras=True)
        return table.coordinates(triple, finite=False), table.convention(triple, assumed)
    mesh, convention = read_mesh(path, units, space)
    return mesh.points, convention


def _read_pcd(path: Path) -> Floats:
    from pypcd4 import PointCloud

    with reading(path):
        cloud = PointCloud.from_path(path)
        points = cloud.numpy(("x", "y", "z"))
    if len(points) != cloud.metadata.points:
        raise damaged(path, "it holds fewer points than its header declares")
    return points
