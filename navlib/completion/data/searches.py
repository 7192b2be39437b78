"""Run the real pose search on training captures, so that a network learns from its real errors."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from navlib import poses
from navlib.completion.data.augmentation import partial_cloud
from navlib.completion.data.examples import Examples, Searched
from navlib.completion.data.shapes import Shapes, fingerprint
from navlib.completion.pose_search import centred, on_organ, organ_of_surface, search
from navlib.errors import NavlibError
from navlib.io.resuming import cached_map
from navlib.model.organ import Organ
from navlib.simulation.sampling import random_pose

VERSION = 4
CHUNK = 20  # searches in each file, and the most that a kill loses
LEAST_POINTS = 2048


def prepared_organ(shapes: Shapes, folder: Path) -> Organ:
    if shapes.at_rest is None or shapes.at_rest.faces is None:
        raise NavlibError(
            f"{shapes.name}: the pose search needs simulations of one organ, from `simulate`. "
            "Give `frame='equivariant'`."
        )
    path = folder / f"{shapes.fingerprint:08x}.organ"
    if not path.exists():
        organ_of_surface(shapes.at_rest.vertices, shapes.at_rest.faces).save(path)
    return Organ.load(path)


def search_examples(examples: Examples, organ: Organ, count: int, data: int, folder: Path) -> Examples:
    """These examples, drawn from `count` searched captures. Those that `folder` holds are not searched again."""
    points = max(examples.inputs, LEAST_POINTS)
    name = fingerprint(repr((VERSION, data, examples.augmentation, examples.seed, points)))

    def searched(number: int) -> tuple[Any, ...]:
        rng, shape = np.random.default_rng([*examples.seed, number, 2]), number % len(examples.readers)
        cloud = partial_cloud(examples.readers[shape](), shape, points, examples.augmentation, rng)
        unknown = random_pose(rng, "so3", shift=100.0)
        capture = poses.apply(unknown, cloud)
        found = search(organ, capture)
        pose = centred(np.linalg.inv(unknown) @ found.rigid, organ.centre)
        padded = np.resize(cloud, (points, 3)).astype(np.float32)
        return padded, pose, found.trusted, np.resize(on_organ(found, capture), points)

    def path(numbers: range) -> Path:
        return folder / f"{name:08x}-{numbers.start}-{numbers.stop}.npz"

    return replace(examples, searched=Searched(*cached_map("Searching poses", searched, count, CHUNK, path)))
