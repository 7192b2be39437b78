"""Exact nearest neighbours. Sixteen queries that lie close together walk the tree as one."""

from typing import Any

import numpy as np

from navlib._runtime.threads import split_range, thread_map
from navlib.arrays import Floats, Indices
from navlib.ops.cpu.forest import Forest, build_forest, inner, kernel, squared_gap, squared_gaps, squared_lengths
from navlib.ops.cpu.lanes import LANES, add_square, bits, lane_numbers, load, minimum, repeat, store, where

_QUERIES_A_PART = 512


def knn(query: Floats, points: Floats, k: int) -> tuple[Floats, Indices]:
    if points.shape[2] > 3:
        return _search_features(query, points, k)
    queries, targets = _forests(query, points)
    return _search_forest(queries, targets, k)


def nearest_both_ways(a: Floats, b: Floats) -> list[tuple[Floats, Indices]]:
    of_a, of_b = _forests(a, b)
    return [_search_forest(of_a, of_b, 1), _search_forest(of_b, of_a, 1)]


def _forests(a: Floats, b: Floats) -> list[Forest]:
    if a is b:
        return 2 * [build_forest(a, LANES)]
    if min(a.shape[1], b.shape[1]) < 4096:
        return [build_forest(a, LANES), build_forest(b, LANES)]
    return thread_map(lambda clouds: build_forest(clouds, LANES), [a, b])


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
    while bits(moving):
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
                low = boxes[node, 0], boxes[node, 1], boxes[node, 2]
                high = boxes[node, 3], boxes[node, 4], boxes[node, 5]
                if not bits(squared_gaps(x, y, z, low, high) < bound):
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


def _search_features(query: Floats, points: Floats, k: int) -> tuple[Floats, Indices]:
    """Trees prune nothing in many dimensions, so compare every pair."""
    batch, count, dimensions = query.shape
    distances, indices = np.empty((batch, count, k), query.dtype), np.empty((batch, count, k), np.int64)
    grain = 500_000 // (points.shape[1] * dimensions)
    split_range(_compare_all, batch * -(-count // LANES), query, points, distances, indices, grain=grain)
    return distances, indices


@inner
def _add_four(totals: Any, values: Any, points: Floats, start: int, axis: int) -> Any:
    last = len(points) - 1
    return (
        add_square(totals[0], values - points[np.uint64(min(start, last)), axis]),
        add_square(totals[1], values - points[np.uint64(min(start + 1, last)), axis]),
        add_square(totals[2], values - points[np.uint64(min(start + 2, last)), axis]),
        add_square(totals[3], values - points[np.uint64(min(start + 3, last)), axis]),
    )


@kernel
def _compare_all(first: int, last: int, query: Floats, all_points: Floats, distances: Floats, indices: Indices) -> None:
    count, dimensions, k = query.shape[1], query.shape[2], distances.shape[2]
    best, found = np.empty((k, LANES), query.dtype), np.empty((k, LANES), np.int32)
    packet = np.empty((dimensions, LANES), query.dtype)
    packets = -(-count // LANES)
    for part in range(first, last):
        cloud, start = part // packets, part % packets * LANES
        points = all_points[cloud]
        for lane in range(LANES):
            for axis in range(dimensions):
                packet[axis, lane] = query[cloud, min(start + lane, count - 1), axis]
        for rank in range(k):
            store(best, (rank, 0), np.inf)
        # Eight sums at a time hide the latency of each.
        for at in range(0, len(points), 8):
            zero = repeat(0, best)
            early = late = (zero, zero, zero, zero)
            for axis in range(dimensions):
                early = _add_four(early, load(packet, (axis, 0)), points, at, axis)
                late = _add_four(late, load(packet, (axis, 0)), points, at + 4, axis)
            totals = early + late
            for offset in range(min(8, len(points) - at)):
                _insert(best, found, totals[offset], at + offset)
        for lane in range(min(LANES, count - start)):
            for rank in range(k):
                distances[cloud, start + lane, rank] = np.sqrt(best[rank, lane])
                indices[cloud, start + lane, rank] = found[rank, lane]
