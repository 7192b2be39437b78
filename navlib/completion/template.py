"""A patient's organ, and the pose search that brings a capture to it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from navlib import poses
from navlib._runtime.blas import one_blas_thread
from navlib.arrays import Floats, Indices, Mask
from navlib.completion.accuracy import gaps
from navlib.errors import NavlibError
from navlib.io.arguments import checked_pose
from navlib.model.organ import Organ
from navlib.registration.capture import MIN_POINTS, Capture
from navlib.registration.method import solve
from navlib.registration.problem import Problem
from navlib.registration.result import Registration
from navlib.simulation.sampling import sample_surface
from navlib.simulation.solid import Solid, area_vectors, voxel_grid

CLUTTER_MM = 12.0  # from the fitted organ: four times the most noise that training adds by default


@dataclass(frozen=True, eq=False)
class Template:
    organ: Organ

    @classmethod
    def from_surface(cls, vertices: Floats, faces: Indices) -> "Template":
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
            return cls(Organ.from_solid(Solid(origin, spacing, occupancy, vertices, faces.astype(np.int32))))

    def register(self, cloud: Floats) -> Registration:
        return solve(Problem(self.organ, Capture.read(cloud)))

    def register_or_refuse(self, cloud: Floats, way_round: str) -> Registration:
        """A completion in the wrong pose looks as good as a right one, so none is made from an untrusted fit."""
        result = self.register(cloud)
        if not result.trusted:
            raise NavlibError(f"The organ's pose is not trusted. {result.reason} To go on regardless, {way_round}.")
        return result


def on_organ(result: Registration, cloud: Floats) -> Mask:
    """Which points are no clutter. All count if the fit leaves too few."""
    near = gaps(cloud, result.warp(result.organ.samples.points)) < CLUTTER_MM
    return near if near.sum() >= MIN_POINTS else np.ones_like(near)


def centred(rigid: ArrayLike, centre: Floats) -> Floats:
    """The pose of the frame that has the model's axes, and its origin at `centre`."""
    return checked_pose(rigid, "pose") @ poses.compose(np.eye(3), centre)
