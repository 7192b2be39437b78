"""A complete shape, and a collection of them split for training."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from navlib.arrays import Floats, Indices
from navlib.completion.settings import Augmentation
from navlib.errors import NavlibError
from navlib.simulation.sampling import draw_faces, points_on_faces


@dataclass(frozen=True, eq=False)
class Shape:
    """A triangle mesh, or only points if there are no faces."""

    vertices: Floats
    faces: Indices | None = None
    group: str = ""  # such as "aneurysm"
    scans: Sequence[Path] = ()  # partial clouds that came with it
    front: Floats | None = None  # the direction towards the surgeon
    views: dict[tuple[int, int], Floats] = field(default_factory=dict, init=False, repr=False)  # those rendered so far

    def __call__(self) -> "Shape":
        """A shape in memory is its own reader."""
        return self

    def sample(self, count: int, rng: np.random.Generator) -> Floats:
        """Points of the whole surface, in random order."""
        if self.faces is None:
            return np.resize(self.vertices[rng.permutation(len(self.vertices))], (count, 3)).astype(float)
        return points_on_faces(rng, self.vertices, draw_faces(rng, self.vertices, self.faces, count))


Reader = Callable[[], Shape]
Splits = dict[str, list[Reader]]


@dataclass(frozen=True, eq=False)
class Shapes:
    name: str  # for messages
    kind: str
    splits: Splits  # "train", "validation" and "test"
    fingerprint: int  # tells this data from other data, wherever it is stored
    paper_points: tuple[int, int]  # in and out, at the size `paper`
    augmentation: Augmentation = field(default_factory=lambda: Augmentation("depth"))
    at_rest: Shape | None = None  # the organ of which every shape is a deformation

    def split(self, name: str) -> list[Reader]:
        if not self.splits[name]:
            raise NavlibError(
                f"{self.name}: there are no shapes for the split {name!r}. "
                "Give at least 10 simulations, 3 patients or 3 meshes."
            )
        return self.splits[name]


def split_by_owner(readers: Sequence[Reader], owners: Sequence[str]) -> Splits:
    """Split 8:1:1 by owner, such as the patient, so that none is on both sides. The split never varies."""
    shuffled = sorted(set(owners), key=lambda owner: (fingerprint(owner), owner))
    held = max(round(len(shuffled) / 10), 1) if len(shuffled) >= 3 else 0
    names = dict.fromkeys(shuffled[:held], "test") | dict.fromkeys(shuffled[held : 2 * held], "validation")
    splits: Splits = {"train": [], "validation": [], "test": []}
    for reader, owner in zip(readers, owners, strict=True):
        splits[names.get(owner, "train")].append(reader)
    return splits


def fingerprint(*parts: str | Floats) -> int:
    value = 0
    for part in parts:
        value = zlib.crc32(part.encode() if isinstance(part, str) else part.tobytes(), value)
    return value
