"""What a user knows of the pose beforehand: a matrix, or pairs of landmarks."""

import re
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from navlib import poses
from navlib.arrays import Floats
from navlib.errors import FileError, NavlibError
from navlib.io.conventions import Convention
from navlib.io.files import FilePath, input_file, read_npy, reading, suffix_of
from navlib.io.tables import TABLE_SUFFIXES, Table

NUMBER_SUFFIXES = (".txt", ".csv", ".npy")
_OWN = Convention()
_MODEL_WORDS = {"model", "pre", "preop", "preoperative", "ct", "mr", "mri", "image", "source"}
_PATIENT_WORDS = {"patient", "capture", "intra", "intraop", "intraoperative", "tracker", "target"}


def read_landmarks(source: FilePath, *, model: Convention = _OWN, patient: Convention = _OWN) -> Floats:
    """Read landmark correspondences, or fiducials, from [a table](files.md#landmarks).

    Args:
        source: A table with a model point and then a patient point on each row, unless its header says otherwise.
        model: The `Convention` of the model's columns, if their names state none. By default mm and LPS.
        patient: The same for the patient's columns.

    Returns:
        (k, 2, 3) pairs of a model point and a patient point, as `navlib.register` takes them.

    Example:
        >>> navlib.io.read_landmarks("pairs.csv").shape
        (4, 2, 3)
    """
    table = Table(input_file(source, "landmarks", TABLE_SUFFIXES))
    first, second = sorted(table.triples(2), key=lambda triple: min(triple.columns))
    if first.words & _PATIENT_WORDS or second.words & _MODEL_WORDS:
        first, second = second, first
    sides = [
        table.convention(triple, assumed).to_navlib(table.coordinates(triple, finite=True))
        for triple, assumed in ((first, model), (second, patient))
    ]
    if not len(sides[0]):
        raise FileError(f"{table.path}: there are no landmarks. Give a model point and a patient point on each row.")
    return np.stack(sides, axis=1)


def read_matrix(source: FilePath, *, model: Convention = _OWN, patient: Convention = _OWN) -> Floats:
    """Read [a rigid pose](files.md#poses), model to patient.

    Args:
        source: A text or NPY file with four rows of four numbers.
        model: The `Convention` whose axes the file's rotation starts from. By default mm and LPS.
        patient: The one whose axes it leads to, and whose units its translation is in.

    Returns:
        The 4x4 matrix for millimetres and LPS.

    Example:
        >>> np.savetxt("pose.txt", [[1, 0, 0, 0.1], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
        >>> navlib.io.read_matrix("pose.txt", patient=navlib.io.Convention("m"))[:3, 3].tolist()
        [100.0, 0.0, 0.0]
    """
    path = input_file(source, "matrix", NUMBER_SUFFIXES)
    numbers = read_numbers(path, "4x4 matrix. Write four rows of four numbers")
    matrix = checked_rigid(numbers.reshape(4, 4) if numbers.size == 16 else numbers, f"{path}: the matrix")
    matrix[:3, :3] *= np.outer(np.sign(patient.factors), np.sign(model.factors))
    matrix[:3, 3] *= patient.factors
    return matrix


def read_numbers(path: Path, wanted: str) -> Floats:
    """All the numbers of a small file, however they are laid out."""
    if suffix_of(path) == ".npy":
        values = read_npy(path)
    else:
        with reading(path):
            values = re.findall(r"[^\s,;\[\]]+", re.sub(r"#.*", "", path.read_text(encoding="utf-8-sig")))
    try:
        return np.array(values, dtype=float).ravel()
    except (TypeError, ValueError):
        raise FileError(f"{path}: this holds no {wanted}, such as -0.5.") from None


def checked_rigid(values: ArrayLike, name: str) -> Floats:
    """A rigid 4x4 matrix, with any rounding in its rotation mended."""
    try:
        matrix = np.asarray(values, dtype=float)
    except (TypeError, ValueError):
        matrix = np.empty(0)
    if matrix.shape != (4, 4) or not np.isfinite(matrix).all():
        raise NavlibError(f"{name} is no 4x4 matrix. Give four rows of four finite numbers, such as -0.5.")
    if not np.allclose(matrix[3], (0, 0, 0, 1), atol=1e-6):
        raise NavlibError(f"{name} is not rigid. The last row of a 4x4 pose is 0 0 0 1: transpose it if need be.")
    left, stretches, right = np.linalg.svd(matrix[:3, :3])
    if np.abs(stretches - 1).max() > 0.02 or np.linalg.det(matrix) < 0:
        raise NavlibError(f"{name} scales or mirrors. Give a rotation and a translation only.")
    return poses.compose(left @ right, matrix[:3, 3])
