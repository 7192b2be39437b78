"""What a user knows of the pose beforehand: a matrix, or pairs of landmarks."""

import re

import numpy as np

from navlib.arrays import Floats
from navlib.errors import NavlibError
from navlib.io.clouds import read_npy
from navlib.io.conventions import Convention
from navlib.io.files import FilePath, input_file, reading, suffix_of
from navlib.io.tables import TABLE_SUFFIXES, Table

_OWN = Convention()
_MODEL_WORDS = {"model", "pre", "preop", "preoperative", "ct", "mr", "mri", "image", "source"}
_PATIENT_WORDS = {"patient", "capture", "intra", "intraop", "intraoperative", "tracker", "target"}


def read_landmarks(source: FilePath, *, model: Convention = _OWN, patient: Convention = _OWN) -> Floats:
    """Read (k, 2, 3) pairs of a model point and a patient point, in millimetres and LPS.

    Each row of the table holds a model point and then a patient point, unless the header names them the other way
    round. `model` and `patient` are the conventions of columns whose names do not state one.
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
        raise NavlibError(f"{table.path}: there are no landmarks. Give a model point and a patient point on each row.")
    return np.stack(sides, axis=1)


def read_matrix(source: FilePath, *, model: Convention = _OWN, patient: Convention = _OWN) -> Floats:
    """Read a rigid 4x4 model-to-patient matrix, and return it for millimetres and LPS.

    The file's rotation takes the axes of `model` to those of `patient`, and its translation is in the units of
    `patient`.
    """
    path = input_file(source, "matrix", (".txt", ".csv", ".npy"))
    try:
        if suffix_of(path) == ".npy":
            values = read_npy(path)
        else:
            with reading(path):
                text = re.sub(r"#.*", "", path.read_text(encoding="utf-8-sig"))
            values = re.findall(r"[^\s,;\[\]]+", text)
        matrix = np.array(values, dtype=float).reshape(4, 4)
    except ValueError:
        raise NavlibError(f"{path}: this is no 4x4 matrix. Write four rows of four numbers, such as -0.5.") from None
    rotation = matrix[:3, :3]
    if not np.isfinite(matrix).all() or not np.allclose(matrix[3], (0, 0, 0, 1)):
        raise NavlibError(f"{path}: the matrix is not rigid. Its last row must be 0 0 0 1: transpose it if need be.")
    if not np.allclose(rotation.T @ rotation, np.eye(3), atol=0.02) or np.linalg.det(rotation) < 0:
        raise NavlibError(f"{path}: the matrix scales or mirrors. Give a rotation and a translation only.")
    matrix[:3, :3] = np.sign(patient.factors)[:, None] * rotation * np.sign(model.factors)
    matrix[:3, 3] *= patient.factors
    return matrix
