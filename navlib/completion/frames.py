"""From a partial cloud in millimetres to a network's input, and back. Training and inference both go through here."""

from dataclasses import dataclass

import numpy as np

from navlib import ops
from navlib.arrays import Floats, Indices

_CANDIDATES = 16  # a dense cloud is first thinned to this many times the points wanted
_FAR = 10.0  # times the cloud's size. Beyond lie marks for missing depth, which would turn the frame
_NORMALS, _NEIGHBOURS = 128, 12


@dataclass(frozen=True, eq=False)
class Placement:
    """A network's frame, as seen from the caller's."""

    centre: Floats
    axes: Floats  # its unit axes, as columns
    scale: float  # mm to its unit

    def into(self, points: Floats) -> Floats:
        return ((points - self.centre) @ self.axes / self.scale).astype(np.float32)

    def back(self, points: Floats) -> Floats:
        return points.astype(float) * self.scale @ self.axes.T + self.centre


def place(frame: str, points: Floats, scale: float, pose: Floats | None = None) -> Placement:
    """The placement of resampled points. The frame "search" is given by a 4x4 `pose`."""
    if pose is not None:
        return Placement(pose[:3, 3], pose[:3, :3], scale)
    return Placement(points.mean(axis=0), equivariant_axes(points) if frame == "equivariant" else np.eye(3), scale)


def paper_placement(complete: Floats) -> Placement:
    """The papers' frame, centred on the true shape and scaled to its radius. No user has either."""
    centre = np.einsum("ni->i", complete) / len(complete)
    return Placement(centre, np.eye(3), float(_from_centroid(complete).max()))


def resample(cloud: Floats, count: int) -> Floats:
    """`count` evenly spread points, whatever the cloud's pose, order and repeats. Too few are repeated."""
    cloud = np.asarray(cloud, float)
    if len(cloud) > _CANDIDATES * count:
        cloud = cloud[_outermost_first(cloud)[np.linspace(0, len(cloud) - 1, _CANDIDATES * count).astype(int)]]
    cloud = _distinct(cloud)
    cloud = cloud.compress(_from_centroid(cloud) <= _FAR * spread(cloud), axis=0)
    cloud = cloud.take(_outermost_first(cloud), axis=0)
    return np.resize(cloud[ops.farthest_points(cloud, min(count, len(cloud)))], (count, 3))


def _distinct(cloud: Floats) -> Floats:
    """Sorted, and each point once."""
    cloud = cloud.take(np.argsort(cloud[:, 2]), axis=0)
    if np.diff(cloud[:, 2]).all():  # as is usual, and then the slow sort is not needed
        return cloud
    cloud = cloud[np.lexsort(cloud.T)]
    return cloud[np.r_[True, (cloud[1:] != cloud[:-1]).any(axis=1)]]


def _from_centroid(cloud: Floats) -> Floats:
    offsets = cloud - np.einsum("ni->i", cloud) / len(cloud)  # einsum is the quick way along an axis of three
    return np.sqrt(np.einsum("ni,ni->n", offsets, offsets))


def _outermost_first(cloud: Floats) -> Indices:
    return np.argsort(-_from_centroid(cloud))


def spread(points: Floats) -> float:
    """A cloud's size: the median distance from its centroid."""
    return float(np.median(_from_centroid(points)))


def equivariant_axes(points: Floats) -> Floats:
    """Right-handed axes that turn with a resampled cloud, so that a network sees the same input in any pose.

    z is the mean normal, each taken on the convex side: roughly where the viewer was, so the hidden wall lies at -z.
    x is the longest direction across it, towards the longer tail.
    """
    offsets = points - points.mean(axis=0)
    offsets = offsets / np.sqrt(np.vecdot(offsets, offsets).mean())
    patches = offsets[ops.knn(offsets[:_NORMALS], offsets, _NEIGHBOURS)[1]]
    patches -= patches.mean(axis=1, keepdims=True)
    normals = np.linalg.eigh(patches.mT @ patches)[1][..., 0]
    heights = np.vecdot(patches, normals[:, None])
    aside = np.vecdot(patches, patches) - heights**2
    # How well a bowl fits each patch, from -1 to 1. Its sign flips with the normal's, so their product has none.
    bowl = (heights * aside).mean(axis=1) / (heights.std(axis=1) * aside.std(axis=1) + 1e-12)
    z = -bowl @ normals
    if np.linalg.norm(z) < 1e-2:  # a plane, whose two sides are alike
        z = np.linalg.eigh(offsets.T @ offsets)[1][:, 0]
    z /= np.linalg.norm(z)
    across = np.linalg.svd(z[None])[2][1:]
    flat = offsets @ across.T
    x = np.linalg.eigh(flat.T @ flat)[1][:, 1] @ across
    x *= np.copysign(1, np.sum((offsets @ x) ** 3))
    return np.column_stack([x, np.cross(z, x), z])
