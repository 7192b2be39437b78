"""Depth images, and the files of their cameras' intrinsics."""

import json
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from navlib.arrays import Floats
from navlib.camera import Camera
from navlib.errors import FileError, NavlibError
from navlib.io.conventions import Convention
from navlib.io.files import FilePath, input_file, read_npy, reading, suffix_of
from navlib.io.poses import NUMBER_SUFFIXES, checked_rigid, read_numbers

DEPTH_SUFFIXES = (".png", ".tif", ".tiff", ".npy")
MAX_PIXELS = 20_000_000
_CAMERA_MM = (5.0, 20_000.0)  # from the origin, unless exactly on it: any other distance is in other units


@dataclass(frozen=True, eq=False)
class DepthImage:
    """One undistorted frame of a depth camera, whose own frame has x to the right, y down and z ahead.

    Args:
        depth: (height, width) distances along z. Zero, NaN, infinity and the largest integer mean unknown.
        intrinsics: A 3x3 camera matrix K or `(fx, fy, cx, cy)`, in pixels of this image.
        mask: (height, width), non-zero on the organ.
        pose: 4x4, camera to patient, in millimetres. Without it, the patient's frame is the camera's.
        units: Of `depth` alone: `"mm"`, `"cm"`, `"m"`, or the millimetres in one count.

    Example:
        >>> image = navlib.io.DepthImage(np.full((48, 64), 0.25), (60, 60, 32, 24), units="m")
        >>> image.points()[0].round(1).tolist()
        [-133.3, -100.0, 250.0]
    """

    depth: ArrayLike
    intrinsics: ArrayLike
    mask: ArrayLike | None = None
    pose: ArrayLike | None = None
    units: str | float | None = None

    def __post_init__(self) -> None:
        self._checked()

    @classmethod
    def read(
        cls,
        depth: FilePath,
        intrinsics: FilePath,
        mask: FilePath | None = None,
        pose: ArrayLike | None = None,
        units: str | float | None = None,
    ) -> "DepthImage":
        """Read a depth image from [files](files.md#depth-images).

        Args:
            depth: A 16-bit PNG, a TIFF or an NPY file.
            intrinsics: A text, NPY or JSON file with the camera's intrinsics.
            mask: A picture that is black off the organ.
            pose: 4x4, camera to patient, in millimetres.
            units: Of the depths.

        Example:
            >>> image = navlib.io.DepthImage.read("depth.png", "intrinsics.txt", "mask.png")
        """
        pixels = _read_pixels(input_file(depth, "depth image", DEPTH_SUFFIXES))
        camera = read_intrinsics(intrinsics, pixels.shape)
        chosen = None if mask is None else _read_mask(input_file(mask, "mask", DEPTH_SUFFIXES))
        try:
            return cls(pixels, camera, chosen, pose, units)
        except NavlibError as error:
            raise FileError(f"{depth}: {error}") from error

    def points(self) -> Floats:
        """The (n, 3) point cloud in millimetres: a point for each pixel that has a depth and is not masked out."""
        depth, camera, mask, millimetres = self._checked()
        # Cameras mark a missing depth with zero, NaN, or the largest value that they can store.
        known = (depth > 0) & (depth < (np.inf if depth.dtype.kind == "f" else np.iinfo(depth.dtype).max))
        chosen = np.flatnonzero(known if mask is None else known & mask)
        return camera.back_project(chosen, depth.take(chosen) * np.float64(millimetres))

    @property
    def camera(self) -> Camera:
        """The camera that took it, at its pose."""
        return self._checked()[1]

    def _checked(self) -> tuple[Any, Camera, Any, float]:
        depth = _plane(self.depth, "depth image")
        if depth.dtype.itemsize == 1:
            raise NavlibError("The depth image has 8 bits, so it is a picture of depths. Give 16 bits or floats.")
        mask = None if self.mask is None else _plane(self.mask, "mask")
        if mask is not None and mask.shape != depth.shape:
            raise NavlibError(f"The mask has the shape {mask.shape}, and the depths {depth.shape}. Give both one size.")
        if mask is not None and mask.dtype.kind == "f" and not np.isin(mask, (0, 1)).all():
            raise NavlibError("The mask holds probabilities. Give 0 off the organ and 1 on it, such as mask > 0.5.")
        millimetres = _millimetres(self.units)
        if millimetres == 1000 and depth.dtype.kind != "f":
            raise NavlibError("Whole numbers of depth are not metres. Give the depth image's `units='mm'`.")
        pose = np.eye(4) if self.pose is None else checked_camera_pose(self.pose)
        camera = Camera(pose, _matrix(self.intrinsics, depth.shape), depth.shape[1], depth.shape[0])
        return depth, camera, None if mask is None else mask != 0, millimetres


