"""Greedy sampling: take the point of highest score, lower the scores near it, and repeat.

The score is the squared distance to the nearest sample for farthest points, and minus the density for minimum density
sampling. A new sample visits only the boxes in which it can change a score. Of equal scores the lowest index wins.
"""

from typing import Any

import numpy as np

from navlib._runtime.threads import split_range
from navlib.arrays import Floats, Indices
from navlib.ops.cpu.forest import build_forest, inner, kernel, squared_distances, squared_gap
from navlib.ops.cpu.lanes import LANES, lane_numbers, largest, load, maximum, minimum, repeat, smallest, store, where


def farthest_points(points: Floats, count: int) -> Indices:
    return _greedy(points, count, None, None, 0.0)


def minimum_density_points(points: Floats, count: int, falloff: Floats, weights: Floats, cutoff: float) -> Indices:
    return _greedy(points, count, falloff, weights, cutoff)


def _greedy(points: Floats, count: int, falloff: Floats | None, weights: Floats | None, cutoff: float) -> Indices:
    chosen = np.empty((len(points), count), np.int64)
    # A few samples would not repay a deep tree.
    forest = build_forest(points, 8 * LANES * points.shape[1] // count)
    if weights is not None:
        weights = np.take_along_axis(weights, forest.order, axis=1)
    split_range(_sample, len(points), *forest, falloff, weights, cutoff, chosen, grain=1024 // count)
    return chosen


@inner
def _decay(exponents: Any) -> Any:
    """exp(-x) for x up to about 100, as the 256th power of a Taylor series: LLVM has no vector exponential."""
    small = exponents * (-1 / 256)
    value = repeat(1, small)
    for term in range(9, 0, -1):
        value = value * (small * (1 / term)) + 1
    for _ in range(8):
        value = value * value
    return value


@kernel
def _sample(
    first: int,
    last: int,
    all_xyz: Floats,
    all_order: Indices,
    all_nodes: Indices,
    all_boxes: Floats,
    sizes: Indices,
    falloff: Floats | None,
    weights: Floats | None,
    cutoff: float,
    chosen: Indices,
) -> None:
    count = all_order.shape[1] - LANES
    scores, place = np.empty(count + LANES, all_xyz.dtype), np.empty(count, np.int32)
    for cloud in range(first, last):
        xyz, order, nodes, boxes = all_xyz[cloud], all_order[cloud], all_nodes[cloud], all_boxes[cloud]
        top_score = np.empty(sizes[cloud], xyz.dtype)  # The highest score under each node,
        top_point = np.empty(sizes[cloud], np.int32)  # and the point that has it.
        visited = np.empty(sizes[cloud], np.int32)
        scores[:] = np.inf if falloff is None else 0
        top_score[:] = np.inf
        for at in range(count):
            place[order[at]] = at
        top_point[0] = 0
        heaviest = 0.0 if weights is None else np.float64(weights[cloud].max())
        for step in range(chosen.shape[1]):
            chosen[cloud, step] = top_point[0]
            sample = place[top_point[0]]
            scores[sample] = -np.inf
            x, y, z = xyz[0, sample], xyz[1, sample], xyz[2, sample]
            reach = cutoff
            if weights is not None and step and top_score[0] < 0:
                # Further off, a sample adds less than the rounding of even the least density.
                reach = min(cutoff, np.log(4 * heaviest / np.finfo(xyz.dtype).eps / -np.float64(top_score[0])))
            visited[0], done, reached = 0, 0, 1
            while done < reached:
                node = visited[done]
                done += 1
                start, end, left = nodes[node, 0], nodes[node, 1], nodes[node, 2]
                if left:
                    for child in range(left, left + 2):
                        gap = squared_gap(boxes, child, x, y, z)
                        if falloff is None:
                            affected = gap < top_score[child]
                        else:
                            affected = (step == 0) | (gap * falloff[cloud] < reach)
                        visited[reached] = child
                        reached += affected | ((nodes[child, 0] <= sample) & (sample < nodes[child, 1]))
                    continue
                top = repeat(-np.inf, xyz)
                for at in range(start, end, LANES):
                    squared, before = squared_distances(xyz, at, x, y, z), load(scores, at)
                    after = minimum(before, squared)
                    if falloff is not None and weights is not None:
                        exponents = squared * falloff[cloud]
                        added = _decay(minimum(exponents, cutoff)) * load(weights, (cloud, at))
                        after = where(exponents < cutoff, before - added, before)
                    inside = lane_numbers() < end - at
                    store(scores, at, where(inside, after, before))
                    top = maximum(top, where(inside, after, -np.inf))
                top_score[node] = largest(top)
                holder = repeat(count, order)
                for at in range(start, end, LANES):
                    on_top = (lane_numbers() < end - at) & (load(scores, at) == top_score[node])
                    holder = where(on_top & (load(order, at) < holder), load(order, at), holder)
                top_point[node] = smallest(holder)
            for back in range(reached - 1, -1, -1):
                node = visited[back]
                left = nodes[node, 2]
                if left:
                    tie_to_right = (top_score[left + 1] == top_score[left]) & (top_point[left + 1] < top_point[left])
                    child = left + ((top_score[left + 1] > top_score[left]) | tie_to_right)
                    top_score[node], top_point[node] = top_score[child], top_point[child]
