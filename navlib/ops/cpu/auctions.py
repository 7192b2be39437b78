"""Bertsekas's auction. Each point of `a` bids for the point of `b` whose distance plus price is least.

A bid raises that price until the second choice is better by epsilon, and displaces the last owner.
"""

from typing import NamedTuple

import numpy as np

from navlib._runtime.threads import thread_map
from navlib.arrays import Floats, Indices
from navlib.ops.cpu.forest import build_forest, inner, kernel, squared_distances, squared_gaps, squared_lengths
from navlib.ops.cpu.lanes import (
    LANES,
    bits,
    first_lane,
    lane_numbers,
    load,
    maximum,
    minimum,
    repeat,
    smallest,
    sqrt,
    where,
)
from navlib.ops.cpu.neighbours import knn

_ROUNDING = 1e-12  # Of the clouds' size: a smaller epsilon would be lost when added to a price.


class Market(NamedTuple):
    """The points on sale lie in slots, sixteen to a leaf of their k-d tree. A spare slot has an infinite price."""

    bidders: Floats  # (points, 3)
    xyz: Floats  # (3, slots)
    prices: Floats  # (slots,)
    leaves: Floats  # (7, leaves + LANES): lower corner, upper corner, lowest price
    choices: Indices  # (points, 2): each bidder's best and second slot when it last looked


def _open_market(a: Floats, b: Floats) -> tuple[Market, Indices]:
    """The market at zero prices, and the index in `b` of each slot."""
    xyz, order, nodes, boxes, size = (part[0] for part in build_forest(b[None], LANES))
    is_leaf = np.flatnonzero(nodes[:size, 2] == 0)
    is_leaf = is_leaf[np.argsort(nodes[is_leaf, 0])]
    places = nodes[is_leaf, :1] + np.arange(LANES)
    used = (places < nodes[is_leaf, 1:2]).ravel()
    goods = order[places.ravel()]
    slots = np.empty(len(b), np.int32)
    slots[goods[used]] = np.flatnonzero(used)
    leaves = np.zeros((7, len(is_leaf) + LANES), b.dtype)
    leaves[:6, :-LANES], leaves[6, -LANES:] = boxes[is_leaf].T, np.inf
    prices = np.where(used, 0, np.inf).astype(b.dtype)
    choices = slots[knn(a[None], b[None], 2)[1][0]]
    return Market(a, xyz.take(places.ravel(), axis=1), prices, leaves, choices), goods


@inner
def _distance(market: Market, bidder: int, slot: int) -> float:
    a, b = market.bidders, market.xyz
    return np.sqrt(squared_lengths(b[0, slot] - a[bidder, 0], b[1, slot] - a[bidder, 1], b[2, slot] - a[bidder, 2]))


@inner
def _look(market: Market, bidder: int) -> tuple[int, float, float]:
    """The bidder's best slot, and the distance plus price of its best and second."""
    bidders, xyz, prices, leaves, choices = market
    x, y, z = bidders[bidder, 0], bidders[bidder, 1], bidders[bidder, 2]
    # No leaf matters that is dearer than both of the last two choices.
    one, other = choices[bidder, 0], choices[bidder, 1]
    limit = max(_distance(market, bidder, one) + prices[one], _distance(market, bidder, other) + prices[other])
    best = second = repeat(np.inf, xyz)
    best_at = second_at = lane_numbers()
    for group in range(0, leaves.shape[1] - LANES, LANES):
        low = load(leaves, (0, group)), load(leaves, (1, group)), load(leaves, (2, group))
        high = load(leaves, (3, group)), load(leaves, (4, group)), load(leaves, (5, group))
        gaps = squared_gaps(repeat(x, xyz), repeat(y, xyz), repeat(z, xyz), low, high)
        wanted = bits(sqrt(gaps) + load(leaves, (6, group)) <= limit)
        while wanted:
            at = (group + first_lane(wanted)) * LANES
            wanted &= wanted - 1
            costs, slots = sqrt(squared_distances(xyz, at, x, y, z)) + load(prices, at), lane_numbers() + at
            second_at = where(costs < best, best_at, where(costs < second, slots, second_at))
            best_at = where(costs < best, slots, best_at)
            best, second = minimum(costs, best), minimum(maximum(costs, best), second)
    lowest = smallest(best)
    slot = smallest(where(best == lowest, best_at, len(prices)))
    rest, rest_at = where(best_at == slot, second, best), where(best_at == slot, second_at, best_at)
    runner_up = smallest(rest)
    choices[bidder, 0], choices[bidder, 1] = slot, smallest(where(rest == runner_up, rest_at, len(prices)))
    return slot, lowest, runner_up


@inner
def _set_price(market: Market, slot: int, price: float) -> None:
    leaf = slot // LANES
    market.leaves[6, leaf] = smallest(where(lane_numbers() == slot % LANES, price, load(market.prices, leaf * LANES)))
    market.prices[slot] = price


