"""Read weights files of version 1, which hold a whole organ and no expected errors."""

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from navlib.completion.accuracy import Accuracy
from navlib.completion.patient import Patient
from navlib.completion.weights import Blueprint, Tensors
from navlib.errors import NavlibError
from navlib.model.organ import Organ

_RMS_OVER_MEAN = 1.25  # of the size of a normal variable


def blueprint(stored: Blueprint) -> Blueprint:
    return replace(stored, without=[*stored.without, "places"]) if stored.network == "msenet" else stored


def accuracy(record: dict[str, Any]) -> Accuracy:
    """One error for all points, from the best Chamfer distance in validation."""
    chamfer = min(row["validation_chamfer_mm"] for row in record["training"]["history"])
    return Accuracy([0.0], [_RMS_OVER_MEAN * chamfer])


def patient(tensors: Tensors, name: str) -> Patient | None:
    if "organ" not in tensors:
        return None
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "stored.organ")
        path.write_bytes(tensors["organ"].numpy().tobytes())
        try:
            return Patient.of(Organ.load(path))
        except NavlibError as error:
            raise NavlibError(str(error).replace(str(path), name)) from error
