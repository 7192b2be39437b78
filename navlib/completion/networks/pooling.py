"""Pool each point's neighbours on the CPU, without storing a feature for each edge."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from navlib._runtime.threads import split_range
from navlib.arrays import Floats, Indices
from navlib.ops.cpu.forest import kernel
from navlib.ops.cpu.lanes import LANES, add_square, load, maximum, repeat, store, where


class PoolNeighbours(torch.autograd.Function):
    """The maximum and the mean of each neighbourhood, and each cloud's mean variance within one.

    `features` is (clouds, sources, channels), with a multiple of LANES channels. `neighbours` is (clouds, centres, k).
    """

    @staticmethod
    def forward(ctx: Any, features: Tensor, neighbours: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        features, neighbours = features.detach().contiguous(), neighbours.contiguous()
        clouds, _, channels = features.shape
        top, mean = (features.new_empty((clouds, neighbours.shape[1], channels)) for _ in range(2))
        winners, variance = torch.empty_like(top, dtype=torch.int32), features.new_zeros((clouds, 1, channels))
        split_range(_pool, clouds, *_arrays(features, neighbours, mean, winners, top, variance))
        ctx.save_for_backward(features, neighbours, mean, winners)
        return top, mean, variance

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor, None]:
        saved = ctx.saved_tensors
        gradient = torch.zeros_like(saved[0])
        split_range(_spread, len(gradient), *_arrays(*saved, *upstream, gradient))
        return gradient, None


def _arrays(*tensors: Tensor) -> list[Any]:
    return [tensor.detach().contiguous().numpy() for tensor in tensors]


@kernel
def _pool(
    first: int,
    last: int,
    features: Floats,
    neighbours: Indices,
    means: Floats,
    winners: Indices,
    tops: Floats,
    variances: Floats,
) -> None:
    count, k = neighbours.shape[1:]
    for cloud in range(first, last):
        for channel in range(0, features.shape[2], LANES):
            scatter = repeat(0, features)
            for centre in range(count):
                total, top, winner = repeat(0, features), repeat(-np.inf, features), repeat(0, winners)
                for rank in range(k):
                    value = load(features, (cloud, neighbours[cloud, centre, rank], channel))
                    total, top, winner = total + value, maximum(top, value), where(value > top, rank, winner)
                mean, squares = total * (1 / k), repeat(0, features)
                for rank in range(k):
                    value = load(features, (cloud, neighbours[cloud, centre, rank], channel))
                    squares = add_square(squares, value - mean)
                scatter = scatter + squares
                store(means, (cloud, centre, channel), mean)
                store(tops, (cloud, centre, channel), top)
                store(winners, (cloud, centre, channel), winner)
            store(variances, (cloud, 0, channel), scatter * (1 / (count * k)))


@kernel
def _spread(
    first: int,
    last: int,
    features: Floats,
    neighbours: Indices,
    means: Floats,
    winners: Indices,
    of_tops: Floats,
    of_means: Floats,
    of_variances: Floats,
    gradient: Floats,
) -> None:
    count, k = neighbours.shape[1:]
    for cloud in range(first, last):
        for centre in range(count):
            for channel in range(0, features.shape[2], LANES):
                here = cloud, centre, channel
                slope = load(of_variances, (cloud, 0, channel)) * (2 / (count * k))
                mean, share = load(means, here), load(of_means, here) * (1 / k)
                winner, prize = load(winners, here), load(of_tops, here)
                for rank in range(k):
                    there = cloud, neighbours[cloud, centre, rank], channel
                    pull = share + slope * (load(features, there) - mean) + where(winner == rank, prize, 0)
                    store(gradient, there, load(gradient, there) + pull)
