"""The surface of one structure in a label map."""

from __future__ import annotations

import gzip
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from navlib.arrays import Floats, Indices, Mask
from navlib.errors import NavlibError
from navlib.io.files import damaged, reading, suffix_of

if TYPE_CHECKING:
    import pyvista as pv
    import SimpleITK as sitk

LABEL_MAP_SUFFIXES = (".nii", ".nii.gz", ".nrrd", ".seg.nrrd", ".nhdr", ".mha", ".mhd")
MAX_VOXELS = 2**30
MAX_LABELS = 500  # more than any atlas of the abdomen; a scan has thousands of grey values
_CONTOURED_VOXELS = 3_000_000  # a liver then has voxels of about 1.3 mm, finer than navlib models it


class Segment(NamedTuple):
    """One structure of a label map. Only 3D Slicer's files have names and layers."""

    value: int
    name: str = ""
    layer: int = 0

    def __str__(self) -> str:
        return f"'{self.name}'" if self.name else str(self.value)


def read_label_surface(path: Path, label: int | str | None) -> pv.PolyData:
    """The closed surface, in the image's physical LPS coordinates, of the label with this value or name."""
    import SimpleITK as sitk

    image = _read_image(path)
    voxels = sitk.GetArrayViewFromImage(image).reshape(*image.GetSize()[::-1], -1)
    segment = _choose(path, _named_segments(image) or _numbered_segments(path, voxels), label)
    mask = (voxels[..., segment.layer] == segment.value).T
    if not mask.any():
        raise NavlibError(f"{path}: the segment {segment} is empty. Segment it, or choose another label.")
    surface = _contour(mask, np.array(image.GetSpacing()))
    surface.points = surface.points @ np.reshape(image.GetDirection(), (3, 3)).T + image.GetOrigin()
    return surface


def _read_image(path: Path) -> sitk.Image:
    import SimpleITK as sitk

    with reading(path):
        path.open("rb").close()  # ITK would report a file without permission as a damaged one
        reader = sitk.ImageFileReader()
        reader.SetFileName(str(path))
        reader.ReadImageInformation()
        size = reader.GetSize()
        if len(size) < 3 or min(size[:3]) < 2 or max(size[3:], default=1) > 1:
            raise NavlibError(f"{path}: the image has the size {size}. Give a label map with three dimensions.")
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


def _named_segments(image: sitk.Image) -> list[Segment]:
    fields = {key: image.GetMetaData(key) for key in image.GetMetaDataKeys()}
    numbers = sorted(int(match[1]) for key in fields if (match := re.fullmatch(r"Segment(\d+)_Name", key)))
    return [
        # Before Slicer 4.11, each segment had a layer of its own.
        Segment(
            int(fields.get(f"Segment{n}_LabelValue", 1)),
            fields[f"Segment{n}_Name"],
            int(fields.get(f"Segment{n}_Layer", n)),
        )
        for n in numbers
    ]


def _numbered_segments(path: Path, voxels: Indices) -> list[Segment]:
    values = np.unique(np.concatenate([np.unique(plane[plane != 0]) for plane in voxels]))
    if voxels.shape[-1] > 1 or len(values) > MAX_LABELS or np.any(values != np.round(values)):
        raise NavlibError(f"{path}: this is a scan or a probability map, not a label map. Give the segmentation.")
    return [Segment(int(value)) for value in values]


def _choose(path: Path, segments: list[Segment], label: int | str | None) -> Segment:
    if not segments:
        raise NavlibError(f"{path}: the label map is empty. Segment the organ first.")
    wanted = str(label).strip().casefold()
    named = [segment for segment in segments if segment.name and segment.name.casefold() == wanted]
    matches = segments if label is None else named or [segment for segment in segments if str(segment.value) == wanted]
    if len(matches) == 1:
        return matches[0]
    if label is None:
        cause = "the label map holds several structures"
    else:
        cause = f"several segments have the label {label!r}" if matches else f"there is no label {label!r}"
    present = ", ".join(map(str, segments))
    raise NavlibError(f"{path}: {cause}. Choose one with the label option (--label). Present: {present}.")


def _contour(mask: Mask, spacing: Floats) -> pv.PolyData:
    """Contour a mask indexed (x, y, z), whose first voxel lies at the origin."""
    import pyvista as pv

    occupied = [np.flatnonzero(mask.any(axis=others)) for others in ((1, 2), (0, 2), (0, 1))]
    # One empty voxel on each side, where the scan has one, tells an end of the organ from a cut.
    start, stop = np.array([(max(along[0] - 1, 0), along[-1] + 2) for along in occupied]).T
    coarsest_needed = (np.prod((stop - start) * spacing) / _CONTOURED_VOXELS) ** (1 / 3)
    steps = np.maximum(np.round(coarsest_needed / spacing), 1).astype(int)
    mask = mask[tuple(slice(a, b + step - 1, step) for a, b, step in zip(start, stop, steps, strict=True))]
    pitch = spacing * steps

    across = int(np.argmax(pitch))
    field = np.moveaxis(_slice_distances(np.moveaxis(mask, across, 0), np.delete(pitch, across)), 0, across)
    grid = pv.ImageData(dimensions=field.shape, spacing=pitch, origin=start * spacing - pitch)
    grid["distance"] = field.ravel(order="F")
    surface = grid.contour([0.0], method="flying_edges", compute_scalars=False)
    return surface.smooth_taubin(n_iter=20, pass_band=0.05, normalize_coordinates=True)


def _slice_distances(mask: Mask, pitch: Floats) -> Floats:
    """Each slice's signed distance to its own outline, positive inside, with one voxel added all round.

    Between thick slices the zero level of this field blends one outline into the next, where a mask would step.
    """
    from scipy.ndimage import distance_transform_edt

    mask = np.pad(mask, ((0, 0), (1, 1), (1, 1)))
    filled = mask.any(axis=(1, 2))
    field = np.full(mask.shape, -pitch.mean(), dtype=np.float32)
    for k in np.flatnonzero(filled):
        distance = distance_transform_edt(mask[k], pitch) + distance_transform_edt(~mask[k], pitch)
        field[k] = (distance - pitch.min() / 2) * np.where(mask[k], 1, -1)
    # Beyond its last slice the organ ends in a dome, half a slice high.
    for k in np.flatnonzero(~filled):
        field[k] = -max(field[max(k - 1, 0) : k + 2].max(), pitch.mean())
    # Where the scan cuts the organ, it ends flat.
    return np.concatenate([-np.abs(field[:1]), field, -np.abs(field[-1:])])
