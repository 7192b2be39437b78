"""3D Slicer's markups: labelled points in a .mrk.json file."""

import copy
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from navlib.arrays import Floats
from navlib.errors import FileError, NavlibError
from navlib.io.conventions import Convention
from navlib.io.files import reading

MARKUPS_SUFFIX = ".mrk.json"
_STATUSES = ("defined", "undefined", "preview", "missing")
_SCHEMA = (
    "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/Resources/Schema/"
    "markups-schema-v1.0.3.json#"
)


class Markups:
    """The placed control points of every markup in a file, in millimetres and LPS."""

    def __init__(self, path: Path) -> None:
        with reading(path):
            self._document = json.loads(path.read_text(encoding="utf-8-sig"))
            try:
                placed = list(_placed_points(self._document))
            except NavlibError as error:
                raise FileError(f"{path}: {error}") from error
            positions = [convention.to_navlib(point["position"]).reshape(3) for point, convention in placed]
        self.points: Floats = np.reshape(positions, (-1, 3))
        self.labels = [str(point.get("label") or number) for number, (point, _) in enumerate(placed, 1)]
        self.convention = placed[0][1] if placed else Convention()

    def write(self, path: Path, points: Floats) -> None:
        """Write the file again with its points moved."""
        document = copy.deepcopy(self._document)
        for (point, convention), position in zip(_placed_points(document), points, strict=True):
            point["position"] = convention.from_navlib(position).tolist()
        path.write_text(json.dumps(document, indent=2), encoding="utf-8")


def write_markups(path: Path, labels: Sequence[str], points: Floats, space: str) -> None:
    """Write a new list of points, locked so that no slip of the mouse moves one."""
    positions = Convention("mm", space).from_navlib(points).tolist()
    placed = [{"label": label, "position": position} for label, position in zip(labels, positions, strict=True)]
    markup = {"type": "Fiducial", "coordinateSystem": space, "coordinateUnits": "mm", "locked": True}
    document = {"@schema": _SCHEMA, "markups": [markup | {"controlPoints": placed}]}
    path.write_text(json.dumps(document, indent=2), encoding="utf-8")


def _placed_points(document: dict[str, Any]) -> Iterator[tuple[dict[str, Any], Convention]]:
    for markup in document["markups"]:
        units = markup.get("coordinateUnits")
        convention = Convention.of(units[0] if isinstance(units, list) else units, markup.get("coordinateSystem"))
        for point in markup.get("controlPoints", []):
            status = point.get("positionStatus", "defined").strip().lower()
            if status not in _STATUSES:
                raise NavlibError(f"Unknown positionStatus {status!r}. Use one of: {', '.join(_STATUSES)}.")
            if status == "defined":
                yield point, convention
