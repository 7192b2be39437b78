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
    """How training makes a partial point cloud of a shape. What is None takes the data's default.

    Args:
        views: "camera" for a simulated sensor, "crop" for the liver paper's crops, "depth" for eight fixed depth
            images of each shape, or "stored" for the data's own scans.
        visible: The range of the share of the surface that is seen, for camera and crop views.
        rotation: "none", "z" or "so3": how shapes are turned, which matters in the frames "centred" and "paper".
        noise: Each cloud's standard deviation along each axis is uniform from 0 to this, in mm.
        outliers: Each cloud's share of stray points is uniform from 0 to this.

    Example:
        >>> settings = Settings("pcn", augmentation=Augmentation("crop", visible=(0.2, 0.5), noise=2.0))
    """

    views: str | None = None
    visible: tuple[float, float] | None = None
    rotation: str = "none"
    noise: float | None = None
    outliers: float | None = None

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
    """When training ends: at the first limit reached. The learning rate's schedule stretches to fit.

    With neither limit, the size "small" gets 10 minutes, and "paper" its authors' number of epochs.

    Args:
        minutes: Of training steps, without preparation, validation and waiting for a core.
        samples: The number of examples, over all devices.

    Example:
        >>> settings = Settings("msenet", budget=Budget(minutes=30))
    """

    minutes: float | None = None
    samples: int | None = None

    def __post_init__(self) -> None:
        if any(limit is not None and not 0 < limit < math.inf for limit in (self.minutes, self.samples)):
            raise NavlibError("A budget must be positive. Give `minutes` or `samples` a number over 0.")

    def spent(self, seconds: float, samples: int) -> float:
        """The share used, from 0 to 1."""
        return min(max(seconds / 60 / (self.minutes or math.inf), samples / (self.samples or math.inf)), 1.0)

    def __str__(self) -> str:
        limits = [self.minutes and f"{self.minutes:g} minutes", self.samples and f"{self.samples:,} samples"]
        return " or ".join(str(limit) for limit in limits if limit)


@dataclass(frozen=True)
class Settings:
    """All that decides what a network learns. What is None takes the default of the data or of the network.

    Args:
        network: A name in `NETWORKS`.
        size: "small", which learns in minutes on a CPU, or "paper", the authors' own.
        points: How many points go in, and how many come out.
        frame: How the input is placed: "search" (the default for simulations), "equivariant" (for all other data),
            "centred" or "paper".
        augmentation: How partial point clouds are made.
        budget: When training ends.
        batch: Clouds in each step, on each device.
        without: MSENet's ablations: "multi-scope" and "partial-input".
        searches: On how many captures the pose search is run, for the frame "search".
        seed: The same seed gives the same examples and starting weights.

    Example:
        >>> settings = Settings("adapointr", points=(2048, 8192), budget=Budget(samples=50_000))
    """

    network: str
    size: str = "small"
    points: tuple[int, int] | None = None
    frame: str | None = None
    augmentation: Augmentation = field(default_factory=Augmentation)
    budget: Budget = field(default_factory=Budget)
    batch: int | None = None
    without: tuple[str, ...] = ()
    searches: int = 2000
    seed: int = 0

    def __post_init__(self) -> None:
        check_choice("network", self.network, NAMES)
        check_shape(self.size, *(self.points or (512, 2048)))
        check_choice("frame", "search" if self.frame is None else self.frame, FRAMES)
        for part in self.without:
            check_choice("ablation", part, ABLATIONS)
        if self.without and self.network != "msenet":
            raise NavlibError(f"{self.network} has no ablations. Leave out `without`, or train msenet.")
        if self.batch is not None and self.batch < 2:
            raise NavlibError(f"A batch of {self.batch} is too small for batch norm. Give 2 or more.")
        if self.searches < 1 or not 0 <= self.seed < 2**32:
            raise NavlibError("Give 1 or more searches, and a seed from 0 to 2^32 - 1.")


@dataclass(frozen=True)
class Hardware:
    """Where training runs. A GPU is used if there is one. A run may resume on other hardware.

    Args:
        devices: GPUs, or else CPU processes, on each node.
        nodes: Machines, whose processes SLURM or torchrun starts.
        precision: "32", "bf16" or "16". By default "bf16" on a GPU that has it, and otherwise "32".
        workers: Loader processes for each device. By default none on the CPU, and up to 8 for a GPU.

    Example:
        >>> hardware = Hardware(devices=4, precision="bf16")
    """

    devices: int = 1
    nodes: int = 1
    precision: str | None = None
    workers: int | None = None

    def __post_init__(self) -> None:
        check_choice("precision", "32" if self.precision is None else self.precision, PRECISIONS)
        if min(self.devices, self.nodes) < 1 or (self.workers or 0) < 0:
            raise NavlibError("Give 1 or more devices and nodes, and 0 or more workers.")
