"""How far a run has come, kept on disk so that it survives a kill."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import nn

from navlib.completion.weights import CHECKPOINT, SUFFIX, Tensors, prefixed, read_tensors, under, write_tensors
from navlib.errors import FileError
from navlib.io.resuming import write_text

SCORE = "validation_chamfer_mm"


@dataclass
class Progress:
    out: Path  # the weights file that the run will write
    run: dict[str, Any]  # the settings and the data's fingerprint
    samples: int = 0
    seconds: float = 0.0
    history: list[dict[str, float]] = field(default_factory=list)  # one row for each validation
    best: Tensors = field(default_factory=dict)  # the weights at the best of them
    latest: Tensors = field(default_factory=dict)  # the network and the optimiser, as read from disk

    @property
    def checkpoint(self) -> Path:
        return self.out.with_suffix(".unfinished") / f"checkpoint{SUFFIX}"

    @property
    def record(self) -> dict[str, Any]:
        return {"run": self.run, "samples": self.samples, "seconds": self.seconds, "history": self.history}

    @classmethod
    def resume(cls, out: Path, run: dict[str, Any], overwrite: bool) -> "Progress":
        fresh = cls(out, run)
        if not fresh.checkpoint.exists():
            return fresh
        tensors, record = read_tensors(fresh.checkpoint, CHECKPOINT)
        if record["run"] == run:
            return cls(out, **record, best=under("best", tensors), latest=tensors)
        if overwrite:
            return fresh
        raise FileError(
            f"{fresh.checkpoint.parent}: this holds an unfinished run with {differences(record['run'], run)}, which "
            "is kept. Give its settings to go on, or `overwrite`, or another `out`."
        )

    def save(self, network: nn.Module, optimiser: torch.optim.Optimizer) -> None:
        tensors = prefixed("network", network.state_dict()) | prefixed("best", self.best)
        for index, moments in optimiser.state_dict()["state"].items():
            tensors |= prefixed(f"optimiser.{index}", moments)
        write_tensors(self.checkpoint, CHECKPOINT, tensors, self.record)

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

    def add_validation(self, network: nn.Module, loss: float, score: float) -> None:
        """Keep the weights if they are the best so far, and write the curves."""
        if score < min((row[SCORE] for row in self.history), default=math.inf):
            self.best = {name: tensor.cpu().clone() for name, tensor in network.state_dict().items()}
        self.history.append({"samples": self.samples, "seconds": self.seconds, "training_loss": loss, SCORE: score})
        lines: list[Any] = [self.history[0], *(row.values() for row in self.history)]
        write_text(self.out.with_suffix(".curves.csv"), "".join(",".join(map(str, line)) + "\n" for line in lines))


def differences(found: dict[str, Any], asked: dict[str, Any]) -> str:
    """The settings in which an earlier run differs, with its values."""
    changed = [name for name in asked if found.get(name) != asked[name]]
    return ", ".join("other data" if name == "data" else f"{name} {found.get(name)}" for name in changed)
