"""Scans and label maps, through SimpleITK. Importing this module does not load it."""

from __future__ import annotations

import errno
import gzip
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from navlib import poses
from navlib.arrays import Floats, Indices
from navlib.errors import NavlibError
from navlib.io.files import atomic_path, damaged, reading, suffix_of

if TYPE_CHECKING:
    import SimpleITK as sitk

IMAGE_SUFFIXES = (".nii", ".nii.gz", ".nrrd", ".seg.nrrd", ".nhdr", ".mha", ".mhd")
ONE_FILE = {".nhdr": ".nrrd", ".mhd": ".mha"}  # what navlib writes for a header with its voxels beside it
MAX_VOXELS = 2**30
MAX_LABELS = 500  # more than any atlas of the abdomen; a scan has thousands of grey values


def voxels_of(image: sitk.Image) -> Any:
    """A view, indexed (z, y, x, layer), that is valid as long as the image lives."""
    import SimpleITK as sitk

    return sitk.GetArrayViewFromImage(image).reshape(*image.GetSize()[::-1], -1)


def index_to_space(image: sitk.Image | sitk.ImageFileReader) -> Floats:
    """The 4x4 matrix from a voxel's (x, y, z) index to its position."""
    direction = np.reshape(image.GetDirection(), (image.GetDimension(), -1))[:3, :3]
    return poses.compose(direction * image.GetSpacing()[:3], np.array(image.GetOrigin()[:3]))


def image_of(voxels: Any, to_space: Floats) -> sitk.Image:
    """A copy of voxels indexed (z, y, x, layer), on the grid that this matrix gives."""
    import SimpleITK as sitk

    layered = voxels.shape[3] > 1
    image = sitk.GetImageFromArray(voxels if layered else voxels[..., 0], isVector=layered)
    spacing = np.linalg.norm(to_space[:3, :3], axis=0)
    image.SetSpacing(spacing)
    image.SetDirection((to_space[:3, :3] / spacing).ravel())
    image.SetOrigin(to_space[:3, 3])
    return image


def is_label_map(image: sitk.Image) -> bool:
    """Whether a sample of its voxels holds a few whole numbers, which must not be blended."""
    values = np.unique(voxels_of(image).reshape(-1)[:: image.GetNumberOfPixels() // 1_000_000 | 1])
    return len(values) <= MAX_LABELS and bool(np.all(values == np.round(values)) and values[0] >= 0)


def segment_fields(image: sitk.Image) -> dict[str, str]:
    """What 3D Slicer's header says of each segment."""
    return {key: image.GetMetaData(key) for key in image.GetMetaDataKeys() if re.match(r"Segment\d+_", key)}


def name_segments(image: sitk.Image, fields: dict[str, str]) -> None:
    """Give an image the segments of another, whose grid differed."""
    whole = " ".join(f"0 {side - 1}" for side in image.GetSize())
    for key, value in fields.items():
        image.SetMetaData(key, whole if key.endswith("_Extent") else value)


def read_image(path: Path) -> sitk.Image:
    """A whole image of three dimensions, in physical LPS coordinates."""
    with reading(path):
        reader = _reader(path)
        _check_length(path, reader, _count(reader))
        image = reader.Execute()
        return image[:, :, :, 0] if image.GetDimension() == 4 else image


def read_grid(path: Path) -> tuple[Floats, Indices]:
    """An image's `index_to_space` and size, without its voxels."""
    with reading(path):
        reader = _reader(path)
        return index_to_space(reader), np.array(reader.GetSize()[:3])


def write_image(path: Path, image: sitk.Image, note: str, *, compress: bool) -> None:
    import SimpleITK as sitk

    image.SetMetaData("ITK_FileNotes", note)  # NIfTI keeps no other field
    _write(path, lambda temporary: sitk.WriteImage(image, temporary, compress, 1))


def write_transform(path: Path, transform: sitk.Transform) -> None:
    _write(path, transform.WriteTransform)


def _write(path: Path, write: Callable[[str], None]) -> None:
    with atomic_path(path) as temporary:
        try:
            write(str(temporary))
        except RuntimeError as error:
            raise OSError(errno.EIO, "ITK could not write the file") from error


def _reader(path: Path) -> sitk.ImageFileReader:
    import SimpleITK as sitk

    path.open("rb").close()  # ITK would report a file without permission as a damaged one
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    size = reader.GetSize()
    if len(size) < 3 or min(size[:3]) < 2 or max(size[3:], default=1) > 1:
        raise NavlibError(f"{path}: the image has the size {size}. Give one with three dimensions.")
    if _count(reader) > MAX_VOXELS:
        raise NavlibError(f"{path}: the image has more than {MAX_VOXELS:,} voxels. Crop it to the organ.")
    return reader


def _count(reader: sitk.ImageFileReader) -> int:
    return int(np.prod(reader.GetSize(), dtype=float)) * reader.GetNumberOfComponents()


def _check_length(path: Path, reader: sitk.ImageFileReader, count: int) -> None:
    """ITK fills in what a short NIfTI file lacks, and complains of a short MetaImage on the terminal."""
    suffix = suffix_of(path)
    if suffix in (".nii", ".nii.gz"):
        end = int(float(reader.GetMetaData("vox_offset"))) + count * int(reader.GetMetaData("bitpix")) // 8
    elif suffix in (".mha", ".mhd"):
        path, end = _metaimage_extent(path, reader, count)
    else:
        return
    with gzip.open(path) if suffix == ".nii.gz" else path.open("rb") as file:
        file.seek(max(end - 1, 0))
        if not file.read(2):
            raise damaged(path, "it holds fewer voxels than its header declares")


def _metaimage_extent(path: Path, reader: sitk.ImageFileReader, count: int) -> tuple[Path, int]:
    """The file that holds the voxels, and the least length that it must have."""
    import SimpleITK as sitk

    with path.open("rb") as file:
        header = re.match(rb"(?s).*?ElementDataFile *= *([^\r\n]*)", file.read(2**16))
    if not header or re.match(rb"LIST|.*%", header[1]):  # a file for each slice
        return path, 0
    packed = re.search(rb"CompressedDataSize = (\d+)", header[0])
    plain = count * sitk.Image([1, 1, 1], reader.GetPixelID()).GetSizeOfPixelComponent()
    length = int(packed[1]) if packed else 0 if b"CompressedData = True" in header[0] else plain
    name = os.fsdecode(header[1].strip())
    if name.upper() == "LOCAL":
        return path, header.end() + length
    voxels = path.parent / name
    if not voxels.is_file():
        raise NavlibError(f"{path}: its voxels are in {name}, which is missing. Copy both files into one folder.")
    return voxels, length
