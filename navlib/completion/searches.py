"""Run the real pose search on training captures, so that a network learns from its real errors."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from tqdm import tqdm

from navlib import poses
from navlib.arrays import Floats
from navlib.completion.augmentation import partial_cloud
from navlib.completion.examples import Examples, Searched
from navlib.completion.shapes import Shapes, fingerprint
from navlib.completion.template import Template, centred
from navlib.errors import NavlibError
from navlib.io.files import atomic_path, reading
from navlib.ops.threads import thread_map
from navlib.registration.organ import Organ
from navlib.simulation.sampling import random_pose

VERSION = 2
CHUNK = 20  # searches in each file, and the most that a kill loses
LEAST_POINTS = 2048


def stored_template(shapes: Shapes, folder: Path) -> Template:
    if shapes.template is None or shapes.template.faces is None:
        raise NavlibError(
            f"{shapes.name}: the pose search needs simulations of one organ, from `navlib simulate`. "
            "Use --frame equivariant."
        )
    path = folder / f"{shapes.fingerprint:08x}.organ"
    if not path.exists():
        Template.from_surface(shapes.template.vertices, shapes.template.faces).organ.save(path)
    return Template(Organ.load(path))


def search_examples(examples: Examples, template: Template, count: int, data: int, folder: Path) -> Examples:
    """These examples, drawn from `count` searched captures. Those that `folder` holds are not searched again."""
    points = max(examples.inputs, LEAST_POINTS)
    name = fingerprint(repr((VERSION, data, examples.augmentation, examples.seed, points)))

    def search(number: int) -> tuple[Floats, Floats]:
        rng, shape = np.random.default_rng([*examples.seed, number, 2]), number % len(examples.readers)
        cloud = partial_cloud(examples.readers[shape](), shape, points, examples.augmentation, rng)
        unknown = random_pose(rng, "so3", shift=100.0)
        found = template.register(poses.apply(unknown, cloud)).rigid
        pose = centred(np.linalg.inv(unknown) @ found, template.organ.centre)
        return np.resize(cloud, (points, 3)).astype(np.float32), pose

    clouds: list[Floats] = []
    placed: list[Floats] = []
    with tqdm(desc="Searching poses", total=count, leave=False) as bar:
        for first in range(0, count, CHUNK):
            numbers = range(first, min(first + CHUNK, count))
            path = folder / f"{name:08x}-{first}-{numbers.stop}.npz"
            if not path.exists():
                new_clouds, new_poses = zip(*thread_map(search, numbers), strict=True)
                with atomic_path(path) as temporary:
                    np.savez(temporary, clouds=new_clouds, poses=new_poses)
            with reading(path), np.load(path) as stored:
                clouds += list(stored["clouds"])
                placed += list(stored["poses"])
            bar.update(len(numbers))
    return replace(examples, searched=Searched(clouds, np.array(placed)))
