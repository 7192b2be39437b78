"""Nearest neighbours by comparing every pair, a tile at a time. Only the best so far are kept."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from navlib.cuda.tiles import by_axis, first_minimum, launch, load_xyz, rows_of_program, squared_distances

_MOST_AT_ONCE = 32  # Neighbours of a query that stay in registers. More take further passes.


def knn(query: Tensor, points: Tensor, k: int) -> tuple[Tensor, Tensor]:
    if k == 1 and points.shape[2] == 3:
        return _nearest_one(by_axis(query), by_axis(points))
    (batch, count, dimensions), others = query.shape, points.shape[1]
    query, points = by_axis(query), by_axis(points)
    squared, indices = query.new_empty(batch, count, k), query.new_empty(batch, count, k, dtype=torch.int64)
    slots = min(max(triton.next_power_of_2(k), 8), _MOST_AT_ONCE)
    for done in range(0, k, slots):
        launch(
            _nearest_several,
            batch * triton.cdiv(count, 32),
            *(query, points, squared, indices, count, others, dimensions, k, done),
            ROWS=32,
            COLUMNS=16,
            SLOTS=slots,
            num_warps=1,
        )
    return squared.sqrt_(), indices


def nearest_both_ways(a: Tensor, b: Tensor) -> list[tuple[Tensor, Tensor]]:
    a, b = by_axis(a), by_axis(b)
    return [_nearest_one(a, b), _nearest_one(b, a)]


def _nearest_one(query: Tensor, points: Tensor) -> tuple[Tensor, Tensor]:
    batch, _, count = query.shape
    distances, indices = query.new_empty(batch, count, 1), query.new_empty(batch, count, 1, dtype=torch.int64)
    programs = batch * triton.cdiv(count, 16)
    launch(_nearest, programs, query, points, distances, indices, count, points.shape[2], ROWS=16, COLUMNS=128)
    return distances, indices


@triton.jit(do_not_specialize=["count", "others"])
def _nearest(
    query: tl.tensor,
    points: tl.tensor,
    distances: tl.tensor,
    indices: tl.tensor,
    count: tl.tensor,
    others: tl.tensor,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    cloud, rows = rows_of_program(count, ROWS)
    columns = tl.arange(0, COLUMNS)[None, :]
    x, y, z = load_xyz(query + cloud * 3 * count, count, rows[:, None])
    # Each cell of the tile keeps its own minimum, so threads need not talk until the end.
    best = tl.full((ROWS, COLUMNS), float("inf"), x.dtype)
    best_start = tl.zeros((ROWS, COLUMNS), tl.int32)
    for start in range(0, others, COLUMNS):
        squared = squared_distances(x, y, z, points + cloud * 3 * others, others, start + columns)
        best_start = tl.where(squared < best, start, best_start)
        best = tl.minimum(squared, best)
    # Columns past the end repeat the last point, which wins the tie with its lower index.
    least, index = first_minimum(best, best_start + columns, 1)
    tl.store(distances + cloud * count + rows, tl.sqrt(least), mask=rows < count)
    tl.store(indices + cloud * count + rows, index, mask=rows < count)


@triton.jit(do_not_specialize=["count", "others", "dimensions", "k", "done"])
def _nearest_several(
    query: tl.tensor,
    points: tl.tensor,
    results: tl.tensor,
    indices: tl.tensor,
    count: tl.tensor,
    others: tl.tensor,
    dimensions: tl.tensor,
    k: tl.tensor,
    done: tl.tensor,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    SLOTS: tl.constexpr,
) -> None:
    """Write the squared distances and indices of ranks `done` to `done + SLOTS`. Ties go to the lower index.

    Queries run along the last axis, which Triton spreads over threads, so each list stays in one thread's registers.
    """
    cloud, rows = rows_of_program(count, ROWS)
    real = rows < count
    output = (cloud * count + rows) * k + done
    floor = tl.load(results + output - 1, mask=real & (tl.full((ROWS,), done, tl.int32) > 0), other=-1)
    floor_index = tl.load(indices + output - 1, mask=floor >= 0, other=-1).to(tl.int32)
    # The list is unsorted. Until a slot is filled it holds a negative index of its own.
    best = tl.full((SLOTS, ROWS), float("inf"), floor.dtype)
    found = tl.zeros((SLOTS, ROWS), tl.int32) - 1 - tl.arange(0, SLOTS)[:, None]
    for start in range(0, others, COLUMNS):
        columns = start + tl.arange(0, COLUMNS)[:, None]
        ours, theirs = query + cloud * dimensions * count, points + cloud * dimensions * others + start
        squared = tl.zeros((COLUMNS, ROWS), floor.dtype)
        for _ in range(dimensions):
            difference = tl.load(ours + rows[None, :], mask=real[None, :], other=0) - tl.load(
                theirs + tl.arange(0, COLUMNS)[:, None], mask=columns < others, other=0
            )
            squared += difference * difference
            ours += count
            theirs += others
        new = (squared > floor[None, :]) | ((squared == floor[None, :]) & (columns > floor_index[None, :]))
        squared = tl.where(new & (columns < others), squared, float("inf"))
        while tl.max((tl.min(squared, 0) < tl.max(best, 0)).to(tl.int32), 0) > 0:
            least, index = first_minimum(squared, columns, 0)
            worst = tl.max(best, 0)
            leaving = tl.max(tl.where(best == worst[None, :], found, -1 - SLOTS), 0)
            replaced = (found == leaving[None, :]) & (least < worst)[None, :]
            best, found = tl.where(replaced, least[None, :], best), tl.where(replaced, index[None, :], found)
            squared = tl.where(columns == index[None, :], float("inf"), squared)
    for rank in range(tl.minimum(SLOTS, k - done)):
        least, index = first_minimum(best, found, 0)
        tl.store(results + output + rank, least, mask=real)
        tl.store(indices + output + rank, index, mask=real)
        best = tl.where(found == index[None, :], float("inf"), best)
