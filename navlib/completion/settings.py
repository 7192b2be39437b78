"""What a training run is asked to do. Needs no torch."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field

from navlib.errors import NavlibError

NAMES = ("foldingnet", "pcn", "topnet", "grnet", "pointr", "adapointr", "atlasnet", "msn", "sparenet", "msenet")
SIZES = ("small", "paper")
FRAMES = ("search", "equivariant", "centred", "paper")
VIEWS = ("camera", "crop", "depth", "stored")
ROTATIONS = ("none", "z", "so3")
ABLATIONS = ("multi-scope", "partial-input")
PRECISIONS = ("32", "bf16", "16")
LEAST_INPUTS, MOST_OUTPUTS = 64, 16_384


def check_choice(what: str, value: object, choices: Collection[str]) -> None:
    if value not in choices:
        raise NavlibError(f"There is no {what} called {value!r}. Choose from: {', '.join(choices)}.")


def check_shape(size: str, inputs: int, outputs: int) -> None:
    check_choice("size", size, SIZES)
    if not (LEAST_INPUTS <= inputs < outputs <= MOST_OUTPUTS and outputs >= 256 and outputs.bit_count() == 1):
        raise NavlibError(
            f"A network cannot take {inputs} points and give {outputs}. Give {LEAST_INPUTS} or more inputs, "
            f"and more outputs: a power of two from 256 to {MOST_OUTPUTS:,}."
        )


@dataclass(frozen=True)
class Augmentation:
    """How a partial cloud is made from a shape. What is None takes the data's default."""

    views: str | None = None
    visible: tuple[float, float] | None = None  # the range of the share seen, for crop and camera views
    rotation: str = "none"
    noise: float | None = None  # each cloud's deviation along each axis is uniform from 0 to this, in mm
    outliers: float | None = None  # each cloud's share of stray points is uniform from 0 to this

    def __post_init__(self) -> None:
        check_choice("kind of view", "crop" if self.views is None else self.views, VIEWS)
        check_choice("rotation", self.rotation, ROTATIONS)
        if self.visible is not None and not 0.02 <= self.visible[0] <= self.visible[1] <= 1:
            raise NavlibError(f"The visible range {self.visible} is invalid. Give two shares from 0.02 to 1, in order.")
        if not 0 <= (self.noise or 0) < math.inf:
            raise NavlibError(f"A noise of {self.noise} is invalid. Give 0 mm or more.")
        if not 0 <= (self.outliers or 0) <= 0.5:
            raise NavlibError(f"An outlier share of {self.outliers} is invalid. Give 0 to 0.5.")


@dataclass(frozen=True)
class Budget:
    """Training ends at the first limit reached. With none, `small` gets 10 minutes and `paper` its recipe's epochs."""

    minutes: float | None = None  # of training steps, without preparation, validation and waiting for a core
    samples: int | None = None

    def __post_init__(self) -> None:
        if any(limit is not None and not 0 < limit < math.inf for limit in (self.minutes, self.samples)):
            raise NavlibError("A budget must be positive. Give --minutes or --samples a number over 0.")

    def spent(self, seconds: float, samples: int) -> float:
        """The share used, from 0 to 1."""
        return min(max(seconds / 60 / (self.minutes or math.inf), samples / (self.samples or math.inf)), 1.0)

    def __str__(self) -> str:
        limits = [self.minutes and f"{self.minutes:g} minutes", self.samples and f"{self.samples:,} samples"]
        return " or ".join(str(limit) for limit in limits if limit)


@dataclass(frozen=True)
class Settings:
    """All that decides what is learned. What is None takes the default of the data or of the network."""

    network: str
    size: str = "small"
    points: tuple[int, int] | None = None  # in and out
    frame: str | None = None
    augmentation: Augmentation = field(default_factory=Augmentation)
    budget: Budget = field(default_factory=Budget)
    batch: int | None = None  # clouds a step on each device
    without: tuple[str, ...] = ()  # MSENet's ablations
    searches: int = 2000  # captures to run the pose search on, for the frame "search"
    seed: int = 0

    def __post_init__(self) -> None:
        check_choice("network", self.network, NAMES)
        check_shape(self.size, *(self.points or (512, 2048)))
        check_choice("frame", "search" if self.frame is None else self.frame, FRAMES)
        for part in self.without:
            check_choice("ablation", part, ABLATIONS)
        if self.without and self.network != "msenet":
            raise NavlibError(f"{self.network} has no ablations. Leave out --without, or train msenet.")
        if self.batch is not None and self.batch < 2:
            raise NavlibError(f"A batch of {self.batch} is too small for batch norm. Give 2 or more.")
        if self.searches < 1 or not 0 <= self.seed < 2**32:
            raise NavlibError("Give 1 or more searches, and a seed from 0 to 2^32 - 1.")


@dataclass(frozen=True)
class Hardware:
    """Where training runs. A GPU is used if there is one. A run may resume on other hardware."""

    devices: int = 1  # GPUs, or else CPU processes, on each node
    nodes: int = 1
    precision: str | None = None  # by default bf16 on a GPU that has it, and otherwise 32
    workers: int | None = None  # loader processes for each device; by default none on the CPU and up to 8 for a GPU

    def __post_init__(self) -> None:
        check_choice("precision", "32" if self.precision is None else self.precision, PRECISIONS)
        if min(self.devices, self.nodes) < 1 or (self.workers or 0) < 0:
            raise NavlibError("Give 1 or more devices and nodes, and 0 or more workers.")
