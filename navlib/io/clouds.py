"""Captured points, from an array or a file."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from navlib import poses
from navlib.arrays import Floats
from navlib.camera import Camera
from navlib.errors import NavlibError
from navlib.io.conventions import Convention
from navlib.io.depth import DepthImage, checked_camera_pose
from navlib.io.files import FilePath, damaged, input_file, read_npy, reading, suffix_of
from navlib.io.headers import check_header
from navlib.io.markups import MARKUPS_SUFFIX, Markups
from navlib.io.meshes import MESH_SUFFIXES, read_mesh
from navlib.io.tables import TABLE_SUFFIXES, Table

if TYPE_CHECKING:
    import pyvista as pv

CLOUD_SUFFIXES = (".npy", ".pcd", *TABLE_SUFFIXES, MARKUPS_SUFFIX, *MESH_SUFFIXES)

Source: TypeAlias = "FilePath | ArrayLike | pv.DataSet | DepthImage | Sequence[Any]"


class View(NamedTuple):
    """One intra-operative point cloud in the patient's frame, and the camera that took it if that is known."""

    points: Floats
    camera: Camera | None = None


def read_cloud(source: Source, *, units: str | None = None, space: str | None = None) -> Floats:
    """Read an intra-operative point cloud.

    Args:
        source: An (n, 3) or (height, width, 3) array, a PyVista mesh, a path or a `DepthImage`. A list of these is read
            as one cloud, and each item may be paired with its camera's 4x4 pose in millimetres.
        units: `"mm"`, `"cm"`, `"m"` or `"um"`, for a source that [does not state its own](files.md#units-and-frames).
        space: `"LPS"` or `"RAS"`, likewise.

    Returns:
        (n, 3) points, without the rows that held NaN or infinity; n may be zero. An array that needs no change is
        returned itself, not copied.

    Example:
        >>> navlib.io.read_cloud([[0.01, 0.02, 0.03]], units="m", space="RAS").tolist()
        [[-10.0, -20.0, 30.0]]
    """
    return read_capture(source, units=units, space=space)[0]


def read_capture(source: Source, *, units: str | None = None, space: str | None = None) -> tuple[Floats, Floats | None]:
    """Read a point cloud together with its camera's position.

    Args:
        source: As for `read_cloud`.
        units: `"mm"`, `"cm"`, `"m"` or `"um"`, for a source that [does not state its own](files.md#units-and-frames).
        space: `"LPS"` or `"RAS"`, likewise.

    Returns:
        The (n, 3) points, and the camera's position, or `None` unless all of them were seen from one known place.

    Example:
        >>> pose = np.eye(4)
        >>> pose[:3, 3] = (0, -300, 0)
        >>> points, position = navlib.io.read_capture(([[0, 0, 100]], pose))
        >>> points.tolist(), position.tolist()
        ([[0.0, -300.0, 100.0]], [0.0, -300.0, 0.0])
    """
    views = read_views(source, units=units, space=space)
    return views[0].points if len(views) == 1 else np.concatenate([view.points for view in views]), one_position(views)


def one_position(views: Sequence[View]) -> Floats | None:
    """Where the camera stood, if it stood within a millimetre of one place for every view."""
    positions = [view.camera.position for view in views if view.camera]
    return positions[0] if len(positions) == len(views) and np.allclose(positions, positions[0], atol=1) else None


def read_views(source: Source, *, units: str | None = None, space: str | None = None) -> list[View]:
    """The points that `read_cloud` gives, view by view."""
    if not isinstance(source, list | tuple) or _is_posed(source) or not (source and _is_view(source[0])):
        return [_read_view(source, units, space)]
    if len(source) > 1 and any(isinstance(view, DepthImage) and view.pose is None for view in source):
        raise NavlibError("Several depth images need their cameras' poses. Give each a pose, camera to patient.")
    return [_read_view(view, units, space) for view in source]


