"""The pose search, which brings a capture into the frame of a patient's organ."""

import numpy as np
from numpy.typing import ArrayLike

from navlib import poses
from navlib._runtime.blas import one_blas_thread
from navlib.arrays import Floats, Indices, Mask
from navlib.completion.accuracy import gaps
from navlib.errors import UntrustedError
from navlib.io.arguments import checked_pose
from navlib.model.organ import Organ
from navlib.registration.capture import MIN_POINTS, Capture
from navlib.registration.method import solve
from navlib.registration.problem import Problem
from navlib.registration.result import Registration
from navlib.simulation.sampling import sample_surface
from navlib.simulation.solid import Solid, area_vectors, voxel_grid

CLUTTER_MM = 12.0  # from the fitted organ: four times the most noise that training adds by default


def organ_of_surface(vertices: Floats, faces: Indices) -> Organ:
    """From the surface of a simulated data set. It is closed already, so no libigl is needed to repair it."""
    from scipy import ndimage

    vertices = np.asarray(vertices, float)
    origin, spacing, shape = voxel_grid(vertices)
    area = np.linalg.norm(area_vectors(vertices, faces), axis=1).sum()
    points = sample_surface(vertices, faces, int(50 * area / spacing**2), seed=0)[0]
    skin = np.zeros(shape, bool)
    skin[tuple(np.rint((points - origin) / spacing).astype(int).T)] = True
    occupancy = (ndimage.binary_fill_holes(skin) - 0.5 * skin).astype(np.float32)
    with one_blas_thread():
        return Organ.from_solid(Solid(origin, spacing, occupancy, vertices, faces.astype(np.int32)))


def search(organ: Organ, cloud: Floats) -> Registration:
    return solve(Problem(organ, Capture.read(cloud)))


def search_or_refuse(organ: Organ, cloud: Floats, way_round: str) -> Registration:
    """A completion in the wrong pose looks as good as a right one, so none is made from an untrusted fit."""
    result = search(organ, cloud)
    if not result.trusted:
        raise UntrustedError(f"The organ's pose is not trusted. {result.reason} To go on regardless, {way_round}.")
    return result


def on_organ(result: Registration, cloud: Floats) -> Mask:
    """Which points lie near the fitted organ; all of them, if too few do."""
    near = gaps(cloud, result.warp(result.organ.samples.points)) < CLUTTER_MM
    return near if near.sum() >= MIN_POINTS else np.ones_like(near)


def centred(rigid: ArrayLike, centre: Floats) -> Floats:
    """The pose of the frame that has the model's axes, and its origin at `centre`."""
    return checked_pose(rigid, "pose") @ poses.compose(np.eye(3), centre)
