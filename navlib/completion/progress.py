"""How far a run has come, kept on disk so that it survives a kill."""

import csv
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import nn

from navlib.completion.weights import CHECKPOINT, Tensors, prefixed, read_tensors, under, write_tensors
from navlib.errors import NavlibError
from navlib.io.files import atomic_path


@dataclass
class Progress:
    run: dict[str, Any]  # the settings and the data's fingerprint
    samples: int = 0
    seconds: float = 0.0
    history: list[dict[str, float]] = field(default_factory=list)  # one row for each validation
    best: Tensors = field(default_factory=dict)  # the weights at the best of them
    latest: Tensors = field(default_factory=dict)  # the network and the optimiser, as read from disk

    @property
    def best_score(self) -> float:
        return min((row["validation_chamfer_mm"] for row in self.history), default=math.inf)

    def save(self, path: Path, network: nn.Module, optimiser: torch.optim.Optimizer) -> None:
        tensors = prefixed("network", network.state_dict()) | prefixed("best", self.best)
        for index, moments in optimiser.state_dict()["state"].items():
            tensors |= prefixed(f"optimiser.{index}", moments)
        record = {"run": self.run, "samples": self.samples, "seconds": self.seconds, "history": self.history}
        write_tensors(path, CHECKPOINT, tensors, record)

    @classmethod
    def resume(cls, path: Path, run: dict[str, Any], overwrite: bool) -> "Progress":
        if not path.exists():
            return cls(run)
        tensors, record = read_tensors(path, CHECKPOINT)
        if record["run"] != run:
            if overwrite:
                return cls(run)
            raise NavlibError(
                f"{path.parent}: this holds an unfinished run with {differences(record['run'], run)}, which is kept. "
                "Give its settings to go on, or give --overwrite, or another --out."
            )
        return cls(**record, best=under("best", tensors), latest=tensors)

    def restore(self, network: nn.Module, optimiser: torch.optim.Optimizer) -> None:
        if not self.latest:
            return
        network.load_state_dict(under("network", self.latest))
        state = optimiser.state_dict()
        for name, tensor in under("optimiser", self.latest).items():
            index, moment = name.split(".")
            state["state"].setdefault(int(index), {})[moment] = tensor
        optimiser.load_state_dict(state)
        self.latest = {}

    def write_curves(self, path: Path) -> None:
        with atomic_path(path) as temporary, temporary.open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, list(self.history[0]))
            writer.writeheader()
            writer.writerows(self.history)


def differences(found: dict[str, Any], asked: dict[str, Any]) -> str:
    """What an earlier run did otherwise."""
    changed = [name for name in asked if found.get(name) != asked[name]]
    return ", ".join("other data" if name == "data" else f"{name} {found.get(name)}" for name in changed)
