"""The result file: an organ's arrays, the result's own, and a JSON tree that says which field each one fills."""

import json
import zlib
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np

from navlib.errors import NavlibError
from navlib.io.files import FilePath, damaged, reading
from navlib.model import storage
from navlib.model.organ import Organ
from navlib.registration.capture import Capture
from navlib.registration.completing import Completion
from navlib.registration.evidence import Evidence
from navlib.registration.fit import Fit, Ranking
from navlib.registration.hints import Hints
from navlib.registration.hypotheses import Hypotheses
from navlib.registration.prior import LoadPrior
from navlib.registration.result import Registration
from navlib.registration.trust import Diagnostics
from navlib.registration.uncertainty import Uncertainty
from navlib.simulation.lattice import Lattice
from navlib.transform.warp import Warp

FORMAT = storage.Format("result", 1, "navlib register")
RESULT_NAME = "registration.result"
INDEX_VERSION = 1  # of the JSON files that list a folder
TRACK_INDEX, TRACKED_ORGAN = "track.json", "tracked.organ"
MARK = "UNTRUSTED_"  # starts the name of every file made from an untrusted result

# All that a file can make. The names of these and of their fields are the format: a new field needs a default.
_CLASSES: dict[str, Any] = {
    kind.__name__: kind
    for kind in (
        *(Registration, Diagnostics, Capture, Completion, Uncertainty, Warp, Lattice),
        *(Fit, Ranking, Hypotheses, Evidence, Hints, LoadPrior),
    )
}


def write_result(path: FilePath, result: Registration, with_organ: bool) -> None:
    arrays = storage.organ_arrays(result.organ) if with_organ else {}
    tree = _flatten(result, "result", arrays)
    storage.write_arrays(path, FORMAT, arrays | {"tree": json.dumps(tree), "fingerprint": _fingerprint(result.organ)})


def read_result(source: FilePath, organ: Organ | None) -> Registration:
    path = _result_file(Path(str(source)).expanduser())
    arrays = storage.read_arrays(path, FORMAT)
    if organ is None and storage.FORMAT.key not in arrays:
        if not (shared := path.absolute().parent.parent / TRACKED_ORGAN).is_file():
            raise NavlibError(f"{path}: this result was saved without its organ. Load it with organ= that organ.")
        organ = Organ.load(shared)
    with reading(path):
        organ = organ or Organ(*storage.organ_fields(path, arrays))
        if arrays["fingerprint"] != _fingerprint(organ):
            raise NavlibError(f"{path}: this is a result for another organ. Give the one that was registered.")
        result: Registration = _rebuild(json.loads(str(arrays["tree"])), "result", arrays, organ)
        # Arrays that do not fit together fail here rather than in theatre.
        moved, spread = result.uncertainty.warp.forward(organ.probes), result.covariance(organ.probes)
        if not (np.isfinite(moved).all() and np.isfinite(spread).all() and isinstance(result.reason, str)):
            raise damaged(path, "it holds NaN or infinity")
    return result


def _result_file(path: Path) -> Path:
    if not path.is_dir():
        return path
    if (path / TRACK_INDEX).is_file():
        raise NavlibError(f"{path}: this is a tracked sequence. Give the folder of one of its frames.")
    return path / (MARK + RESULT_NAME) if (path / (MARK + RESULT_NAME)).exists() else path / RESULT_NAME


def _fingerprint(organ: Organ) -> int:
    return zlib.crc32(organ.lattice.nodes.tobytes() + organ.modes.shapes[:3].tobytes())


def _flatten(value: Any, key: str, arrays: dict[str, Any]) -> Any:
    if isinstance(value, Organ):
        return {"is": "organ"}
    if isinstance(value, np.ndarray | np.generic):
        arrays[key] = value
        return {"is": "array"}
    if _CLASSES.get(kind := type(value).__name__) is type(value):
        names = [field.name for field in fields(value)] if is_dataclass(value) else value._fields
        return {"is": kind} | {name: _flatten(getattr(value, name), f"{key}.{name}", arrays) for name in names}
    if isinstance(value, tuple):
        return [_flatten(item, f"{key}.{number}", arrays) for number, item in enumerate(value)]
    if value is None or isinstance(value, str | int | float):
        return value
    raise TypeError(f"{key} is a {kind}, which a result file cannot hold")


def _rebuild(node: Any, key: str, arrays: dict[str, Any], organ: Organ) -> Any:
    if isinstance(node, list):
        return tuple(_rebuild(item, f"{key}.{number}", arrays, organ) for number, item in enumerate(node))
    if not isinstance(node, dict):
        return node
    kind = node.pop("is")
    if kind == "organ":
        return organ
    if kind == "array":
        return arrays[key] if arrays[key].ndim else arrays[key][()]
    return _CLASSES[kind](**{name: _rebuild(item, f"{key}.{name}", arrays, organ) for name, item in node.items()})
