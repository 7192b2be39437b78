"""Choose evenly spread points of a cloud."""

from typing import Any

from navlib.errors import NavlibError
from navlib.ops.batch import Batch
from navlib.ops.checks import Array, as_numbers, check_count, check_finite

_CUTOFF = 80.0  # exp(-80) is about the least that a float32 holds. Every device counts anything less as zero.
_LEAST_SPACING = 1e-15


def farthest_points(points: Array, count: int) -> Array:
    """Farthest point sampling: point 0, then each time the point farthest from all those before.

    Args:
        points: A point cloud, (n, 3), or a batch, (clouds, n, 3), as an array or a tensor.
        count: How many to choose.

    Returns:
        (..., count) indices. None repeats, and of equally far points the first is taken.

    Example:
        >>> farthest_points([[0, 0, 0], [1, 0, 0], [5, 0, 0]], 2)
        array([0, 2])
    """
    batch = Batch(points=points)
    (points,) = batch.clouds
    return batch.result(batch.kernels.farthest_points(points, check_count("count", count, points=points.shape[1])))


def minimum_density_points(points: Array, count: int, spacing: Any, weights: Any = 1.0) -> Array:
    """MSN's minimum density sampling: point 0, then each time the point of least density.

    A point's density is its weight times the sum of exp(-d^2 / (5 spacing^2)) over the samples so far.

    Args:
        points: A point cloud, (n, 3), or a batch, (clouds, n, 3), as an array or a tensor.
        count: How many to choose.
        spacing: One length, or one for each cloud, such as the mean edge from `expansion_penalty`.
        weights: One number, (n,) or (clouds, n). Heavier points are taken later.

    Returns:
        (..., count) indices, of which none repeats.

    Example:
        >>> minimum_density_points([[0, 0, 0], [1, 0, 0], [5, 0, 0]], 2, spacing=1.0)
        array([0, 2])
    """
    batch = Batch(points=points)
    (points,) = batch.clouds
    count = check_count("count", count, points=points.shape[1])
    # A network that has collapsed to one point has a mean edge of zero.
    spacing = _broadcast(batch, "spacing", spacing, points.shape[:1]).clip(min=_LEAST_SPACING)
    weights = _broadcast(batch, "weights", weights, points.shape[:2])
    return batch.result(batch.kernels.minimum_density_points(points, count, 0.2 / spacing**2, weights, _CUTOFF))


def _broadcast(batch: Batch, name: str, values: Any, shape: tuple[int, ...]) -> Array:
    values = batch.native(as_numbers(name, values))
    if tuple(values.shape) not in ((), shape[-1:], shape):
        raise NavlibError(f"`{name}` has shape {tuple(values.shape)}. Pass one number, or shape {tuple(shape)}.")
    check_finite(name, values)
    if values.min() < 0:
        raise NavlibError(f"`{name}` holds a negative value. Pass zero or more.")
    return batch.native(batch.library.broadcast_to(values, shape))