def _is_posed(source: Any) -> bool:
    """Whether this is a pair of a capture and a matrix. Points come in threes, so no cloud has rows of four."""
    if not (isinstance(source, list | tuple) and len(source) == 2):
        return False
    matrix = source[1]
    if isinstance(matrix, list | tuple):
        return len(matrix) == 4 and all(isinstance(row, list | tuple | np.ndarray) and len(row) == 4 for row in matrix)
    return getattr(matrix, "shape", None) == (4, 4)


def _is_view(item: Any) -> bool:
    """Whether an item of a list is a capture, rather than one point."""
    if isinstance(item, list | tuple):
        return _is_posed(item) or (len(item) > 0 and isinstance(item[0], list | tuple | np.ndarray))
    return isinstance(item, str | PathLike | DepthImage) or hasattr(item, "points") or getattr(item, "ndim", 0) > 1


def _read_view(view: Any, units: str | None, space: str | None) -> View:
    source, pose = view if _is_posed(view) else (view, None)
    frame = Convention.of(None, space)
    if isinstance(source, DepthImage):
        if pose is not None and source.pose is not None:
            raise NavlibError("A depth image was given two poses. Give it one, camera to patient.")
        image = replace(source, pose=source.pose if pose is None else pose, units=source.units or units)
        return _view_in_lps(image.points(), image.camera, frame)
    points, stated = read_with_convention(source, units, space)
    if pose is None:
        return View(points)
    if stated != (assumed := Convention.of(units, space)):
        raise NavlibError(
            f"{source}: this file is in {stated.units} and {stated.space}, and its camera's pose is taken for one in "
            f"{assumed.units} and {assumed.space}. If the pose belongs to the file's own axes, give the capture's "
            f"`units={stated.units!r}, space={stated.space!r}`. In Python, a pose is always in mm."
        )
    pose = checked_camera_pose(pose)
    return _view_in_lps(poses.apply(pose, frame.from_navlib(points)), Camera(pose), frame)


def _view_in_lps(points: Floats, camera: Camera, frame: Convention) -> View:
    pose = np.diag([*frame.factors, 1]) @ camera.camera_to_world
    return View(frame.to_navlib(points), replace(camera, camera_to_world=pose))


def read_with_convention(source: Any, units: str | None, space: str | None) -> tuple[Floats, Convention]:
    """One cloud's finite points in millimetres and LPS, and the convention that it held them in."""
    if isinstance(source, str | PathLike):
        path = input_file(source, "capture", CLOUD_SUFFIXES)
        values, convention = read_points(path, units, space)
        points = point_rows(values, str(path))
    else:
        points, convention = point_rows(getattr(source, "points", source), "The capture"), Convention.of(units, space)
    finite = np.isfinite(points)
    if not finite.all():
        points = points.compress(finite[:, 0] & finite[:, 1] & finite[:, 2], axis=0)
    return convention.to_navlib(points), convention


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


def read_points(path: Path, units: str | None, space: str | None) -> tuple[Any, Convention]:
    """A file's points as it holds them, and their convention."""
    suffix, assumed = suffix_of(path), Convention.of(units, space)
    if suffix == ".npy":
        return read_npy(path), assumed
    if suffix == ".pcd":
        return _read_pcd(path), assumed
    if suffix == MARKUPS_SUFFIX:
        markups = Markups(path)
        return markups.convention.from_navlib(markups.points), markups.convention
    if suffix in TABLE_SUFFIXES:
        table = Table(path)
        (triple,) = table.triples(1, extras=True)
        return table.coordinates(triple, finite=False), table.convention(triple, assumed)
    mesh, convention = read_mesh(path, units, space)
    return mesh.points, convention


def _read_pcd(path: Path) -> Floats:
    from pypcd4 import PointCloud

    with reading(path):
        check_header(path)
        cloud = PointCloud.from_path(path)
        points = cloud.numpy(("x", "y", "z"))
    if len(points) != cloud.metadata.points:
        raise damaged(path, "it holds fewer points than its header declares")
    return points
