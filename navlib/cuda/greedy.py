"""Farthest points, minimum density sampling and Prim's spanning tree, with one program for each cloud.

All three take the free point of least cost, update the other costs by their distance to it, and repeat. The cost is
minus the squared distance to the points taken, their density, or that squared distance itself.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from navlib.cuda.tiles import by_axis, first_minimum, launch, load_xyz, squared_distances

_LARGEST_BLOCK = 4096


def farthest_points(points: Tensor, count: int) -> Tensor:
    return _take_in_turn(points, count, -torch.inf, "farthest")


def minimum_density_points(points: Tensor, count: int, falloff: Tensor, weights: Tensor, cutoff: float) -> Tensor:
    return _take_in_turn(points, count, 0, "density", falloff=falloff, weights=weights, cutoff=cutoff)


def spanning_tree(points: Tensor) -> Tensor:
    parents = points.new_zeros(points.shape[:2], dtype=torch.int64)
    _take_in_turn(points, points.shape[1], torch.inf, "tree", parents=parents)
    return parents


def _take_in_turn(
    points: Tensor,
    steps: int,
    first_cost: float,
    rule: str,
    falloff: Tensor | None = None,
    weights: Tensor | None = None,
    cutoff: float = 0.0,
    parents: Tensor | None = None,
) -> Tensor:
    batch, count, _ = points.shape
    costs, chosen = points.new_full((batch, count), first_cost), points.new_empty(batch, steps, dtype=torch.int64)
    block = min(max(triton.next_power_of_2(count), 64), _LARGEST_BLOCK)
    launch(
        _greedy,
        batch,
        *(by_axis(points), costs, chosen, falloff, weights, parents, cutoff, count, steps),
        RULE=rule,
        BLOCK=block,
        num_warps=min(max(block // 128, 1), 16),
        num_stages=1,  # Each step reads what the last one wrote, so nothing may be fetched ahead.
    )
    return chosen


@triton.jit(do_not_specialize=["count", "steps"])
def _greedy(
    points: tl.tensor,
    costs: tl.tensor,
    chosen: tl.tensor,
    falloff: tl.tensor,
    weights: tl.tensor,
    parents: tl.tensor,
    cutoff: tl.tensor,
    count: tl.tensor,
    steps: tl.tensor,
    RULE: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    cloud = tl.program_id(0).to(tl.int64)
    points += cloud * 3 * count
    newest = tl.full((), 0, tl.int32)
    for step in range(steps):
        tl.store(chosen + cloud * steps + step, newest)
        x, y, z = load_xyz(points, count, newest)
        best, best_at = tl.full((BLOCK,), float("inf"), x.dtype), tl.zeros((BLOCK,), tl.int32)
        for start in range(0, count, BLOCK):
            at = start + tl.arange(0, BLOCK)
            row, real = cloud * count + at, at < count
            squared = squared_distances(x, y, z, points, count, at)
            # NaN marks a point already taken: every comparison with it is false, so it stays and never wins.
            cost = tl.where(at == newest, float("nan"), tl.load(costs + row, mask=real, other=float("nan")))
            if RULE == "farthest":
                cost = tl.where(-squared > cost, -squared, cost)
            elif RULE == "density":
                exponents = squared * tl.load(falloff + cloud)
                cost += tl.where(exponents < cutoff, tl.exp(-exponents) * tl.load(weights + row, mask=real, other=0), 0)
            else:
                tl.store(parents + row, newest, mask=squared < cost)
                cost = tl.where(squared < cost, squared, cost)
            tl.store(costs + row, cost, mask=real)
            best_at, best = tl.where(cost < best, at, best_at), tl.where(cost < best, cost, best)
        newest = first_minimum(best, best_at, 0)[1]
        tl.debug_barrier()  # Another thread may read next what this one has just stored.