def checked_camera_pose(values: ArrayLike) -> Floats:
    pose = checked_rigid(values, "The camera's pose")
    distance = float(np.linalg.norm(pose[:3, 3]))
    if 1e-6 < distance < _CAMERA_MM[0] or distance > _CAMERA_MM[1]:
        cause = "seems to be in metres" if distance < _CAMERA_MM[0] else "seems to be in other units"
        raise NavlibError(
            f"The camera's pose {cause}: it stands {distance:.3g} mm from the origin. Give poses in millimetres. "
            "If it is right, move the origin."
        )
    return pose


def _millimetres(units: Any) -> float:
    if not isinstance(units, Real):
        return float(Convention.of(units, None).factors[2])
    if not 0 < float(units) < np.inf:
        raise NavlibError(f"A count of depth cannot be {units} mm. Give mm, cm, m, or a positive number.")
    return float(units)


def _plane(values: ArrayLike, name: str) -> Any:
    try:
        pixels = np.asarray(values)
    except ValueError:
        raise NavlibError(f"The rows of the {name} differ in length. Give a (height, width) array.") from None
    if pixels.ndim == 3 and 1 in (pixels.shape[0], pixels.shape[2]):
        pixels = pixels.squeeze(0 if pixels.shape[0] == 1 else 2)
    if pixels.ndim != 2 or pixels.dtype.kind not in "fiub" or min(pixels.shape) <= 3:
        raise NavlibError(f"The {name} has the shape {pixels.shape}. Give (height, width) numbers, one a pixel.")
    if pixels.size > MAX_PIXELS:
        raise NavlibError(f"The {name} has {pixels.size:,} pixels. Give at most {MAX_PIXELS:,}.")
    return pixels


def _matrix(intrinsics: ArrayLike, shape: tuple[int, ...]) -> Floats:
    try:
        numbers = np.array(intrinsics, dtype=float).ravel()
        if len(numbers) == 4:
            numbers = np.array([numbers[0], 0, numbers[2], 0, numbers[1], numbers[3], 0, 0, 1])
        camera = numbers.reshape(3, 3)
    except (TypeError, ValueError):
        raise NavlibError("The intrinsics are neither a 3x3 matrix nor fx, fy, cx, cy. Give one of those.") from None
    if not np.isfinite(camera).all() or camera[1, 0] or camera[2].tolist() != [0, 0, 1]:
        raise NavlibError("The intrinsics are no camera matrix. Its last row must be 0 0 1: transpose it if need be.")
    (fx, _, cx), (_, fy, cy) = camera[:2]
    if min(fx, fy) < max(shape) / 20 or not (0 < cx < shape[1] - 1 and 0 < cy < shape[0] - 1):
        raise NavlibError(
            f"The intrinsics (fx {fx:g}, fy {fy:g}, cx {cx:g}, cy {cy:g}) do not suit an image {shape[1]} wide and"
            f" {shape[0]} high. Give them in pixels for this resolution, and mask the image rather than crop it."
        )
    return camera


def _read_pixels(path: Path) -> Any:
    from PIL import Image

    if suffix_of(path) == ".npy":
        return read_npy(path)
    with reading(path), Image.open(path) as image:
        if image.width * image.height > MAX_PIXELS:
            raise FileError(f"{path}: the image has more than {MAX_PIXELS:,} pixels. Give a smaller one.")
        return np.asarray(image)


def _read_mask(path: Path) -> Any:
    pixels = _read_pixels(path)
    if pixels.ndim != 3 or pixels.shape[2] not in (2, 3, 4):
        return pixels
    if pixels.shape[2] == 3:
        return pixels.any(axis=2)
    return pixels[..., :-1].any(axis=2) & (pixels[..., -1] > 0)  # the last channel is opacity


def read_intrinsics(source: FilePath, shape: tuple[int, ...] | None = None) -> Floats:
    """Plain numbers, Open3D's JSON, or JSON with fx, fy and either cx, cy or RealSense's ppx, ppy."""
    path = input_file(source, "intrinsics", (".json", *NUMBER_SUFFIXES))
    if suffix_of(path) != ".json":
        return read_numbers(path, "intrinsics. Write fx, fy, cx and cy, or three rows of three numbers")
    with reading(path):
        record = json.loads(path.read_text(encoding="utf-8-sig"))
    try:
        size = (int(record.get("height", 0)), int(record.get("width", 0)))
        if "intrinsic_matrix" in record:
            camera = np.array(record["intrinsic_matrix"], dtype=float).reshape(3, 3, order="F")
        else:
            keys = ("fx", "fy", "cx", "cy") if "cx" in record else ("fx", "fy", "ppx", "ppy")
            camera = np.array([record[key] for key in keys], dtype=float)
    except (AttributeError, IndexError, KeyError, TypeError, ValueError):
        raise FileError(f"{path}: these are no intrinsics of a depth image. Give fx, fy, cx and cy.") from None
    if shape and len(shape) == 2 and all(size) and size != shape:
        raise FileError(
            f"{path}: these intrinsics are for {size[1]} x {size[0]} pixels, and the depth image has"
            f" {shape[1]} x {shape[0]}. Give those of this resolution."
        )
    return camera
