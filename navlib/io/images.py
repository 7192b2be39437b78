"""Scans and label maps, through SimpleITK. Importing this module does not load it."""

from __future__ import annotations

import gzip
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from navlib import poses
from navlib.arrays import Floats
from navlib.errors import NavlibError
from navlib.io.files import damaged, reading, suffix_of

if TYPE_CHECKING:
    import SimpleITK as sitk

IMAGE_SUFFIXES = (".nii", ".nii.gz", ".nrrd", ".seg.nrrd", ".nhdr", ".mha", ".mhd")
MAX_VOXELS = 2**30


def voxels_of(image: sitk.Image) -> Any:
    """A view, indexed (z, y, x, layer), that is valid as long as the image lives."""
    import SimpleITK as sitk

    return sitk.GetArrayViewFromImage(image).reshape(*image.GetSize()[::-1], -1)


def index_to_space(image: sitk.Image) -> Floats:
    """The 4x4 matrix from a voxel's (x, y, z) index to its position."""
    return poses.compose(np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing(), np.array(image.GetOrigin()))


def read_image(path: Path) -> sitk.Image:
    """A whole image of three dimensions, in physical LPS coordinates."""
    import SimpleITK as sitk

    with reading(path):
        path.open("rb").close()  # ITK would report a file without permission as a damaged one
        reader = sitk.ImageFileReader()
        reader.SetFileName(str(path))
        reader.ReadImageInformation()
        size = reader.GetSize()
        if len(size) < 3 or min(size[:3]) < 2 or max(size[3:], default=1) > 1:
            raise NavlibError(f"{path}: the image has the size {size}. Give one with three dimensions.")
        count = int(np.prod(size, dtype=float)) * reader.GetNumberOfComponents()
        if count > MAX_VOXELS:
            raise NavlibError(f"{path}: the image has more than {MAX_VOXELS:,} voxels. Crop it to the organ.")
        _check_length(path, reader, count)
        image = reader.Execute()
        return image[:, :, :, 0] if len(size) == 4 else image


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
