"""Minimum spanning trees by Prim's method."""

import numpy as np

from navlib._runtime.threads import split_range
from navlib.arrays import Floats, Indices
from navlib.ops.cpu.forest import kernel, squared_distances
from navlib.ops.cpu.lanes import LANES, lane_numbers, load, minimum, repeat, smallest, store, where


def spanning_tree(points: Floats) -> Indices:
    batch, count, _ = points.shape
    xyz = np.zeros((batch, 3, count + LANES), points.dtype)
    xyz[:, :, :count] = points.transpose(0, 2, 1)
    parents = np.zeros((batch, count + LANES), np.int32)
    split_range(_grow, batch, xyz, parents, grain=1_000_000 // count**2)
    return parents[:, :count].astype(np.int64)


@kernel
def _grow(first: int, last: int, all_xyz: Floats, parents: Indices) -> None:
    count = parents.shape[1] - LANES
    reach = np.empty(count + LANES, all_xyz.dtype)  # Squared distance to the tree so far; -1 once in it.
    for cloud in range(first, last):
        xyz = all_xyz[cloud]
        reach[:count], reach[count:] = np.inf, -1
        newest = 0
        for _ in range(count - 1):
            reach[newest] = -1
            x, y, z = xyz[0, newest], xyz[1, newest], xyz[2, newest]
            least, holder = repeat(np.inf, xyz), lane_numbers()
            for at in range(0, count, LANES):
                squared, before = squared_distances(xyz, at, x, y, z), load(reach, at)
                store(parents, (cloud, at), where(squared < before, newest, load(parents, (cloud, at))))
                store(reach, at, minimum(squared, before))
                outside = where(before < 0, np.inf, minimum(squared, before))
                holder, least = where(outside < least, lane_numbers() + at, holder), minimum(outside, least)
            newest = smallest(where(least == smallest(least), holder, count))
