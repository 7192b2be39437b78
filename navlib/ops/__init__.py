"""Operations on point clouds."""

import numpy as np

from navlib.arrays import Floats, Indices
from navlib.errors import NavlibError
from navlib.ops.cpu import farthest, neighbours


def _batch(points: Floats, needed: int) -> Floats:
    points = np.asarray(points)
    if points.ndim != 2 or points.shape[1] != 3 or not 1 <= needed <= len(points) or not np.isfinite(points).all():
        raise NavlibError(f"Expected at least {needed} finite points of shape (n, 3), got shape {points.shape}.")
    return points.astype(np.float32 if points.dtype == np.float32 else np.float64, copy=False)[None]


def knn(query: Floats, points: Floats, k: int) -> tuple[Floats, Indices]:
    """Distances to, and indices of, the k nearest `points` of each query, nearest first."""
    kind = np.result_type(query, points)
    distances, indices = neighbours.knn(_batch(np.asarray(query, kind), 1), _batch(np.asarray(points, kind), k), k)
    return distances[0], indices[0]


def farthest_points(points: Floats, count: int) -> Indices:
    """Indices of `count` points, starting at 0, each the farthest from those before it."""
    return farthest.farthest_points(_batch(points, count), count)[0]
