"""navlib's own files: zips of plain NumPy arrays, which are never unpickled."""

import zlib
from pathlib import Path
from typing import Any

import numpy as np

from navlib.io.files import FilePath, atomic_path, damaged, reading

CHECKSUM = "checksum"
MAX_PACKED_BYTES = 256 * 1024**2  # what a file may unpack to, unless it is that long itself


def write_archive(path: FilePath, arrays: dict[str, Any], *, compress: bool = False) -> None:
    save = np.savez_compressed if compress else np.savez
    with atomic_path(path) as temporary, temporary.open("wb") as file:
        save(file, allow_pickle=False, **arrays, **{CHECKSUM: _checksum(arrays)})


def read_archive(path: Path) -> dict[str, Any]:
    """Every array, with the checksum if there is one."""
    with reading(path), path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
        if sum(entry.file_size for entry in archive.zip.infolist()) > max(MAX_PACKED_BYTES, path.stat().st_size):
            raise damaged(path, "it unpacks to more than 256 MiB")
        return {key: np.asarray(archive[key], order="C") for key in archive}


def unaltered(path: Path, arrays: dict[str, Any]) -> dict[str, Any]:
    """The arrays without their checksum, which the first release did not write.

    The zip's own checksums show a damaged copy, but not that a script has changed one array and left the others.
    """
    rest = {key: array for key, array in arrays.items() if key != CHECKSUM}
    if CHECKSUM in arrays and not np.array_equal(arrays[CHECKSUM], _checksum(rest)):
        raise damaged(path, "its arrays were changed after navlib wrote them")
    return rest


def _checksum(arrays: dict[str, Any]) -> int:
    value = 0
    for key in sorted(arrays):
        array = np.asarray(arrays[key], order="C")
        value = zlib.crc32(array.data, zlib.crc32(f"{key} {array.dtype.str} {array.shape}".encode(), value))
    return value
