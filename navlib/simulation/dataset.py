"""A folder of simulated cases, as plain arrays. Reading one needs only numpy and SciPy."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from navlib.arrays import Floats, Indices
from navlib.errors import FileError, NavlibError, VersionError
from navlib.io.archives import read_archive, unaltered, write_archive
from navlib.io.files import FilePath, damaged, reading
from navlib.simulation.lattice import Lattice, weighted_rows

VERSION = 1
HEADER = "dataset.npz"
CASES = "cases"
SPLITS = ("train",) * 8 + ("validation", "test")  # in turn, so that a case keeps its split when the set grows
_LATTICE_FIELDS = ("origin", "spacing", "shape", "nodes", "cells", "fill")


@dataclass(frozen=True, eq=False)
class StoredDeformation:
    """One true deformation, in the model's frame."""

    surface: Floats  # the data set's vertices, moved
    targets: Floats  # its targets, moved
    displacements: Floats  # of its lattice's nodes
    size: float  # mean displacement in mm after the best rigid fit
    rigid: Floats  # that fit, 4x4
    kind: str
    front: Floats  # the direction towards the surgeon
    failures: tuple[str, ...]  # why each earlier draw for this case was rejected


class Dataset:
    """A folder of simulated deformations. `dataset[i]` reads case i from disk.

    Args:
        folder: What `simulate` wrote.

    Example:
        >>> dataset = Dataset("simulations")
        >>> true_targets = dataset[0].targets
    """

    def __init__(self, folder: FilePath) -> None:
        self.folder = Path(folder).expanduser()
        if not (self.folder / HEADER).is_file():
            raise FileError(f"{self.folder}: there is no {HEADER} here. Give a folder that `simulate` wrote.")
        header = _read(path := self.folder / HEADER)
        if not np.array_equal(header.get("version", -1), VERSION):
            raise VersionError(
                f"{path}: this is not a navlib data set of version {VERSION}."
                " Upgrade navlib, or simulate again into a new folder."
            )
        with reading(path):
            self._take(unaltered(path, header))

    def _take(self, header: dict[str, Any]) -> None:
        self.settings = str(header["settings"])  # JSON: the seed and the recipe
        self.vertices: Floats = header["vertices"]
        self.faces: Indices = header["faces"]
        self.targets: Floats = header["targets"]
        origin, spacing, shape, nodes, cells, fill = (header[f"lattice_{name}"] for name in _LATTICE_FIELDS)
        self.lattice = Lattice(origin, float(spacing), tuple(shape.tolist()), nodes, cells, fill)
        self._splits = header["split"]
        self._to_surface: sparse.csr_array = weighted_rows(header["vertex_weights"], header["vertex_nodes"], len(nodes))
        self._to_surface.check_format()  # SciPy's products and navlib's kernels follow indices unchecked
        if not (self._to_surface.shape[0] == len(self.vertices) > self.faces.max() and self.faces.min() >= 0):
            raise damaged(self.folder / HEADER, "its surface is inconsistent")

    def __len__(self) -> int:
        return len(self._splits)

    def __getitem__(self, index: int) -> StoredDeformation:
        stored = self._stored(range(len(self))[index])
        return StoredDeformation(
            self.vertices + self._to_surface @ stored["displacements"],
            stored["targets"],
            stored["displacements"],
            float(stored["size"]),
            stored["rigid"],
            str(stored["kind"]),
            stored["front"],
            tuple(stored["failures"].tolist()),
        )

    def split(self, name: str) -> Indices:
        """The numbers of the cases in one split. A case keeps its split when the data set grows.

        Args:
            name: "train", "validation" or "test", which hold 8, 1 and 1 of every 10 cases.

        Example:
            >>> held_out = [dataset[number] for number in dataset.split("test")]
        """
        if name not in SPLITS:
            raise NavlibError(f"There is no split called {name!r}: choose train, validation or test.")
        return np.flatnonzero(self._splits == name)

    def failures(self) -> Counter[str]:
        """How many solves failed, and were drawn again, for each reason."""
        return Counter(reason for index in range(len(self)) for reason in self._stored(index)["failures"].tolist())

    def has(self, index: int) -> bool:
        """Whether a case is on disk and whole."""
        try:
            self._stored(index)
        except NavlibError:
            return False
        return True

    def _stored(self, index: int) -> dict[str, Any]:
        path = case_path(self.folder, index)
        if not path.exists():
            raise FileError(f"{path}: this case is missing. Run `simulate` again with the same settings to finish.")
        stored = unaltered(path, _read(path))
        if np.shape(stored.get("displacements", ())) != self.lattice.nodes.shape:
            raise FileError(f"{path}: this case is of another organ. Run `simulate` again with the same settings.")
        return stored


def case_path(folder: Path, index: int) -> Path:
    return folder / CASES / f"{index:06d}.npz"


def write_header(folder: Path, count: int, lattice: Lattice, **arrays: Any) -> None:
    arrays |= {f"lattice_{name}": getattr(lattice, name) for name in _LATTICE_FIELDS}
    write_archive(folder / HEADER, arrays | {"version": VERSION, "split": np.resize(SPLITS, count)}, compress=True)


def _read(path: Path) -> dict[str, Any]:
    try:
        return read_archive(path)
    except NavlibError as error:
        raise FileError(
            f"{path}: the file is damaged or unreadable. Copy it again, or run `simulate` again."
        ) from error
