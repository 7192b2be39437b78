"""One safetensors file with tensors and a JSON record. Nothing in it is ever unpickled."""

import json
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from navlib.completion.networks import NETWORKS, Network
from navlib.completion.settings import FRAMES, check_choice
from navlib.errors import FileError, VersionError
from navlib.io.files import FilePath, atomic_path, damaged, input_file, reading

VERSION = 2
SUFFIX = ".safetensors"
WEIGHTS, CHECKPOINT = "navlib-completion", "navlib-completion-checkpoint"
RESIDUAL = "anchor"  # the name under which files store MSENet's switch `residual`

Tensors = dict[str, Tensor]


@dataclass(frozen=True)
class Blueprint:
    """With its tensors, all that is needed to run a network."""

    network: str
    size: str
    inputs: int
    outputs: int
    without: list[str]
    frame: str
    scale: float  # mm to the network's unit
    sizes: list[float]  # the least and the greatest spread of its training inputs, in mm

    def __post_init__(self) -> None:
        check_choice("network", self.network, NETWORKS)
        check_choice("frame", self.frame, FRAMES)

    def build(self) -> Network:
        switches = {"residual" if part == RESIDUAL else part.replace("-", "_"): False for part in self.without}
        return NETWORKS[self.network](self.size, self.inputs, self.outputs, **switches)


def write_tensors(path: Path, kind: str, tensors: Tensors, record: dict[str, Any]) -> None:
    tensors = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    text = json.dumps(record)
    metadata = {"format": kind, "version": str(VERSION), "record": text, "checksum": _checksum(text, tensors)}
    with atomic_path(path) as temporary:
        temporary.write_bytes(save(tensors, metadata))


def read_tensors(source: FilePath, kind: str) -> tuple[Tensors, dict[str, Any]]:
    path = input_file(source, "weights", [SUFFIX])
    with reading(path):
        try:
            opened = safe_open(path, "pt")
        except SafetensorError as error:
            raise damaged(path, "it is not a whole safetensors file") from error
        with opened as file:
            metadata = file.metadata() or {}
            if metadata.get("format") != kind:
                raise FileError(f"{path}: these are not navlib's weights. Give a file that `train` finished.")
            if int(metadata["version"]) > VERSION:
                raise VersionError(
                    f"{path}: the weights are of version {metadata['version']}, and this navlib reads version "
                    f"{VERSION}. Upgrade navlib."
                )
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        if _checksum(metadata["record"], tensors) != metadata["checksum"]:
            raise damaged(path, "its checksum is wrong")
        return tensors, json.loads(metadata["record"])


def prefixed(prefix: str, tensors: Tensors) -> Tensors:
    return {f"{prefix}.{name}": tensor for name, tensor in tensors.items()}


def under(prefix: str, tensors: Tensors) -> Tensors:
    return {name.partition(".")[2]: tensor for name, tensor in tensors.items() if name.startswith(f"{prefix}.")}


def _checksum(text: str, tensors: Tensors) -> str:
    value = zlib.crc32(text.encode())
    for name in sorted(tensors):
        value = zlib.crc32(tensors[name].reshape(-1).view(torch.uint8).numpy().data, value)
    return f"{value:08x}"
