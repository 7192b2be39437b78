"""Read version 1 of the result file, which held the solver's objects as a JSON tree of arrays.

The numbers here are those that version 1 meant, and stay as they are when the method's own change.
"""

import json
from typing import Any

import numpy as np

from navlib.model.organ import Organ
from navlib.registration.term import invert
from navlib.registration.terms.surface import FACING


def from_version_1(arrays: dict[str, Any], organ: Organ) -> tuple[dict[str, Any], dict[str, Any]]:
    """The record and the arrays of today's version."""
    result = _resolved(json.loads(str(arrays["tree"])), "result", arrays)
    uncertainty = result["uncertainty"]
    fit, ranking = uncertainty["fit"], uncertainty["ranking"]
    evidence, answer = fit["evidence"], uncertainty["completed"] or fit["hypothesis"]
    transform = uncertainty["stand_in"] or {
        "pose": answer["poses"][0],
        "displacements": organ.modes.displacements(answer["weights"][0]),
    }
    misfit = float(evidence["misfit"][0])
    gain, odds = 7 * np.sqrt(misfit / 0.3), np.exp((ranking["costs"][0] - ranking["costs"]) / 4)
    information = fit["information"] / gain + (1 - 1 / gain) * np.squeeze(evidence["hints"]["information"])
    parts = {
        "transform": transform,
        "fit": fit["hypothesis"],
        "rivals": ranking["hypotheses"],
        "given": result["given"] or {},
        "completion": result["completion"] or {},
        "posterior": {
            "root": np.linalg.cholesky(invert(information)),
            "widening": np.ones(len(organ.lattice.nodes)),
            "rival_shares": odds / odds.sum(),
            "blur": np.hypot(0.5, 1.5 * (misfit - 0.25)),
            "seen": np.bincount(evidence["regions"][0], evidence["beliefs"][0], organ.samples.region_count) > 0.5,
            "spread": evidence["spread"][0],
            "load_variances": fit["prior"]["variances"],
            "load_size": fit["prior"]["size"],
        },
    }
    found = {f"{name}.{key}": value for name, part in parts.items() for key, value in part.items()}
    record = {name: result[name] for name in ("reason", "method", "completer", "diagnostics")}
    return record | {"reports": {}, "cameras": [None], "blocks": [FACING]}, found | {
        "landmark_residuals": result["landmark_residuals"],
        "view_corrections": np.eye(4)[None],
    }


def _resolved(node: Any, key: str, arrays: dict[str, Any]) -> Any:
    if not isinstance(node, dict):
        return node
    if node.pop("is") == "array":
        return arrays[key] if arrays[key].ndim else arrays[key].item()
    return {name: _resolved(item, f"{key}.{name}", arrays) for name, item in node.items()}
