"""Check that an image holds the voxels that it declares.

ITK fills in what a short NIfTI file lacks, and returns whatever a damaged NRRD or MetaImage unpacks to.
"""

from __future__ import annotations

import math
import os
import re
import zlib
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

from navlib.errors import FileError
from navlib.io.files import damaged, suffix_of

if TYPE_CHECKING:
    import SimpleITK as sitk

_HEADER_BYTES = 2**22  # 3D Slicer writes about a kilobyte for each segment
_STEP_BYTES = 2**15  # which unpack to at most 33 MiB


class _Place(NamedTuple):
    path: Path
    start: int
    packed: bool


def voxel_bytes(reader: sitk.ImageFileReader) -> int:
    import SimpleITK as sitk

    each = sitk.Image([1, 1, 1], reader.GetPixelID()).GetSizeOfPixelComponent()
    return int(math.prod(reader.GetSize()) * reader.GetNumberOfComponents() * each)


def check_voxels(path: Path, reader: sitk.ImageFileReader) -> None:
    """Refuse an image with too few voxels. Call it within `reading`. Text and slice files are left to ITK."""
    suffix, needed = suffix_of(path), voxel_bytes(reader)
    place: _Place | None = _Place(path, 0, suffix == ".nii.gz")
    if suffix in (".nii", ".nii.gz"):
        count = math.prod(reader.GetSize()) * reader.GetNumberOfComponents()
        needed = int(float(reader.GetMetaData("vox_offset"))) + count * int(reader.GetMetaData("bitpix")) // 8
    else:
        with path.open("rb") as file:
            place = (_in_metaimage if suffix in (".mha", ".mhd") else _in_nrrd)(path, file.read(_HEADER_BYTES))
    if place is None:
        return
    with place.path.open("rb") as file:
        file.seek(place.start)
        held = _unpacked_bytes(file, 2 * needed) if place.packed else place.path.stat().st_size - place.start
    if held < needed:
        raise damaged(place.path, "it holds fewer voxels than its header declares")


def _in_metaimage(path: Path, text: bytes) -> _Place | None:
    header = re.match(rb"(?s).*?ElementDataFile *= *([^\r\n]*)\r?\n?", text)
    if not header or re.match(rb"LIST|.*%", header[1]) or re.search(rb"(?i)BinaryData *= *F|HeaderSize", header[0]):
        return None
    packed = bool(re.search(rb"(?i)CompressedData *= *[T1]", header[0]))
    local = header[1].strip().upper() == b"LOCAL"
    return _Place(path, header.end(), packed) if local else _Place(_beside(path, header[1]), 0, packed)


def _in_nrrd(path: Path, text: bytes) -> _Place | None:
    header = re.split(rb"(?<=\n\n)|(?<=\n\r\n)", text, maxsplit=1)[0]
    encoding, name = (re.search(rb"(?im)^%s: *(.*)" % key, header) for key in (b"encoding", b"data ?file"))
    kind = encoding[1].strip().lower() if encoding else b""
    if kind not in (b"raw", b"gz", b"gzip") or re.search(
        rb"(?im)^(line ?skip: *[1-9]|data ?file: *(LIST|.*%))", header
    ):
        return None
    return _Place(_beside(path, name[1]), 0, kind != b"raw") if name else _Place(path, len(header), kind != b"raw")


def _beside(header: Path, name: bytes) -> Path:
    path = header.parent / os.fsdecode(name.strip())
    if not path.is_file():
        raise FileError(f"{header}: its voxels are in {path.name}, which is missing. Copy both into one folder.")
    return path


def _unpacked_bytes(file: BinaryIO, enough: int) -> int:
    """The length of a zlib stream, or of gzip's members one after another. An unfinished one counts for nothing."""
    total, data = 0, file.read(_STEP_BYTES)
    while True:
        stream = zlib.decompressobj(zlib.MAX_WBITS | 32)
        while not stream.eof:
            if not data or total > enough:
                return total if data else 0
            total += len(stream.decompress(data))
            data = stream.unused_data + file.read(_STEP_BYTES - len(stream.unused_data))
        if not data.startswith(b"\x1f\x8b"):
            return total
