"""k-d trees with tight boxes, one for each cloud of a batch."""

from typing import Any, NamedTuple

import numpy as np
from numba import njit

from navlib._runtime import compiling
from navlib._runtime.threads import split_range
from navlib.arrays import Floats, Indices
from navlib.ops.cpu.lanes import LANES, lane_numbers, largest, load, maximum, minimum, repeat, smallest, where

# For helpers that only other kernels call: leaving out the Python wrapper shortens compilation.
inner = njit(no_cpython_wrapper=True, forceinline=True, error_model="numpy")  # type: ignore[call-overload]
kernel = compiling.kernel(error_model="numpy")


class Forest(NamedTuple):
    """The first axis of every array is the cloud. Node 0 is the root, and a parent comes before its children."""

    xyz: Floats  # (clouds, 3, points + LANES), sorted so that each node's points are consecutive
    order: Indices  # (clouds, points + LANES): where each sorted point was in its cloud
    nodes: Indices  # (clouds, nodes, 3): first point, end, and left child (0 in a leaf); the right child is next
    boxes: Floats  # (clouds, nodes, 6): lower corner, upper corner
    sizes: Indices  # (clouds,): nodes in use


def build_forest(clouds: Floats, leaf_size: int) -> Forest:
    batch, count, dimensions = clouds.shape
    forest = Forest(
        np.zeros((batch, 3, count + LANES), clouds.dtype),
        np.zeros((batch, count + LANES), np.int32),
        np.empty((batch, 2 * count, 3), np.int32),
        np.empty((batch, 2 * count, 6), clouds.dtype),
        np.empty(batch, np.int64),
    )
    forest.xyz[:, :dimensions, :count] = clouds.transpose(0, 2, 1)
    split_range(_build, batch, leaf_size, *forest, grain=4096 // count)
    return forest


@kernel
def _build(
    first: int, last: int, leaf_size: int, xyz: Floats, order: Indices, nodes: Indices, boxes: Floats, sizes: Indices
) -> None:
    count = order.shape[1] - LANES
    for cloud in range(first, last):
        for point in range(count):
            order[cloud, point] = point
        nodes[cloud, 0, 0], nodes[cloud, 0, 1] = 0, count
        node, size = 0, 1
        while node < size:
            start, end = np.int64(nodes[cloud, node, 0]), np.int64(nodes[cloud, node, 1])
            widest, width = 0, -1.0
            for axis in range(3):
                low, high = repeat(np.inf, xyz), repeat(-np.inf, xyz)
                for at in range(start, end, LANES):
                    values = where(lane_numbers() < end - at, load(xyz, (cloud, axis, at)), xyz[cloud, axis, start])
                    low, high = minimum(low, values), maximum(high, values)
                boxes[cloud, node, axis], boxes[cloud, node, 3 + axis] = smallest(low), largest(high)
                if largest(high) - smallest(low) > width:
                    widest, width = axis, largest(high) - smallest(low)
            nodes[cloud, node, 2] = 0
            if end - start > leaf_size:
                cut = boxes[cloud, node, widest] + width / 2
                # Swapping every point, wanted or not, is faster than a branch that cannot be predicted.
                middle = np.uint64(start)
                for point in range(np.uint64(start), np.uint64(end)):
                    below = xyz[cloud, widest, point] < cut
                    for axis in range(3):
                        xyz[cloud, axis, point], xyz[cloud, axis, middle] = (
                            xyz[cloud, axis, middle],
                            xyz[cloud, axis, point],
                        )
                    order[cloud, point], order[cloud, middle] = order[cloud, middle], order[cloud, point]
                    middle += np.uint64(below)
                split = np.int64(middle)
                if not start < split < end:  # Copies of one point.
                    split = (start + end) // 2
                nodes[cloud, node, 2] = size
                nodes[cloud, size, 0], nodes[cloud, size, 1] = start, split
                nodes[cloud, size + 1, 0], nodes[cloud, size + 1, 1] = split, end
                size += 2
            node += 1
        sizes[cloud] = size


@inner
def squared_lengths(x: Any, y: Any, z: Any) -> Any:
    return x * x + y * y + z * z


@inner
def squared_gap(boxes: Floats, node: int, x: float, y: float, z: float) -> float:
    """From a point to a node's box. Rounding never makes it exceed the squared distance to a point inside."""
    return squared_lengths(
        x - min(max(x, boxes[node, 0]), boxes[node, 3]),
        y - min(max(y, boxes[node, 1]), boxes[node, 4]),
        z - min(max(z, boxes[node, 2]), boxes[node, 5]),
    )


@inner
def squared_gaps(x: Any, y: Any, z: Any, low: Any, high: Any) -> Any:
    """The same for sixteen points or sixteen boxes. `low` and `high` are corners as (x, y, z)."""
    return squared_lengths(
        x - minimum(maximum(x, low[0]), high[0]),
        y - minimum(maximum(y, low[1]), high[1]),
        z - minimum(maximum(z, low[2]), high[2]),
    )


@inner
def squared_distances(xyz: Floats, at: int, x: float, y: float, z: float) -> Any:
    """From one point to the sixteen that start at column `at`."""
    return squared_lengths(load(xyz, (0, at)) - x, load(xyz, (1, at)) - y, load(xyz, (2, at)) - z)
