"""Training examples. Example i depends on the seed and on i alone, so a run resumes and scales out exactly."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from navlib.arrays import Floats, Indices, Mask
from navlib.completion.data.augmentation import partial_cloud
from navlib.completion.data.shapes import Reader
from navlib.completion.frames import paper_placement, place, resample, spread
from navlib.completion.settings import Augmentation
from navlib.simulation.sampling import random_pose

_CALIBRATION_EXAMPLES = 64


@dataclass(frozen=True, eq=False)
class Searched:
    """Captures, and where the pose search put the organ for each. Capture i is of shape i modulo the shapes."""

    clouds: list[Floats]
    poses: list[Floats]  # from the network's frame, in mm, to each capture's
    trusted: list[bool]
    on_organ: list[Mask]

    def without_clutter(self) -> "Searched":
        clouds = [cloud[kept] for cloud, kept in zip(self.clouds, self.on_organ, strict=True)]
        return replace(self, clouds=clouds, on_organ=[kept[kept] for kept in self.on_organ])


@dataclass(frozen=True, eq=False)
class Examples:
    readers: list[Reader]
    augmentation: Augmentation
    frame: str
    inputs: int
    outputs: int
    true_samples: int
    seed: tuple[int, ...]
    scale: float = 1.0
    searched: Searched | None = None

    def __getitem__(self, index: int) -> tuple[Floats, Floats, float]:
        """The partial and the complete cloud in the network's frame, and the mm to its unit."""
        rng = np.random.default_rng([*self.seed, index])
        number = self._number(index)
        shape = self.readers[number % len(self.readers)]()
        complete = np.concatenate([shape.sample(self.outputs, rng) for _ in range(self.true_samples)])
        if self.searched:
            cloud, pose = self.searched.clouds[number], self.searched.poses[number]
        else:
            turn = random_pose(rng, self.augmentation.rotation)[:3, :3]
            cloud = partial_cloud(shape, number, self.inputs, self.augmentation, rng, complete) @ turn.T
            complete, pose = complete @ turn.T, None
        points = resample(cloud, self.inputs)
        placement = paper_placement(complete) if self.frame == "paper" else place(self.frame, points, self.scale, pose)
        return placement.into(points), placement.into(complete), placement.scale

    def _number(self, index: int) -> int:
        count = len(self.searched.clouds if self.searched else self.readers)
        return int(_shuffled(count, (*self.seed, index // count))[index % count])

    def trusted(self, index: int) -> bool:
        """False if the pose search did not trust this example's pose."""
        return not self.searched or bool(self.searched.trusted[self._number(index)])

    def batch(self, first: int, count: int) -> tuple[Floats, ...]:
        examples = [self[index] for index in range(first, first + count)]
        return tuple(np.array(column, np.float32) for column in zip(*examples, strict=True))

    def calibrate(self) -> tuple[float, tuple[float, float]]:
        """The scale at which nearly every complete shape fits the unit cube, and the range of the partials' sizes."""
        partials, completes, units = replace(self, scale=1.0).batch(0, _CALIBRATION_EXAMPLES)
        sizes = units * [spread(partial) for partial in partials]
        reach = np.percentile(units * np.abs(completes).max(axis=(1, 2)), 90)
        return float(reach), (float(sizes.min()), float(sizes.max()))


@lru_cache(maxsize=4)
def _shuffled(count: int, epoch: tuple[int, ...]) -> Indices:
    return np.random.default_rng([*epoch, 1]).permutation(count)
