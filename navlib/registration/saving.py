"""The result file: a JSON record of the verdict, and the arrays of the transform, the posterior and what was given."""

import json
import zlib
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from navlib.camera import Camera
from navlib.errors import FileError
from navlib.io.files import FilePath, damaged, reading
from navlib.model import storage
from navlib.model.organ import Organ
from navlib.registration.capture import Capture
from navlib.registration.completing import Completion
from navlib.registration.diagnostics import Diagnostics
from navlib.registration.migration import from_version_1
from navlib.registration.posterior import Posterior
from navlib.registration.state import TWIST, State
from navlib.registration.term import Report
from navlib.transform.exports import MARK
from navlib.transform.warp import Warp

FORMAT = storage.Format("result", 2, "navlib register")
RESULT_NAME = "registration.result"
INDEX_VERSION = 1  # of the JSON files that list a folder
TRACK_INDEX, TRACKED_ORGAN = "track.json", "tracked.organ"

# The schema. "nodes", "modes", "unknowns", "regions" and "patches" are the organ's.
_LAYOUT: storage.Layout = {
    "transform.pose": ("f8", (4, 4)),
    "transform.displacements": ("f8", ("nodes", 3)),
    "fit.poses": ("f8", (1, 4, 4)),
    "fit.weights": ("f8", (1, "modes")),
    "rivals.poses": ("f8", ("rivals", 4, 4)),
    "rivals.weights": ("f8", ("rivals", "rival modes")),
    "posterior.root": ("f4", ("unknowns", "unknowns")),
    "posterior.widening": ("f8", ("nodes",)),
    "posterior.rival_shares": ("f8", ("rivals",)),
    "posterior.blur": ("f8", ()),
    "posterior.seen": ("?", ("regions",)),
    "posterior.spread": ("f8", ()),
    "posterior.load_variances": ("f8", ("patches",)),
    "posterior.load_size": ("f8", ()),
    "view_corrections": ("f8", ("views", 4, 4)),
    "landmark_residuals": ("f8", ("residuals",)),
}
_OPTIONAL: storage.Layout = {
    "given.points": ("f8", ("points", 3)),
    "given.views": ("i8", ("points",)),
    "given.sensor": ("f8", (3,)),
    "given.landmarks": ("f8", ("landmarks", 2, 3)),
    "given.initial": ("f8", (4, 4)),
    "completion.points": ("f8", ("completed", 3)),
    "completion.errors": ("f8", ("completed",)),
    "completion.origins": ("f8", ("completed", 3)),
}
_TEXTS = "reason", "method", "completer"


def write_result(path: FilePath, result: dict[str, Any], with_organ: bool) -> None:
    """`result` holds a Registration's fields."""
    organ, posterior, given, reports = (result[name] for name in ("organ", "posterior", "given", "reports"))
    parts = result | {"fit": posterior.state, "rivals": posterior.rivals}
    found = {
        f"{name}.{key}": value for name, part in parts.items() for key, value in getattr(part, "__dict__", {}).items()
    }
    found |= {name: result[name] for name in ("landmark_residuals", "view_corrections")}
    arrays: dict[str, Any] = _typed(found)
    for number, report in enumerate(reports.values()):
        arrays |= {f"report.{number}.residuals": report.residuals, f"report.{number}.inliers": report.inliers}
    arrays |= {
        f"block.{number}": np.asarray(block, float) for number, block in enumerate(posterior.state.blocks.values())
    }
    record = {name: result[name] for name in _TEXTS} | {
        "diagnostics": asdict(result["diagnostics"]),
        "reports": {name: report.reason for name, report in reports.items()},
        "blocks": list(posterior.state.blocks),
        "cameras": [camera and asdict(camera) for camera in (given.cameras if given else ())],
    }
    arrays |= {"record": json.dumps(record, default=np.ndarray.tolist), "fingerprint": _fingerprint(organ)}
    storage.write_arrays(path, FORMAT, arrays | (organ.arrays() if with_organ else {}))


