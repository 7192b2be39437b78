"""The sizes that headers declare. Other libraries' readers allocate them unseen, and then hang or abort."""

import re
from pathlib import Path

from navlib.errors import FileError
from navlib.io.files import damaged, suffix_of

MAX_ELEMENTS = 20_000_000
HEADER_BYTES = 4096
_BEST_PACKING = 1100  # elements to a byte; zlib reaches 1032
_MAX_COMPONENTS = 10_000


def check_count(path: Path, count: int, packed: bool = False) -> None:
    """Refuse a number of points or cells that the file is too short for, or that is over the limit."""
    if not 0 <= count <= path.stat().st_size * (_BEST_PACKING if packed else 1):
        raise damaged(path, "it holds less than its header declares")
    if count > MAX_ELEMENTS:
        raise FileError(f"{path}: the file has {count:,} points or cells. Decimate it to at most {MAX_ELEMENTS:,}.")


def check_header(path: Path) -> None:
    """Refuse an STL, Gmsh, PCD or VTK file whose header declares too much. Call it within `reading`."""
    suffix = suffix_of(path)
    with path.open("rb") as file:
        text = file.read(-1 if suffix in (".vtp", ".vtu") else HEADER_BYTES)
    if suffix == ".stl" and b"\0" in text[80:]:  # binary, whose length VTK believes rather than its count
        if (held := (path.stat().st_size - 84) // 50) < int.from_bytes(text[80:84], "little"):
            raise damaged(path, "it holds less than its header declares")
        check_count(path, held)
    elif suffix == ".msh" and (nodes := re.search(rb"\$Nodes\s+(\d+)", text)):
        check_count(path, int(nodes[1]))
    elif suffix == ".vtk":
        if re.search(rb"(?im)^DATASET\s+(STRUCTURED_POINTS|RECTILINEAR_GRID)", text):
            raise FileError(f"{path}: this is an image. Export a surface model, or a label map as .nrrd.")
        for declared in re.findall(rb"(?im)^POINTS\s+(\d+)\s+[a-z]", text):
            check_count(path, int(declared))
    elif suffix in (".vtp", ".vtu"):
        for kind, declared in re.findall(rb'NumberOf([A-Za-z]+)="([^"]+)"', text):
            (_check_components if kind == b"Components" else _check_packed)(path, int(declared))
    elif suffix == ".pcd":
        for declared in re.findall(rb"(?im)^POINTS\s+(\d+)", text):
            _check_packed(path, int(declared))
        for declared in re.findall(rb"(?im)^COUNT([ \t\d]+)", text):
            _check_components(path, sum(map(int, declared.split())))


def _check_packed(path: Path, count: int) -> None:
    check_count(path, count, packed=True)


def _check_components(path: Path, count: int) -> None:
    if not 0 < count <= _MAX_COMPONENTS:
        raise damaged(path, f"it declares {count} numbers to a point")
