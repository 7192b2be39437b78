"""The surfaces of an organ and of its tumours and vessels in a label map."""

from __future__ import annotations

import gzip
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from navlib.arrays import Floats, Indices, Mask
from navlib.errors import FileError
from navlib.io.conventions import MM_PER_UNIT
from navlib.io.files import reading, suffix_of
from navlib.io.images import MAX_LABELS, read_image, segment_fields, voxels_of
from navlib.io.segments import ATTACHED, Box, absorb, contact, needed_contact

if TYPE_CHECKING:
    import pyvista as pv
    import SimpleITK as sitk

Label = int | str
_VOXEL_MM = (0.02, 50.0)
_CONTOURED_VOXELS = 3_000_000  # a liver then has voxels of about 1.3 mm, finer than navlib models it


class Segment(NamedTuple):
    """One structure of a label map. 3D Slicer's files have names and layers, and TotalSegmentator's have names."""

    value: int
    name: str = ""
    layer: int = 0

    def __str__(self) -> str:
        return f"'{self.name}'" if self.name else str(self.value)


class LabelMap:
    """The segments of one file. Surfaces are closed, and in the image's physical LPS coordinates."""

    def __init__(self, path: Path, units: str = "mm") -> None:
        self.path, self._image = path, read_image(path)
        self._voxels, self._spacing = voxels_of(self._image).T, np.array(self._image.GetSpacing())
        self._spacing_mm = self._spacing * MM_PER_UNIT[units]
        if not _VOXEL_MM[0] <= self._spacing_mm.min() <= self._spacing_mm.max() <= _VOXEL_MM[1]:
            sides = " x ".join(f"{side:.3g}" for side in self._spacing_mm)
            raise FileError(
                f"{path}: read in {units}, a voxel measures {sides} mm, which no scan of an organ has."
                " Give its `units`: mm, cm or m."
            )
        with reading(path):
            self.segments = _named_segments(self._image) or _numbered_segments(path, voxels_of(self._image))
            self._boxes = _bounding_boxes(voxels_of(self._image), self.segments)
        if not self.segments:
            raise FileError(f"{path}: the label map is empty. Segment the organ first.")

    def choose(self, label: Label | None, parameter: str = "label") -> Segment:
        """The segment with this name or value. Without one, the only segment, or the one called liver."""
        wanted = "liver" if label is None else str(label).strip().casefold()
        matches = [segment for segment in self.segments if segment.name and segment.name.casefold() == wanted]
        matches = matches or [segment for segment in self.segments if str(segment.value) == wanted]
        if label is None and len(self.segments) == 1:
            matches = self.segments
        if len(matches) == 1 and matches[0] in self._boxes:
            return matches[0]
        if len(matches) == 1:
            raise FileError(f"{self.path}: the segment {matches[0]} is empty. Segment it, or choose another label.")
        if label is None:
            cause = "the label map holds several structures"
        else:
            cause = f"several segments have the label {label!r}" if matches else f"there is no label {label!r}"
        present = ", ".join(map(str, self.segments))
        raise FileError(f"{self.path}: {cause}. Choose one with `{parameter}`. Present: {present}.")

    def names(self) -> dict[Segment, str]:
        """A name of its own for each segment that is not empty."""
        names, uses = {}, Counter[str]()
        for segment in self._boxes:
            name = segment.name or f"label {segment.value}"
            uses[name] += 1
            names[segment] = name if uses[name] == 1 else f"{name} ({uses[name]})"
        return names

    def organ(self, label: Label | Sequence[Label] | None) -> tuple[pv.PolyData, list[Segment]]:
        """The organ that one label or several make up, with the tissue of its parts, and which segments those are."""
        labels = label if isinstance(label, list | tuple) else [label]
        main, *parts = dict.fromkeys(self.choose(each) for each in labels or [None])  # type: ignore[arg-type]
        solid = np.zeros(self._voxels.shape[1:], bool, order="F")
        for segment in (main, *parts):
            solid[self._boxes[segment]] |= self._mask(segment)
        # In rounds, since a tumour's core touches only the tumour.
        while found := self._enclosed(solid, [main, *parts]):
            for segment in found:
                absorb(solid, self._mask(segment), self._boxes[segment], self._spacing_mm)
            parts += found
        # What is left may be a neighbour or a bulging tumour. It adds no tissue, but it is not lost.
        return self._surface(solid, np.zeros(3)), parts + self._enclosed(solid, [main, *parts], ATTACHED)

    def surface(self, segment: Segment) -> pv.PolyData:
        return self._surface(self._mask(segment), np.array([along.start for along in self._boxes[segment]]))

    def _enclosed(self, solid: Mask, known: list[Segment], enough: float = 1.0) -> list[Segment]:
        found = []
        for segment, box in self._boxes.items():
            # A map of two nameless labels is an organ and its tumours, as in LiTS.
            name = segment.name or ("tumour" if len(self.segments) == 2 else "")
            needed = needed_contact(name, known[0].name)
            may_be = segment not in known and needed <= 1 and solid[box].any()
            if may_be and contact(self._mask(segment), solid[box], self._spacing_mm) >= min(needed, enough):
                found.append(segment)
        return found

    def _mask(self, segment: Segment) -> Mask:
        return self._voxels[segment.layer][self._boxes[segment]] == segment.value

    def _surface(self, mask: Mask, start: Indices | Floats) -> pv.PolyData:
        surface = _contour(mask, self._spacing)
        turn = np.reshape(self._image.GetDirection(), (3, 3))
        surface.points = (np.asarray(surface.points) + start * self._spacing) @ turn.T + self._image.GetOrigin()
        return surface


def _named_segments(image: sitk.Image) -> list[Segment]:
    fields = segment_fields(image)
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
        raise FileError(f"{path}: this is a scan or a probability map, not a label map. Give the segmentation.")
    names = _nifti_names(path) if suffix_of(path) in (".nii", ".nii.gz") else {}
    return [Segment(int(value), names.get(int(value), "")) for value in values]


def _nifti_names(path: Path) -> dict[int, str]:
    """TotalSegmentator writes a table of names between the header and the voxels."""
    with gzip.open(path) if suffix_of(path) == ".nii.gz" else path.open("rb") as file:
        entries = re.findall(rb'<Label Key="(\d+)"[^>]*><!\[CDATA\[(.*?)]]>', file.read(2**18))
    return {int(value): name.decode(errors="replace") for value, name in entries}


def _bounding_boxes(voxels: Indices, segments: list[Segment]) -> dict[Segment, Box]:
    """The (x, y, z) range of each segment that is not empty, with four voxels to spare where the scan has them."""
    from scipy import ndimage

    boxes = {}
    for layer in {segment.layer for segment in segments}:
        values = np.unique([segment.value for segment in segments if segment.layer == layer])
        ranks = np.zeros(voxels.shape[:3], np.uint16)
        for plane, ranked in zip(voxels[..., layer], ranks, strict=True):
            found = plane[filled := plane != 0]
            ranked[filled] = (np.searchsorted(values, found) + 1) * np.isin(found, values)
        for value, box in zip(values, ndimage.find_objects(ranks, len(values)), strict=True):
            if box:
                boxes[layer, value] = tuple(slice(max(along.start - 4, 0), along.stop + 4) for along in box[::-1])
    return {segment: boxes[key] for segment in segments if (key := (segment.layer, segment.value)) in boxes}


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