def auction(a: Floats, b: Floats, epsilon: float, rounds: int) -> Indices:
    """Each point's last bid after some rounds in which all the unmatched bid at once."""
    a, b = a.astype(np.float32, copy=False), b.astype(np.float32, copy=False)

    def match(cloud: int) -> Indices:
        market, goods = _open_market(a[cloud], b[cloud])
        _bid_in_rounds(market, np.float32(epsilon), rounds)
        return goods[market.choices[:, 0]]

    return np.array(thread_map(match, range(len(a))), np.int64)


@kernel
def _bid_in_rounds(market: Market, epsilon: np.float32, rounds: int) -> None:
    count = waiting = len(market.bidders)
    queue, offers = np.empty(count, np.int32), np.empty(count, np.float32)
    owners = np.empty(len(market.prices), np.int32)
    owners[:] = -1
    for bidder in range(count):
        queue[bidder] = bidder
    for _ in range(rounds):
        for place in range(waiting):
            slot, best, second = _look(market, queue[place])
            offers[place] = market.prices[slot] + (second - best) + epsilon
        losers = 0
        for place in range(waiting):
            loser = queue[place]
            slot = market.choices[loser, 0]
            if offers[place] > market.prices[slot] or (offers[place] == market.prices[slot] and loser > owners[slot]):
                _set_price(market, slot, offers[place])
                owners[slot], loser = loser, owners[slot]
            if loser >= 0:
                queue[losers] = loser
                losers += 1
        waiting = losers


def matching(a: Floats, b: Floats, tolerance: float) -> Indices:
    """One-to-one matchings whose mean length is at most `1 + tolerance` times the least possible."""
    a, b = a.astype(np.float64), b.astype(np.float64)
    return np.array(thread_map(lambda cloud: _match(a[cloud], b[cloud], tolerance), range(len(a))), np.int64)


def _match(a: Floats, b: Floats, tolerance: float) -> Indices:
    """Repeat the auction with a falling epsilon until the prices prove the matching good enough.

    A bidder's regret is what it pays above its best choice. By duality no matching is shorter than this one's length
    less the sum of the regrets.
    """
    extent = float(np.max(np.maximum(a.max(0), b.max(0)) - np.minimum(a.min(0), b.min(0))))
    if extent == 0 or len(a) == 1:
        return np.arange(len(a))
    market, goods = _open_market(a, b)
    held = np.full(len(a), -1, np.int32)
    # Start small, in case the clouds nearly coincide, and raise the stakes while the first auction drags on.
    epsilon = max(float(np.linalg.norm(a - b[goods[market.choices[:, 0]]], axis=1).mean()) / 4, 1e-4 * extent)
    while not _bid_in_turn(market, held, epsilon, 2 * len(a)):
        epsilon = min(4 * epsilon, extent / 4)
    while True:
        lengths, regrets = _audit(market, held)
        length, regret = lengths.mean(), regrets.mean()
        if regret <= tolerance * (length - regret) or length == 0 or epsilon < _ROUNDING * extent:
            return goods[held]
        # The mean regret comes to a little over half of epsilon, so aim straight at the tolerance once in reach.
        epsilon = float(np.clip(1.4 * tolerance * length, epsilon / 4, epsilon / 1.5))
        held[regrets > epsilon] = -1
        while not _bid_in_turn(market, held, epsilon, 64 * len(a)):
            pass  # Coming back to Python lets Ctrl-C through.


@kernel
def _bid_in_turn(market: Market, held: Indices, epsilon: float, budget: int) -> bool:
    """Let the unmatched bid one by one, about `budget` times at most. True once each bidder holds a slot."""
    queue, owners = np.empty(len(held), np.int32), np.empty(len(market.prices), np.int32)
    owners[:] = -1
    waiting = 0
    for bidder in range(len(held)):
        if held[bidder] < 0:
            queue[waiting] = bidder
            waiting += 1
        else:
            owners[held[bidder]] = bidder
    while waiting and budget > 0:
        budget -= waiting
        losers = 0
        for place in range(waiting):
            bidder = queue[place]
            slot, best, second = _look(market, bidder)
            _set_price(market, slot, market.prices[slot] + (second - best) + epsilon)
            loser, owners[slot], held[bidder] = owners[slot], bidder, slot
            if loser >= 0:
                held[loser], queue[losers] = -1, loser
                losers += 1
        waiting = losers
    return waiting == 0


@kernel
def _audit(market: Market, held: Indices) -> tuple[Floats, Floats]:
    lengths, regrets = np.empty(len(held)), np.empty(len(held))
    for bidder in range(len(held)):
        lengths[bidder] = _distance(market, np.int32(bidder), held[bidder])
        regrets[bidder] = lengths[bidder] + market.prices[held[bidder]] - _look(market, np.int32(bidder))[1]
    return lengths, regrets
