"""Read weights files of version 1, which hold a whole organ and no expected errors."""

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from navlib.completion.accuracy import Accuracy
from navlib.completion.stored_organ import StoredOrgan
from navlib.completion.weights import Blueprint, Tensors
from navlib.errors import NavlibError
from navlib.model.organ import Organ

_RMS_OVER_MEAN = 1.25  # of the size of a normal variable


def read_first_version(
    blueprint: Blueprint, record: dict[str, Any], tensors: Tensors, name: str
) -> tuple[Blueprint, Accuracy, StoredOrgan | None]:
    """Every point gets one expected error, from the best Chamfer distance in validation."""
    if blueprint.network == "msenet":
        blueprint = replace(blueprint, without=[*blueprint.without, "places"])
    chamfer = min(row["validation_chamfer_mm"] for row in record["training"]["history"])
    return (
        blueprint,
        Accuracy([0.0], [_RMS_OVER_MEAN * chamfer]),
        _patient(tensors, name) if "organ" in tensors else None,
    )


def _patient(tensors: Tensors, name: str) -> StoredOrgan:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "stored.organ")
        path.write_bytes(tensors["organ"].numpy().tobytes())
        try:
            return StoredOrgan.of(Organ.load(path))
        except NavlibError as error:
            raise type(error)(str(error).replace(str(path), name)) from error
