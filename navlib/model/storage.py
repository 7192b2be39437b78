"""The organ file: plain arrays in a zip, with a version and no pickle."""

import json
import zipfile
from dataclasses import fields
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from navlib.errors import FileError, VersionError
from navlib.io.archives import read_archive, unaltered, write_archive
from navlib.io.files import FilePath, damaged, reading
from navlib.io.structures import Structure
from navlib.model.expectations import Expectations
from navlib.model.modes import Modes
from navlib.model.samples import Samples
from navlib.simulation.lattice import Lattice
from navlib.simulation.solid import Solid


class Format(NamedTuple):
    kind: str
    version: int
    command: str  # that makes such a file

    @property
    def key(self) -> str:
        return f"navlib_{self.kind}_version"


FORMAT = Format("organ", 3, "navlib prepare")
# What the older versions took for granted. Version 1 had no contents either.
_BEFORE_VERSION_3 = {"samples.grid_spacing": np.array(3.0), "modes.scale": np.array(1.0), "rigid": np.array(False)}
Fields = tuple[Solid, Lattice, Samples, Modes, dict[str, Any], dict[str, Structure], Expectations | None, bool]

# Each array's type and shape. A word is a length that must agree wherever it appears.
Layout = dict[str, tuple[str, tuple[int | str, ...]]]
_LAYOUT: Layout = {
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
    "samples.frames": ("f4", ("samples", 3, 3)),
    "samples.nodes": ("i4", ("samples", 8)),
    "samples.weights": ("f4", ("samples", 8, 3)),
    "samples.nearby": ("i4", ("regions", "nearby")),
    "samples.grid_origin": ("f8", (3,)),
    "samples.grid": ("i2", ("i", "j", "k")),
    "samples.grid_spacing": ("f8", ()),
    "modes.scale": ("f8", ()),
    "modes.shapes": ("f4", ("modes", "nodes", 3)),
    "modes.responses": ("f8", ("modes", "patches", 3)),
    "modes.bending": ("f8", ("modes", "bending", "bending")),
}
_EXPECTATIONS: Layout = {
    "expectations.means": ("f4", ("kinds", "modes")),
    "expectations.covariances": ("f4", ("kinds", "modes", "modes")),
    "expectations.visibility": ("f8", ("regions",)),
    "expectations.facing": ("f8", (3,)),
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
_REGION_LIMITS = 600, 2048  # the search takes its seeds from them, and the matching has 11 bits for their numbers


def write_arrays(path: FilePath, form: Format, arrays: dict[str, Any]) -> None:
    write_archive(path, arrays | {form.key: form.version})


def read_arrays(path: Path, form: Format) -> dict[str, Any]:
    """Every array of a file of this format, as it was written."""
    if not path.is_file():
        raise FileError(f"{path}: no such file. Check the path of the {form.kind}.")
    mend = f"Make one with `{form.command}`."
    with reading(path):
        if not zipfile.is_zipfile(path):
            raise FileError(f"{path}: this is no {form.kind} file, or it is cut short. {mend}")
        if form.key not in (arrays := read_archive(path)):
            raise FileError(f"{path}: this is no {form.kind} file. {mend}")
        _check_version(path, form, arrays)
        return unaltered(path, arrays)


def organ_arrays(
    solid: Solid,
    lattice: Lattice,
    samples: Samples,
    modes: Modes,
    learned: dict[str, Any],
    structures: dict[str, Structure],
    expectations: Expectations | None,
    rigid: bool,
) -> dict[str, Any]:
    parts: list[Any] = [solid, lattice, samples, modes, *([expectations] if expectations else [])]
    arrays = {_key(type(part), field.name): getattr(part, field.name) for part in parts for field in fields(part)}
    # Names are the user's text, so they are kept out of the zip's own names.
    labels = {name: structure.labels for name, structure in structures.items()}
    arrays["contents"] = json.dumps({"learned": list(learned), "structures": labels})
    arrays |= {f"learned.{number}": array for number, array in enumerate(learned.values())}
    for number, structure in enumerate(structures.values()):
        arrays |= {f"structure.{number}.points": structure.points, f"structure.{number}.cells": structure.cells}
    return arrays | {"rigid": rigid, FORMAT.key: FORMAT.version}


def is_organ_file(path: Path) -> bool:
    """Whether a file is named as an organ or says that it is one, damaged or not."""
    if not (path.is_file() and zipfile.is_zipfile(path)) or path.suffix.lower() == ".organ":
        return path.is_file() and path.suffix.lower() == ".organ"
    with reading(path), zipfile.ZipFile(path) as archive:
        return [name for name in archive.namelist() if name.startswith("navlib_")] == [f"{FORMAT.key}.npy"]


def read_organ(source: FilePath) -> Fields:
    path = Path(str(source)).expanduser()
    return organ_fields(path, read_arrays(path, FORMAT))


def organ_fields(path: Path, arrays: dict[str, Any]) -> Fields:
    """What an Organ is made of, checked."""
    with reading(path):
        _check_version(path, FORMAT, arrays)
        arrays = arrays if arrays[FORMAT.key] >= 3 else arrays | _BEFORE_VERSION_3
        layout = _LAYOUT | (_EXPECTATIONS if "expectations.means" in arrays else {})
        rigid = bool(arrays["rigid"])
        if fault := _first_fault(arrays, layout):
            raise damaged(path, f"{fault} is inconsistent")
        contents = {"learned": [], "structures": {}} if arrays[FORMAT.key] == 1 else json.loads(str(arrays["contents"]))
        learned = {name: arrays[f"learned.{number}"] for number, name in enumerate(contents["learned"])}
        structures = {
            name: Structure(arrays[f"structure.{number}.points"], arrays[f"structure.{number}.cells"], tuple(labels))
            for number, (name, labels) in enumerate(contents["structures"].items())
        }
        faults = [name for name, array in learned.items() if array.dtype.kind not in "biufc"]
        if faults := faults + [name for name, structure in structures.items() if not _is_sound(structure)]:
            raise damaged(path, f"{faults[0]!r} is inconsistent")
    values: dict[str, Any] = {key: arrays[key] if arrays[key].ndim else float(arrays[key]) for key in layout}
    values["lattice.shape"] = tuple(arrays["lattice.shape"].tolist())

    def build(part: Any) -> Any:
        return part(*(values[_key(part, field.name)] for field in fields(part)))

    expectations = build(Expectations) if "expectations.means" in values else None
    return build(Solid), build(Lattice), build(Samples), build(Modes), learned, structures, expectations, rigid


def _check_version(path: Path, form: Format, arrays: Any) -> None:
    if (version := int(arrays[form.key])) > form.version:
        raise VersionError(
            f"{path}: the {form.kind}'s format is version {version}, not {form.version}. Upgrade navlib."
        )


def _is_sound(structure: Structure) -> bool:
    points, cells = structure.points, structure.cells
    if (points.dtype.kind, cells.dtype.kind, points.shape[1:]) != ("f", "i", (3,)) or not np.isfinite(points).all():
        return False
    shaped = cells.shape[1:] in ((1,), (2,), (3,)) and len(structure.labels) in (0, len(points))
    return shaped and 0 <= cells.min() <= cells.max() < len(points)


def _key(part: type, field: str) -> str:
    return f"{part.__name__.lower()}.{field}"


def first_malformed(arrays: dict[str, Any], layout: Layout, lengths: dict[str, int]) -> str | None:
    """The first array that is not finite, or lacks its type or shape. `lengths` gains each word's length."""
    for key, (dtype, shape) in layout.items():
        array = arrays[key]
        sides = zip(shape, array.shape, strict=False)
        expected = tuple(lengths.setdefault(side, n) if isinstance(side, str) else side for side, n in sides)
        if (array.dtype, array.ndim, array.shape) != (dtype, len(shape), expected) or not np.isfinite(array).all():
            return key
    return None


def _first_fault(arrays: dict[str, Any], layout: Layout) -> str | None:
    if fault := first_malformed(arrays, layout, sizes := dict[str, int]()):
        return fault
    for key in _LAYOUT:
        if not (arrays[key].any() or "origin" in key) or (key.endswith(("spacing", "scale")) and arrays[key] < 0):
            return key
    if not max(_REGION_LIMITS[0], sizes["patches"]) <= sizes["regions"] <= min(_REGION_LIMITS[1], sizes["samples"]):
        return "samples.nearby"
    if sizes["bending"] > sizes["modes"]:
        return "modes.bending"
    if arrays["lattice.shape"].min() < 2 or arrays["lattice.shape"].prod(dtype=float) > _MAX_GRID_POINTS:
        return "lattice.shape"
    # The search follows positions into its grid, also unchecked.
    for key, points in (("lattice.nodes", arrays["lattice.nodes"]), ("samples.frames", arrays["samples.frames"][:, 0])):
        places = (points - arrays["lattice.origin"]) / arrays["lattice.spacing"]
        if not ((places > -1) & (places < arrays["lattice.shape"])).all():
            return key
    for key, target in _POINTS_INTO.items():
        if arrays[key].min() < 0 or arrays[key].max() >= len(arrays[target]):
            return key
    return None
