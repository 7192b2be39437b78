"""The auction behind the EMD loss: one launch a round, and nothing read back until the end.

A point on sale is one 64-bit word, with the bits of its price above its owner plus one. Positive floats order as their
bits do, so one atomic maximum settles a bid, and the smaller word names the loser, who queues for the next round.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from navlib.cuda.tiles import by_axis, first_minimum, launch, load_xyz, rows_of_program, squared_distances


def auction(a: Tensor, b: Tensor, epsilon: float, rounds: int) -> Tensor:
    batch, count, _ = a.shape
    a, b = by_axis(a.float()), by_axis(b.float())
    sales, choices = a.new_zeros(batch, count, dtype=torch.int64), a.new_empty(batch, count, dtype=torch.int64)
    queue = torch.arange(count, dtype=torch.int32, device=a.device).repeat(batch, 1)
    losers = torch.empty_like(queue)
    # Rows padded to 16 bytes: Triton would compile again for an address aligned otherwise.
    waiting = queue.new_zeros(rounds + 1, 4 * triton.cdiv(batch, 4))
    waiting[0] = count
    for turn in range(rounds):
        launch(
            _bid,
            batch * triton.cdiv(count, 16),
            *(a, b, sales.clone(), sales, choices, queue, waiting[turn], losers, waiting[turn + 1], epsilon, count),
            ROWS=16,
            COLUMNS=128,
        )
        queue, losers = losers, queue
    return choices


@triton.jit(do_not_specialize=["count"])
def _bid(
    a: tl.tensor,
    b: tl.tensor,
    last_sales: tl.tensor,
    sales: tl.tensor,
    choices: tl.tensor,
    queue: tl.tensor,
    waiting: tl.tensor,
    losers: tl.tensor,
    losing: tl.tensor,
    epsilon: tl.tensor,
    count: tl.tensor,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    cloud, places = rows_of_program(count, ROWS)
    base, queued = cloud * count, tl.load(waiting + cloud)
    if tl.min(places, 0) < queued:
        real = places < queued
        bidders = tl.load(queue + base + places, mask=real, other=0)
        x, y, z = load_xyz(a + 3 * base, count, bidders[:, None])
        best = tl.full((ROWS, COLUMNS), float("inf"), tl.float32)
        second = tl.full((ROWS, COLUMNS), float("inf"), tl.float32)
        best_at = tl.zeros((ROWS, COLUMNS), tl.int32)
        for start in range(0, count, COLUMNS):
            at = start + tl.arange(0, COLUMNS)[None, :]
            prices = tl.where(
                at < count, _price(tl.load(last_sales + base + at, mask=at < count, other=0)), float("inf")
            )
            costs = tl.sqrt(squared_distances(x, y, z, b + 3 * base, count, at)) + prices
            best_at = tl.where(costs < best, at, best_at)
            best, second = tl.minimum(costs, best), tl.minimum(tl.maximum(costs, best), second)
        lowest, choice = first_minimum(best, best_at, 1)
        runner_up = tl.min(tl.where((best_at == choice[:, None]) & (best == lowest[:, None]), second, best), 1)
        offer = _price(tl.load(last_sales + base + choice)) + (runner_up - lowest) + epsilon
        bid = (offer.to(tl.float32).to(tl.int32, bitcast=True).to(tl.int64) << 32) | (bidders + 1).to(tl.int64)
        tl.store(choices + base + bidders, choice, mask=real)
        standing = tl.atomic_max(sales + base + choice, bid, mask=real, sem="relaxed")
        loser = tl.minimum(standing, bid).to(tl.int32) - 1
        lost = (real & (loser >= 0)).to(tl.int32)
        first_place = tl.atomic_add(losing + cloud, tl.sum(lost, 0), sem="relaxed")
        tl.store(losers + base + first_place + tl.cumsum(lost, 0) - 1, loser, mask=lost > 0)


@triton.jit
def _price(sale: tl.tensor) -> tl.tensor:
    return (sale >> 32).to(tl.int32).to(tl.float32, bitcast=True)
