"""Scans and label maps, through SimpleITK. Importing this module does not load it."""

from __future__ import annotations

import errno
import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from navlib import poses
from navlib.arrays import Floats, Indices
from navlib.errors import FileError
from navlib.io.conventions import MAX_MM
from navlib.io.files import atomic_path, damaged, reading, verifying
from navlib.io.voxels import check_voxels, voxel_bytes

if TYPE_CHECKING:
    import SimpleITK as sitk

IMAGE_SUFFIXES = (".nii", ".nii.gz", ".nrrd", ".seg.nrrd", ".nhdr", ".mha", ".mhd")
ONE_FILE = {".nhdr": ".nrrd", ".mhd": ".mha"}  # what navlib writes for a header with its voxels beside it
MAX_VOXELS, MAX_BYTES = 2**30, 4 * 1024**3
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
    """What 3D Slicer's header says of each segment. Bytes that are not UTF-8 become a replacement mark."""
    keys = [key for key in image.GetMetaDataKeys() if re.fullmatch(r"Segment\d+_[ -~]+", key, re.ASCII)]
    return {key: image.GetMetaData(key).encode(errors="surrogateescape").decode(errors="replace") for key in keys}


def name_segments(image: sitk.Image, fields: dict[str, str]) -> None:
    """Give an image the segments of another, whose grid differed."""
    whole = " ".join(f"0 {side - 1}" for side in image.GetSize())
    for key, value in fields.items():
        image.SetMetaData(key, whole if key.endswith("_Extent") else value)


def read_image(path: Path) -> sitk.Image:
    """A whole image of three dimensions, in physical LPS coordinates."""
    with reading(path):
        reader = _reader(path)
        check_voxels(path, reader)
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

    def write(temporary: str) -> None:
        sitk.WriteImage(image, temporary, compress, 1)
        with verifying(Path(temporary)):
            check_voxels(Path(temporary), _header(Path(temporary)))

    _write(path, write)


def write_transform(path: Path, transform: sitk.Transform) -> None:
    _write(path, transform.WriteTransform)


def _write(path: Path, write: Callable[[str], None]) -> None:
    with atomic_path(path) as temporary:
        try:
            write(str(temporary))
        except RuntimeError as error:
            raise OSError(errno.EIO, "ITK could not write the file: the disk may be full") from error


def _header(path: Path) -> sitk.ImageFileReader:
    import SimpleITK as sitk

    path.open("rb").close()  # ITK would report a file without permission as a damaged one
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    return reader


def _reader(path: Path) -> sitk.ImageFileReader:
    reader = _header(path)
    size = reader.GetSize()
    if len(size) < 3 or min(size[:3]) < 2 or max(size[3:], default=1) > 1:
        raise FileError(f"{path}: the image has the size {size}. Give one with three dimensions.")
    if math.prod(size) * reader.GetNumberOfComponents() > MAX_VOXELS or voxel_bytes(reader) > MAX_BYTES:
        raise FileError(f"{path}: the image has more than {MAX_VOXELS:,} voxels, or 4 GiB. Crop it to the organ.")
    to_space = index_to_space(reader)
    if not (np.abs(to_space) < MAX_MM).all() or np.linalg.matrix_rank(to_space[:3, :3]) < 3:
        raise damaged(path, "its origin, spacing and directions are no grid")
    return reader
