"""The gradient of the lengths of chosen pairs of points: the backward pass of every distance here."""

import numpy as np

from navlib._runtime.threads import split_range
from navlib.arrays import Floats, Indices
from navlib.ops.cpu.forest import kernel


def pair_gradients(a: Floats, b: Floats, indices: Indices, weights: Floats) -> tuple[Floats, Floats]:
    """Of the sum of `weights[c, i, j] * |a[c, i] - b[c, indices[c, i, j]]|`. A pair of length zero adds nothing."""
    of_a, of_b = np.zeros_like(a), np.zeros_like(b)
    grain = 65536 // (indices[0].size * a.shape[2])
    split_range(_accumulate, len(a), a, b, indices, np.ascontiguousarray(weights), of_a, of_b, grain=grain)
    return of_a, of_b


@kernel
def _accumulate(
    first: int, last: int, a: Floats, b: Floats, indices: Indices, weights: Floats, of_a: Floats, of_b: Floats
) -> None:
    for cloud in range(first, last):
        for point in range(indices.shape[1]):
            for rank in range(indices.shape[2]):
                partner = np.uint64(indices[cloud, point, rank])
                squared = 0.0
                for axis in range(a.shape[2]):
                    squared += np.float64(a[cloud, point, axis] - b[cloud, partner, axis]) ** 2
                scale = weights[cloud, point, rank] / np.sqrt(squared) if squared else 0.0
                for axis in range(a.shape[2]):
                    pull = scale * (a[cloud, point, axis] - b[cloud, partner, axis])
                    of_a[cloud, point, axis] += pull
                    of_b[cloud, partner, axis] -= pull
