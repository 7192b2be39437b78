"""A result as ITK and 3D Slicer apply it: in LPS, and from the patient back to the model."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from navlib import poses
from navlib.arrays import Floats, Indices
from navlib.errors import NavlibError, UntrustedError
from navlib.io import Convention, images
from navlib.io.files import FilePath, atomic_path, input_file, suffix_of
from navlib.model.organ import Organ
from navlib.simulation.sampling import sample_inside, sample_surface
from navlib.transform.inversion import InverseField, Inverter
from navlib.transform.warp import Warp

if TYPE_CHECKING:
    import SimpleITK as sitk

MARK = "UNTRUSTED_"  # starts the name of every file made from an untrusted result
_DISPLACEMENT_INTENT = "1006"  # tells 3D Slicer that the vectors are a transform


@dataclass(frozen=True, eq=False)
class Exporter:
    organ: Organ
    warp: Warp
    reason: str  # why the result is untrusted
    method: str

    def write_rigid(self, destination: FilePath) -> None:
        path, back = self._output(destination, (".tfm", ".txt")), np.linalg.inv(self.warp.pose)
        lines = [
            "#Insight Transform File V1.0",
            f"#{self._verdict()}",
            "#Transform 0",
            "Transform: AffineTransform_double_3_3",
            f"Parameters: {' '.join(f'{value:.17g}' for value in (*back[:3, :3].ravel(), *back[:3, 3]))}",
            "FixedParameters: 0 0 0",
        ]
        with atomic_path(path) as temporary:
            temporary.write_text("\n".join(lines) + "\n", encoding="utf-8")

    def write_field(self, destination: FilePath) -> None:
        path, organ = self._output(destination, (".nrrd", ".h5")), self.organ
        solid, lattice = organ.solid, organ.lattice
        inner = sample_inside(solid, 150_000, 0)
        points = [solid.vertices, sample_surface(solid.vertices, solid.faces, 250_000, 0)[0], inner]
        # The warp's creases are sharpest along the lattice's edges.
        corners = lattice.origin + lattice.spacing * np.rint((inner - lattice.origin) / lattice.spacing)
        edges = np.where(np.arange(len(inner))[:, None] % 3 == np.arange(3), inner, corners)
        for each in (lattice.nodes, edges, *(structure.points for structure in organ.stored_structures.values())):
            points.append(each[organ.contains(each)])
        field = Inverter(self.warp).field(np.vstack(points))
        if suffix_of(path) == ".h5":
            return images.write_transform(path, _composite(field, self.warp.pose))
        to_patient = self.warp.pose @ _index_to_unposed(field)
        # From the patient's point straight to the model's, so the rigid part is in every vector too.
        rigid_part = (_index_to_unposed(field) - to_patient)[:3]
        vectors = field.shifts
        vectors += rigid_part[:, 3]
        for axis, size in enumerate(vectors.shape[2::-1]):
            vectors += np.outer(np.arange(size), rigid_part[:, axis]).reshape(size, *[1] * axis, 3).astype(np.float32)
        image = images.image_of(vectors, to_patient)
        image.SetMetaData("intent_code", _DISPLACEMENT_INTENT)
        images.write_image(path, image, self._verdict(), compress=False)

    def write_image(self, source: FilePath, destination: FilePath, like: FilePath | None) -> None:
        path = self._output(destination, tuple(s for s in images.IMAGE_SUFFIXES if s not in images.ONE_FILE))
        inputs = [input_file(each, "image", images.IMAGE_SUFFIXES) for each in (source, like) if each is not None]
        if path.exists() and any(map(path.samefile, inputs)):
            raise NavlibError(f"{path}: the output would replace this input. Give it another name.")
        image = images.read_image(inputs[0])
        segments, labels = images.segment_fields(image), images.is_label_map(image)
        if segments and suffix_of(path) not in (".seg.nrrd", ".nrrd"):
            raise NavlibError(f"{path}: this format would lose the segments' names. Use a name ending in .seg.nrrd.")
        to_model, size = images.index_to_space(image), np.array(image.GetSize())
        shown = _shown(self.organ.tissue, to_model, size)
        if not len(shown) or (labels and _fits_when_turned(self.organ, to_model, images.voxels_of(image))):
            raise NavlibError(
                f"{inputs[0]}: the organ lies outside this image, or beside its labels. Give the scan that the model"
                " was made from, and check the model's space: RAS or LPS."
            )
        if like is None:
            to_patient, size = _enlarged(self.warp.pose @ to_model, size, self.warp.forward(shown))
        else:
            to_patient, size = images.read_grid(inputs[1])
            if not len(_shown(self.warp.forward(shown), to_patient, size)):
                raise NavlibError(f"{inputs[1]}: the organ lies outside this image. Give one in the capture's frame.")

        voxels = images.voxels_of(image)
        if size.prod(dtype=float) * voxels.shape[3] > 2 * images.MAX_VOXELS:
            raise NavlibError(
                f"{inputs[0]}: the output would have over {2 * images.MAX_VOXELS:,} voxels. Crop the image."
            )
        out = np.full((*size[::-1], voxels.shape[3]), 0 if labels else np.nanmin(voxels), voxels.dtype)
        Inverter(self.warp).resample(voxels, to_model, out, to_patient, labels)
        del voxels, image  # so that two copies of a CT are in memory at a time, not three
        moved = images.image_of(out, to_patient)
        del out
        images.name_segments(moved, segments)
        images.write_image(path, moved, self._verdict(), compress=labels)

    def _output(self, destination: FilePath, suffixes: tuple[str, ...]) -> Path:
        path = Path(destination).expanduser()
        if suffix_of(path) not in suffixes:
            raise NavlibError(f"{path}: navlib cannot export this to that format. Use one of: {' '.join(suffixes)}")
        # 3D Slicer shows a file's name, and nothing of its header.
        if self.reason and not path.name.startswith(MARK):
            raise UntrustedError(
                f"{path}: the result is not trusted. {self.reason} "
                f"To export it anyway, call the file {MARK}{path.name}."
            )
        return path

    def _verdict(self) -> str:
        return f"navlib, {'trusted' if not self.reason else 'UNTRUSTED: do not navigate by this'}, method {self.method}"


def _index_to_unposed(field: InverseField) -> Floats:
    return poses.compose(field.spacing * np.eye(3), field.origin)


def _composite(field: InverseField, rigid: Floats) -> sitk.Transform:
    """The rigid part and the rest apart, so that it stays rigid beyond the grid. ITK applies the last one first."""
    import SimpleITK as sitk

    back = np.linalg.inv(rigid)
    shifts = sitk.DisplacementFieldTransform(images.image_of(field.shifts.astype(float), _index_to_unposed(field)))
    return sitk.CompositeTransform([shifts, sitk.AffineTransform(back[:3, :3].ravel(), back[:3, 3])])


def _shown(points: Floats, index_to_space: Floats, size: Indices) -> Floats:
    """Those of the points that an image holds."""
    places = poses.apply(np.linalg.inv(index_to_space), points)
    return points[((places > -1) & (places < size)).all(axis=1)]


def _fits_when_turned(organ: Organ, index_to_space: Floats, labels: Indices) -> bool:
    """Whether a label map holds the organ only with RAS and LPS exchanged."""
    inner, shares = sample_inside(organ.solid, 2000, 0), []
    for points in (inner, Convention(space="RAS").to_navlib(inner)):
        shown = _shown(points, index_to_space, np.array(labels.shape[2::-1]))
        places = poses.apply(np.linalg.inv(index_to_space), shown)
        shares.append(labels[tuple(places.astype(int).T[::-1])].any(axis=1).sum() / len(points))
    return bool(shares[1] >= max(0.7, shares[0] + 0.2))


def _enlarged(index_to_space: Floats, size: Indices, points: Floats) -> tuple[Floats, Indices]:
    """A grid with voxels added wherever the organ has left it."""
    places = poses.apply(np.linalg.inv(index_to_space), points)
    low = np.minimum(np.floor(places.min(axis=0)) - 1, 0)
    high = np.maximum(np.ceil(places.max(axis=0)) + 2, size)
    return index_to_space @ poses.compose(np.eye(3), low), (high - low).astype(int)
