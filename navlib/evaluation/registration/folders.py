"""Patients from files. docs/comparison.md shows the layout."""

from collections.abc import Collection
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import navlib
from navlib import io
from navlib.errors import FileError
from navlib.evaluation.registration.cases import Case, Patient
from navlib.evaluation.registration.simulated import Conditions, simulate_cases
from navlib.io.clouds import CLOUD_SUFFIXES
from navlib.io.depth import DEPTH_SUFFIXES
from navlib.io.files import FilePath, reading, stem_of, suffix_of
from navlib.io.models import MODEL_SUFFIXES
from navlib.io.poses import NUMBER_SUFFIXES
from navlib.io.tables import TABLE_SUFFIXES
from navlib.model.organ import Organ

ORGAN_SUFFIX = ".organ"
WEIGHTS_SUFFIX = ".safetensors"
IMAGE_SUFFIXES = (".png", ".tif", ".tiff")  # an NPY file is a point cloud
CAMERA_SUFFIXES = (".json", *NUMBER_SUFFIXES)


def read_patients(
    source: FilePath,
    simulate: Conditions | None = None,
    *,
    label: int | str | None = None,
    units: str | None = None,
    space: str | None = None,
    capture_units: str | None = None,
    capture_space: str | None = None,
    depth_units: str | float | None = None,
) -> list[Patient]:
    """Read the patients of a study from files. docs/comparison.md shows the layout.

    Args:
        source: A model or an organ file, a patient's folder, or a folder of those.
        simulate: Simulate cases under these conditions, and do not read measured ones. One file is always simulated on.
        label: The organ's label, if models are label maps.
        units: Of the models and of the points in them: "mm", "cm" or "m".
        space: Their axes: "LPS" or "RAS".
        capture_units: Of all that was measured in surgery.
        capture_space: Its axes, by default as `space`.
        depth_units: Of depth images, or the mm in one count. By default as `capture_units`.

    Example:
        >>> patients = read_patients("cases", capture_units="m")
    """
    path = Path(source).expanduser()
    before, during = io.Convention.of(units, space), io.Convention.of(capture_units, capture_space or space)

    def organ_in(model: Path) -> Organ:
        if suffix_of(model) == ORGAN_SUFFIX:
            return Organ.load(model)
        return navlib.prepare(model, label=label, units=units, space=space)

    if not path.is_dir():
        organ = organ_in(path)
        return [Patient(stem_of(path), organ, simulate_cases(organ, simulate))]
    # Every case is read before the first organ is prepared, so that a slip shows at once.
    found = [
        (
            folder,
            _required_model(folder),
            [] if simulate else _cases(folder, before, during, capture_units, depth_units),
        )
        for folder in ([path] if _model(path) else _folders(path) or [path])
    ]
    patients = []
    for folder, model, cases in found:
        organ = organ_in(model)
        weights = {stem_of(file): file for file in _files(folder, "", [WEIGHTS_SUFFIX])}
        patients.append(Patient(folder.resolve().name, organ, cases or simulate_cases(organ, simulate), weights))
    return patients


def _model(folder: Path) -> Path | None:
    return _one(folder, "", [ORGAN_SUFFIX]) or _one(folder, "model", MODEL_SUFFIXES)


def _required_model(folder: Path) -> Path:
    if model := _model(folder):
        return model
    raise FileError(f"{folder}: there is no model. Put a *.organ file here, or a mesh named like model.stl.")


def _cases(
    patient: Path, before: io.Convention, during: io.Convention, units: str | None, depth_units: str | float | None
) -> list[Case]:
    cases = []
    for folder in _folders(patient):
        captures: dict[Path, Any] = {
            file: io.read_capture(file, units=units, space=during.space)
            for file in _files(folder, "capture", CLOUD_SUFFIXES)
        }
        if camera := _one(folder, "intrinsics", CAMERA_SUFFIXES) or _one(patient, "intrinsics", CAMERA_SUFFIXES):
            frame = partial(_depth_frame, camera, during, units if depth_units is None else depth_units)
            captures |= {file: (frame(file), None) for file in _files(folder, "capture", IMAGE_SUFFIXES)}
            for sweep in _folders(folder):
                if sweep.name.lower().startswith("capture") and (files := _files(sweep, "capture", IMAGE_SUFFIXES)):
                    captures[sweep] = [frame(file, posed=len(files) > 1) for file in files], None
        if not ((table := _one(folder, "targets", TABLE_SUFFIXES)) and captures):
            raise FileError(
                f"{folder}: this is no case. Give it a targets.csv and a cloud named like capture.ply, or a depth "
                "image named like capture.png with its intrinsics.json. Or else move it away."
            )
        targets, truth = io.read_landmarks(table, model=before, patient=during).swapaxes(0, 1)
        whole, matrix = _one(folder, "surface", CLOUD_SUFFIXES), _one(folder, "initial", NUMBER_SUFFIXES)
        pairs = _one(folder, "landmarks", TABLE_SUFFIXES)
        shared: dict[str, Any] = {
            "surface": io.read_cloud(whole, units=units, space=during.space) if whole else None,
            "initial": io.read_matrix(matrix, model=before, patient=during) if matrix else None,
            "landmarks": io.read_landmarks(pairs, model=before, patient=during) if pairs else None,
        }
        for file, (cloud, sensor) in captures.items():
            kind = file.name if file.is_dir() else stem_of(file)
            cases.append(Case(folder.name, kind, cloud, targets, truth, sensor=sensor, **shared))
    if not cases:
        raise FileError(
            f"{patient}: there are no cases. Add a folder with a targets.csv and a capture for each deformation, "
            "or give `simulate`."
        )
    return cases


def _depth_frame(
    intrinsics: Path, during: io.Convention, units: str | float | None, file: Path, posed: bool = False
) -> io.DepthImage:
    """The image capture-NAME goes with the files mask-NAME and pose-NAME, if they are there."""
    name = stem_of(file)[len("capture") :].lower()
    mask = _one(file.parent, f"mask{name}.", DEPTH_SUFFIXES)
    matrix = _one(file.parent, f"pose{name}.", NUMBER_SUFFIXES)
    if posed and not matrix:
        raise FileError(f"{file}: each frame of a sweep needs its camera's pose. Put pose{name}.txt beside it.")
    # Without a pose the camera's own frame is the patient's, whose axes may still be RAS.
    pose = io.read_matrix(matrix, patient=during) if matrix else np.diag([*np.sign(during.factors), 1])
    return io.DepthImage.read(file, intrinsics, mask, pose, units)


def _entries(folder: Path) -> list[Path]:
    with reading(folder):
        return sorted(entry for entry in folder.iterdir() if not entry.name.startswith((".", "__")))


def _folders(folder: Path) -> list[Path]:
    return [entry for entry in _entries(folder) if entry.is_dir()]


def _files(folder: Path, start: str, suffixes: Collection[str]) -> list[Path]:
    return [
        entry
        for entry in _entries(folder)
        if entry.is_file() and entry.name.lower().startswith(start) and suffix_of(entry) in suffixes
    ]


def _one(folder: Path, start: str, suffixes: Collection[str]) -> Path | None:
    first, *others = [*_files(folder, start, suffixes), None]
    if others and others[0]:
        raise FileError(f"{first}: {others[0].name} beside it could be meant as well. Keep one of them here.")
    return first
