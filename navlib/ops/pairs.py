"""Lengths of chosen pairs of points, in whichever library a batch uses."""

from navlib.ops.batch import Batch
from navlib.ops.checks import Array


def pair_lengths(batch: Batch, a: Array, b: Array, partners: Array) -> Array:
    """From each point of `a` to its partner in `b`: (clouds, points)."""
    clouds = batch.library.arange(len(a), device=a.device)[:, None]
    return ((a - b[clouds, partners]) ** 2).sum(-1) ** 0.5
