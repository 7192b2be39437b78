"""Exact farthest-point sampling. A new sample visits only the boxes in which it can lower a distance."""

import numpy as np

from navlib.arrays import Floats, Indices
from navlib.ops.cpu.forest import build_forest, kernel, squared_gap, squared_lengths
from navlib.ops.cpu.lanes import LANES, lane_numbers, largest, load, maximum, minimum, repeat, smallest, store, where
from navlib.ops.threads import split_range


def farthest_points(points: Floats, count: int) -> Indices:
    chosen = np.empty((len(points), count), np.int64)
    split_range(_sample, len(points), *build_forest(points, 8 * LANES), chosen, grain=1024 // count)
    return chosen


@kernel
def _sample(
    first: int,
    last: int,
    all_xyz: Floats,
    all_order: Indices,
    all_nodes: Indices,
    all_boxes: Floats,
    sizes: Indices,
    chosen: Indices,
) -> None:
    for cloud in range(first, last):
        xyz, order, nodes, boxes = all_xyz[cloud], all_order[cloud], all_nodes[cloud], all_boxes[cloud]
        clearance = np.empty(len(order), xyz.dtype)  # Squared distance to the nearest sample; -1 once taken.
        widest = np.empty(sizes[cloud], xyz.dtype)  # The largest clearance under each node,
        holder = np.empty(sizes[cloud], np.int32)  # and the point that has it.
        visited = np.empty(sizes[cloud], np.int32)
        clearance[:], widest[:] = np.inf, np.inf
        sample = 0
        while order[sample]:
            sample += 1
        for step in range(chosen.shape[1]):
            chosen[cloud, step] = order[sample]
            clearance[sample] = -1
            x, y, z = xyz[0, sample], xyz[1, sample], xyz[2, sample]
            visited[0], done, reached = 0, 0, 1
            while done < reached:
                node = visited[done]
                done += 1
                if nodes[node, 2]:
                    for child in range(nodes[node, 2], nodes[node, 2] + 2):
                        holds_sample = (nodes[child, 0] <= sample) & (sample < nodes[child, 1])
                        visited[reached] = child
                        reached += holds_sample | (squared_gap(boxes, child, x, y, z) < widest[child])
                    continue
                top, top_at = repeat(-2, xyz), lane_numbers()
                for at in range(nodes[node, 0], nodes[node, 1], LANES):
                    squared = squared_lengths(load(xyz, (0, at)) - x, load(xyz, (1, at)) - y, load(xyz, (2, at)) - z)
                    inside, before = lane_numbers() < nodes[node, 1] - at, load(clearance, at)
                    store(clearance, at, where(inside, minimum(before, squared), before))
                    after = where(inside, minimum(before, squared), -2)
                    top_at, top = where(after > top, lane_numbers() + at, top_at), maximum(after, top)
                widest[node] = largest(top)
                holder[node] = smallest(where(top == largest(top), top_at, len(order)))
            for back in range(reached - 1, -1, -1):
                node = visited[back]
                left = nodes[node, 2]
                if left:
                    child = left + (widest[left + 1] > widest[left])
                    widest[node], holder[node] = widest[child], holder[child]
            sample = holder[0]
