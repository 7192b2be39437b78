"""The organ file: plain arrays in a zip, with a version and no pickle."""

import zipfile
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from navlib.errors import NavlibError
from navlib.io.files import MAX_FILE_BYTES, FilePath, atomic_path, damaged, reading
from navlib.registration.modes import BENDING_MODES, MODE_COUNT, PATCH_COUNT, Modes
from navlib.registration.samples import REGION_COUNT, SAMPLE_COUNT, Samples
from navlib.simulation.lattice import Lattice
from navlib.simulation.solid import Solid

VERSION = 1
VERSION_KEY = "navlib_organ_version"
Parts = tuple[Solid, Lattice, Samples, Modes]

# Each array's type and shape. A word is a length that must agree wherever it appears.
_LAYOUT: dict[str, tuple[str, tuple[int | str, ...]]] = {
    "solid.origin": ("f8", (3,)),
    "solid.spacing": ("f8", ()),
    "solid.occupancy": ("f4", ("x", "y", "z")),
    "solid.vertices": ("f8", ("vertices", 3)),
    "solid.faces": ("i4", ("faces", 3)),
    "lattice.origin": ("f8", (3,)),
    "lattice.spacing": ("f8", ()),
    "lattice.shape": ("i8", (3,)),
    "lattice.nodes": ("f8", ("nodes", 3)),
    "lattice.cells": ("i4", ("cells", 8)),
    "lattice.fill": ("f8", ("cells", 8)),
    "samples.frames": ("f4", (SAMPLE_COUNT, 3, 3)),
    "samples.nodes": ("i4", (SAMPLE_COUNT, 8)),
    "samples.weights": ("f4", (SAMPLE_COUNT, 8, 3)),
    "samples.nearby": ("i4", (REGION_COUNT, "nearby")),
    "samples.grid_origin": ("f8", (3,)),
    "samples.grid": ("i2", ("i", "j", "k")),
    "modes.shapes": ("f4", (MODE_COUNT, "nodes", 3)),
    "modes.responses": ("f8", (MODE_COUNT, PATCH_COUNT, 3)),
    "modes.bending": ("f8", (MODE_COUNT, BENDING_MODES, BENDING_MODES)),
}
# What each array of indices points into. Compiled kernels follow them unchecked.
_POINTS_INTO = {
    "solid.faces": "solid.vertices",
    "lattice.cells": "lattice.nodes",
    "samples.nodes": "lattice.nodes",
    "samples.nearby": "samples.frames",
    "samples.grid": "samples.frames",
}
_MAX_GRID_POINTS = 5_000_000


def write_organ(path: FilePath, parts: Parts) -> None:
    arrays: dict[str, Any] = {_key(type(part), f.name): getattr(part, f.name) for part in parts for f in fields(part)}
    with atomic_path(path) as temporary, temporary.open("wb") as file:
        np.savez(file, **{VERSION_KEY: VERSION}, **arrays)  # type: ignore[arg-type]


def read_organ(source: FilePath) -> Parts:
    path = Path(str(source)).expanduser()
    if not path.is_file():
        raise NavlibError(f"{path}: no such file. Check the path of the organ.")
    with reading(path):
        if not zipfile.is_zipfile(path):
            raise NavlibError(f"{path}: this is no organ file, or it is cut short. Make one with `navlib prepare`.")
        with np.load(path, allow_pickle=False) as archive:
            if VERSION_KEY not in archive:
                raise NavlibError(f"{path}: this is no organ file. Make one with `navlib prepare`.")
            if sum(entry.file_size for entry in archive.zip.infolist()) > MAX_FILE_BYTES:
                raise damaged(path, "it unpacks to more than 2 GiB")
            if (version := int(archive[VERSION_KEY])) > VERSION:
                raise NavlibError(f"{path}: the organ's format is version {version}, not {VERSION}. Upgrade navlib.")
            arrays = {key: np.asarray(archive[key], order="C") for key in _LAYOUT}
    if fault := _first_fault(arrays):
        raise damaged(path, f"{fault} is inconsistent")
    values: dict[str, Any] = {key: array if array.ndim else float(array) for key, array in arrays.items()}
    values["lattice.shape"] = tuple(arrays["lattice.shape"].tolist())

    def build(part: Any) -> Any:
        return part(*(values[_key(part, field.name)] for field in fields(part)))

    return build(Solid), build(Lattice), build(Samples), build(Modes)


def _key(part: type, field: str) -> str:
    return f"{part.__name__.lower()}.{field}"


def _first_fault(arrays: dict[str, Any]) -> str | None:
    lengths: dict[str, int] = {}
    for key, (dtype, shape) in _LAYOUT.items():
        array = arrays[key]
        sides = zip(shape, array.shape, strict=False)
        expected = tuple(lengths.setdefault(side, n) if isinstance(side, str) else side for side, n in sides)
        if (array.dtype, array.ndim, array.shape) != (dtype, len(shape), expected):
            return key
        if not np.isfinite(array).all() or not (array.any() or "origin" in key) or ("spacing" in key and array < 0):
            return key
    if arrays["lattice.shape"].min() < 2 or arrays["lattice.shape"].prod(dtype=float) > _MAX_GRID_POINTS:
        return "lattice.shape"
    for key, target in _POINTS_INTO.items():
        if arrays[key].min() < 0 or arrays[key].max() >= len(arrays[target]):
            return key
    return None
