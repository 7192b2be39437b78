"""Partial clouds of a shape: what is seen of it, and what a sensor adds."""

import numpy as np

from navlib.arrays import Floats
from navlib.completion.data.shapes import Shape
from navlib.completion.settings import Augmentation
from navlib.errors import NavlibError
from navlib.io.clouds import read_cloud
from navlib.simulation.protocols import PAPER_VISIBLE, depth_views, random_crop
from navlib.simulation.sensors import Sensor, capture

DEPTH_VIEWS = 8
CROPPED_FROM = 8192


def partial_cloud(
    shape: Shape, number: int, count: int, how: Augmentation, rng: np.random.Generator, sample: Floats | None = None
) -> Floats:
    """A corrupted view of shape `number`, in the shape's own frame, of about `count` points.

    A crop is cut from `sample`, as in the papers, if that is a large enough sample of the shape.
    """
    cloud = _view(shape, number, count, how, rng, sample)
    cloud = cloud + rng.normal(0, rng.uniform(0, how.noise or 0), cloud.shape)
    if not how.outliers:
        return cloud
    strays = rng.permutation(len(cloud))[: int(rng.uniform(0, how.outliers) * len(cloud))]
    reach = 0.2 * np.ptp(cloud, axis=0).max()
    cloud[strays] = rng.uniform(cloud.min(axis=0) - reach, cloud.max(axis=0) + reach, (len(strays), 3))
    return cloud


def depth_view(shape: Shape, number: int, view: int, count: int) -> Floats:
    """One of the eight fixed depth views of shape `number`."""
    if shape.faces is None:
        raise NavlibError("Depth views need meshes, and this data has only points. Give `views='crop'`.")
    key = number * DEPTH_VIEWS + view, count
    if key not in shape.views:
        shape.views[key] = depth_views(shape.vertices, shape.faces, key[0], 1, count)[0].astype(np.float32)
    return shape.views[key].astype(float)


def _view(
    shape: Shape, number: int, count: int, how: Augmentation, rng: np.random.Generator, sample: Floats | None
) -> Floats:
    visible = how.visible or PAPER_VISIBLE
    if how.views == "crop":
        if sample is None or len(sample) < CROPPED_FROM:
            sample = shape.sample(CROPPED_FROM, rng)
        return random_crop(sample[:CROPPED_FROM], rng, count, visible)
    share = rng.uniform(*visible)
    if how.views == "depth":
        return depth_view(shape, number, int(rng.integers(DEPTH_VIEWS)), count)
    if how.views == "camera":
        if shape.faces is None:
            raise NavlibError("Camera views need meshes, and this data has only points. Give `views='crop'`.")
        sensor = Sensor(share, max(count, 2048), noise=0.0, holes=int(rng.integers(3)), pose="none")
        return capture(shape.vertices, shape.faces, sensor, rng, shape.front).cloud
    if not shape.scans:
        raise NavlibError("This data has no stored partial clouds. Give `views='depth'` or 'crop'.")
    return read_cloud(shape.scans[int(rng.integers(len(shape.scans)))])