def read_result(source: FilePath, organ: Organ | None) -> dict[str, Any]:
    """A Registration's fields."""
    path = _result_file(Path(str(source)).expanduser())
    arrays = storage.read_arrays(path, FORMAT)
    if organ is None and storage.FORMAT.key not in arrays:
        if not (shared := path.absolute().parent.parent / TRACKED_ORGAN).is_file():
            raise FileError(f"{path}: this result was saved without its organ. Load it with organ= that organ.")
        organ = Organ.load(shared)
    with reading(path):
        organ = organ or Organ(*storage.organ_fields(path, arrays))
        if arrays["fingerprint"] != _fingerprint(organ):
            raise FileError(f"{path}: this is a result for another organ. Give the one that was registered.")
        if arrays[FORMAT.key] == 1:
            record, found = from_version_1(arrays, organ)
            arrays = _typed(found) | {"block.0": found["fit.views"].astype(float)}
        else:
            record = json.loads(str(arrays["record"]))
        modes = organ.modes
        sizes = {"nodes": len(organ.lattice.nodes), "modes": modes.count, "unknowns": TWIST + modes.count}
        sizes |= {"regions": organ.samples.region_count, "patches": modes.patch_count}
        layout = _LAYOUT | {key: form for key, form in _OPTIONAL.items() if key in arrays}
        if fault := storage.first_malformed(arrays, layout, sizes):
            raise damaged(path, f"{fault} is inconsistent")
        if sizes["rival modes"] > modes.count or not all(isinstance(record[name], str) for name in _TEXTS):
            raise damaged(path, "its record or its rivals are inconsistent")
        return _fields(record, arrays, organ)


def _typed(found: dict[str, Any]) -> dict[str, Any]:
    layout = _LAYOUT | _OPTIONAL
    return {key: np.asarray(found[key], dtype) for key, (dtype, _) in layout.items() if found.get(key) is not None}


def _fields(record: dict[str, Any], arrays: dict[str, Any], organ: Organ) -> dict[str, Any]:
    def part(name: str) -> dict[str, Any]:
        named = ((key.removeprefix(name + "."), array) for key, array in arrays.items() if key.startswith(name + "."))
        return {key: array if array.ndim else array.item() for key, array in named}

    fit = State(
        organ,
        arrays["fit.poses"],
        arrays["fit.weights"],
        {name: arrays[f"block.{number}"] for number, name in enumerate(record["blocks"])},
    )
    cameras = tuple(
        each and Camera(np.array(each["camera_to_world"]), np.array(each["intrinsics"]), each["width"], each["height"])
        for each in record["cameras"]
    )
    return {name: record[name] for name in _TEXTS} | {
        "organ": organ,
        "transform": Warp.of(organ, **part("transform")),
        "posterior": Posterior(state=fit, rivals=State(organ, **part("rivals")), **part("posterior")),
        "diagnostics": Diagnostics(**record["diagnostics"]),
        "reports": {
            name: Report(**part(f"report.{number}"), reason=reason)
            for number, (name, reason) in enumerate(record["reports"].items())
        },
        "landmark_residuals": arrays["landmark_residuals"],
        "view_corrections": arrays["view_corrections"],
        "given": Capture(**part("given"), cameras=cameras) if part("given") else None,
        "completion": Completion(**part("completion")) if part("completion") else None,
    }


def _result_file(path: Path) -> Path:
    if not path.is_dir():
        return path
    if (path / TRACK_INDEX).is_file():
        raise FileError(f"{path}: this is a tracked sequence. Give the folder of one of its frames.")
    return path / (MARK + RESULT_NAME) if (path / (MARK + RESULT_NAME)).exists() else path / RESULT_NAME


def _fingerprint(organ: Organ) -> int:
    return zlib.crc32(organ.lattice.nodes.tobytes() + organ.modes.shapes[:3].tobytes())
