"""Exact nearest neighbours. Sixteen queries that lie close together walk the tree as one."""

from typing import Any

import numpy as np

from navlib.arrays import Floats, Indices
from navlib.ops.cpu.forest import Forest, build_forest, inner, kernel, squared_gap, squared_lengths
from navlib.ops.cpu.lanes import LANES, any_lane, lane_numbers, load, maximum, minimum, repeat, store, where
from navlib.ops.threads import split_range

_QUERIES_A_PART = 512


def knn(query: Floats, points: Floats, k: int) -> tuple[Floats, Indices]:
    targets = build_forest(points, LANES)
    return _search_forest(targets if query is points else build_forest(query, LANES), targets, k)


def _search_forest(queries: Forest, targets: Forest, k: int) -> tuple[Floats, Indices]:
    batch, count = len(queries.order), queries.order.shape[1] - LANES
    distances, indices = np.empty((batch, count, k), queries.xyz.dtype), np.empty((batch, count, k), np.int64)
    parts = -(-count // _QUERIES_A_PART)
    grain = 32768 // (min(count, _QUERIES_A_PART) * (k + 8))
    split_range(_search, batch * parts, parts, *queries, *targets[:4], distances, indices, grain=grain)
    return distances, indices


@inner
def _insert(best: Floats, found: Indices, squared: Any, index: int) -> None:
    """Put one candidate in its place in each lane's sorted list."""
    rank = len(best) - 1
    moving = squared < load(best, (rank, 0))
    while any_lane(moving):
        ahead = max(rank - 1, 0)
        passes = squared < (load(best, (ahead, 0)) if rank else repeat(-1, best))
        value, owner = where(passes, load(best, (ahead, 0)), squared), where(passes, load(found, (ahead, 0)), index)
        store(best, (rank, 0), where(moving, value, load(best, (rank, 0))))
        store(found, (rank, 0), where(moving, owner, load(found, (rank, 0))))
        moving, rank = passes, ahead


@kernel
def _search(
    first: int,
    last: int,
    parts: int,
    query_xyz: Floats,
    query_order: Indices,
    query_nodes: Indices,
    query_boxes: Floats,
    query_sizes: Indices,
    all_xyz: Floats,
    all_order: Indices,
    all_nodes: Indices,
    all_boxes: Floats,
    distances: Floats,
    indices: Indices,
) -> None:
    k = distances.shape[2]
    best, found = np.empty((k, LANES), distances.dtype), np.empty((k, LANES), np.int32)
    stack = np.empty(all_order.shape[1], np.int32)
    for part in range(first, last):
        cloud, share = part // parts, part % parts
        xyz, order, nodes, boxes = all_xyz[cloud], all_order[cloud], all_nodes[cloud], all_boxes[cloud]
        for leaf in range(query_sizes[cloud] * share // parts, query_sizes[cloud] * (share + 1) // parts):
            if query_nodes[cloud, leaf, 2]:
                continue
            start, count = query_nodes[cloud, leaf, 0], query_nodes[cloud, leaf, 1] - query_nodes[cloud, leaf, 0]
            x = load(query_xyz, (cloud, 0, start))
            y = load(query_xyz, (cloud, 1, start))
            z = load(query_xyz, (cloud, 2, start))
            centre_x = (query_boxes[cloud, leaf, 0] + query_boxes[cloud, leaf, 3]) * np.float32(0.5)
            centre_y = (query_boxes[cloud, leaf, 1] + query_boxes[cloud, leaf, 4]) * np.float32(0.5)
            centre_z = (query_boxes[cloud, leaf, 2] + query_boxes[cloud, leaf, 5]) * np.float32(0.5)
            # A spare lane has a bound of zero, so it wants nothing.
            bound = where(lane_numbers() < count, repeat(np.inf, best), 0)
            for rank in range(k):
                store(best, (rank, 0), bound)
            stack[0], depth = 0, 1
            while depth:
                depth -= 1
                node = stack[depth]
                gaps = squared_lengths(
                    x - minimum(maximum(x, boxes[node, 0]), boxes[node, 3]),
                    y - minimum(maximum(y, boxes[node, 1]), boxes[node, 4]),
                    z - minimum(maximum(z, boxes[node, 2]), boxes[node, 5]),
                )
                if not any_lane(gaps < bound):
                    continue
                left = nodes[node, 2]
                if left:
                    left_gap = squared_gap(boxes, left, centre_x, centre_y, centre_z)
                    right_first = squared_gap(boxes, left + 1, centre_x, centre_y, centre_z) < left_gap
                    stack[depth], stack[depth + 1] = left + 1 - right_first, left + right_first
                    depth += 2
                elif k == 1:
                    nearest = load(found, (0, 0))
                    for at in range(nodes[node, 0], nodes[node, 1]):
                        squared = squared_lengths(x - xyz[0, at], y - xyz[1, at], z - xyz[2, at])
                        nearest, bound = where(squared < bound, order[at], nearest), minimum(squared, bound)
                    store(found, (0, 0), nearest)
                    store(best, (0, 0), bound)
                else:
                    for at in range(nodes[node, 0], nodes[node, 1]):
                        _insert(best, found, squared_lengths(x - xyz[0, at], y - xyz[1, at], z - xyz[2, at]), order[at])
                    bound = load(best, (k - 1, 0))
            for lane in range(count):
                row = query_order[cloud, start + lane]
                for rank in range(k):
                    distances[cloud, row, rank] = np.sqrt(best[rank, lane])
                    indices[cloud, row, rank] = found[rank, lane]
