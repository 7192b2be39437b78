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
PAPER_VISIBLE = (0.25, 0.75)
PCN_IMAGE = (2 * float(np.degrees(np.arctan(80 / 100))), 160, 120)  # a focal length of 100 pixels


def crop(complete: Floats, viewpoint: ArrayLike, removed: int, count: int = 2048) -> Floats:
    """Make a partial point cloud as the liver completion paper does: remove the points nearest to a viewpoint.

    Args:
        complete: (n, 3) points of the whole surface.
        viewpoint: A point in the frame where the cloud is centred and has radius 1, such as one of `TEST_VIEWPOINTS`.
        removed: How many points to remove.
        count: How many of the rest to keep, by farthest point sampling.

    Returns:
        (count, 3) points, in the cloud's own frame.

    Example:
        >>> partial = crop(complete, TEST_VIEWPOINTS[0], removed=len(complete) // 4)
    """
    complete = np.asarray(complete)
    if removed < 0 or not 0 < count <= len(complete) - removed:
        raise NavlibError(f"Removing {removed} of {len(complete)} points cannot leave {count}: ask for fewer.")
    centred = np.array(complete.T, float, order="C")  # numpy is slow along an axis of three
    centred -= centred.mean(axis=1, keepdims=True)
    eye = np.sqrt(np.square(centred).sum(axis=0).max()) * np.asarray(viewpoint)
    rest = complete.take(np.argsort(np.square(centred - eye[:, None]).sum(axis=0))[removed:], axis=0)
    return rest[farthest_points(rest, count)]


def random_crop(
    complete: Floats, seed: Seed = None, count: int = 2048, visible: tuple[float, float] = PAPER_VISIBLE
) -> Floats:
    """The paper's training input: a `crop` of a random size, from a random viewpoint on the unit sphere.

    Args:
        complete: (n, 3) points of the whole surface.
        seed: A number or a NumPy generator.
        count: How many points to return. If the crop leaves fewer, they are all returned.
        visible: The range of the share of the points that is left.

    Example:
        >>> partial = random_crop(complete, seed=0)
    """
    rng = np.random.default_rng(seed)
    kept = round(rng.uniform(*visible) * len(complete))
    return crop(complete, random_direction(rng), len(complete) - kept, min(count, kept))


def depth_views(vertices: Floats, faces: Indices, seed: Seed = None, views: int = 8, count: int = 512) -> Floats:
    """Partial point clouds from depth images taken all round a mesh, as in PCN and MSENet.

    Args:
        vertices: (n, 3) points of the mesh.
        faces: (m, 3) its triangles.
        seed: A number or a NumPy generator.
        views: How many images, each from a random direction.
        count: Points in each cloud. A view of fewer pixels repeats some.

    Returns:
        (views, count, 3) points in the mesh's frame.

    Example:
        >>> clouds = depth_views(vertices, faces, seed=0)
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
