"""The gradient of the lengths of chosen pairs of points: the backward pass of Chamfer and the other distances."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from navlib.cuda.tiles import launch, rows_of_program


def pair_gradients(a: Tensor, b: Tensor, indices: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    of_a, of_b = torch.zeros_like(a), torch.zeros_like(b)
    batch, count, k = indices.shape
    launch(
        _accumulate,
        batch * triton.cdiv(count * k, 256),
        *(a, b, indices.contiguous(), weights.contiguous(), of_a, of_b, count, b.shape[1], a.shape[2], k),
        ROWS=256,
    )
    return of_a, of_b


@triton.jit(do_not_specialize=["count", "others", "dimensions", "k"])
def _accumulate(
    a: tl.tensor,
    b: tl.tensor,
    indices: tl.tensor,
    weights: tl.tensor,
    of_a: tl.tensor,
    of_b: tl.tensor,
    count: tl.tensor,
    others: tl.tensor,
    dimensions: tl.tensor,
    k: tl.tensor,
    ROWS: tl.constexpr,
) -> None:
    cloud, pairs = rows_of_program(count * k, ROWS)
    real = pairs < count * k
    pairs = cloud * count * k + tl.minimum(pairs, count * k - 1)
    ours, theirs = pairs // k * dimensions, (cloud * others + tl.load(indices + pairs)) * dimensions
    weight = tl.load(weights + pairs)
    squared = tl.zeros_like(weight)
    for axis in range(dimensions):
        difference = tl.load(a + ours + axis) - tl.load(b + theirs + axis)
        squared += difference * difference
    length = tl.sqrt(squared)
    real &= length > 0
    length = tl.where(real, length, 1)
    for axis in range(dimensions):
        pull = weight * ((tl.load(a + ours + axis) - tl.load(b + theirs + axis)) / length)
        tl.atomic_add(of_a + ours + axis, pull, mask=real, sem="relaxed")
        tl.atomic_add(of_b + theirs + axis, -pull, mask=real, sem="relaxed")
