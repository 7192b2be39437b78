"""The partial clouds of the liver completion paper and of MSENet's IntrA data set."""

import numpy as np
from numpy.typing import ArrayLike

from navlib.arrays import Floats, Indices
from navlib.camera import Camera
from navlib.errors import NavlibError
from navlib.ops import farthest_points
from navlib.simulation.camera import depth_points
from navlib.simulation.lattice import CORNERS
from navlib.simulation.sampling import Seed, checked_mesh, random_direction

TEST_VIEWPOINTS = 2.0 * CORNERS - 1
PCN_IMAGE = (2 * float(np.degrees(np.arctan(80 / 100))), 160, 120)  # a focal length of 100 pixels


def crop(complete: Floats, viewpoint: ArrayLike, removed: int, count: int = 2048) -> Floats:
    """Remove the points nearest to a viewpoint, and thin the rest to `count` by farthest points.

    The viewpoint is in the frame where the cloud is centred and has radius 1. The result is in the cloud's own frame.
    """
    complete = np.asarray(complete)
    if removed < 0 or not 0 < count <= len(complete) - removed:
        raise NavlibError(f"Removing {removed} of {len(complete)} points cannot leave {count}: ask for fewer.")
    centred = np.array(complete.T, float, order="C")  # numpy is slow along an axis of three
    centred -= centred.mean(axis=1, keepdims=True)
    eye = np.sqrt(np.square(centred).sum(axis=0).max()) * np.asarray(viewpoint)
    rest = complete.take(np.argsort(np.square(centred - eye[:, None]).sum(axis=0))[removed:], axis=0)
    return rest[farthest_points(rest, count)]


def random_crop(complete: Floats, seed: Seed = None, count: int = 2048) -> Floats:
    """The paper's training input: a quarter to three quarters removed, from a random viewpoint on the unit sphere."""
    rng = np.random.default_rng(seed)
    removed = int(rng.integers(len(complete) // 4, 3 * len(complete) // 4 + 1))
    return crop(complete, random_direction(rng), removed, count)


def depth_views(vertices: Floats, faces: Indices, seed: Seed = None, views: int = 8, count: int = 512) -> Floats:
    """(views, count, 3) points back-projected from depth images taken all round, in the mesh's frame.

    A view of fewer than `count` pixels repeats some.
    """
    if min(views, count) < 1:
        raise NavlibError(f"{views} views of {count} points were asked for: give positive numbers.")
    rng = np.random.default_rng(seed)
    vertices, faces = checked_mesh(vertices, faces)
    middle = (vertices.min(axis=0) + vertices.max(axis=0)) / 2
    diagonal = np.linalg.norm(np.ptp(vertices, axis=0))
    clouds = []
    for _ in range(10 * views):
        camera = Camera.looking_at(middle, middle + diagonal * random_direction(rng), *PCN_IMAGE)
        points = depth_points(camera, vertices, faces)
        if len(points):
            clouds.append(np.resize(rng.permutation(points), (count, 3)))
        if len(clouds) == views:
            return np.array(clouds)
    raise NavlibError("The mesh fills no pixel of a depth image: remove any parts that lie far from the rest.")
