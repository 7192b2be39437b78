"""Nearest neighbours."""

from navlib.errors import NavlibError
from navlib.ops.batch import Batch
from navlib.ops.checks import Array, check_count

_MOST_PAIRS = 2**31 - 1  # 26 GB of results.


def knn(query: Array, points: Array, k: int) -> tuple[Array, Array]:
    """Find each query's k nearest neighbours. The search is exact, in any number of dimensions.

    Args:
        query: (n, d) or (clouds, n, d) points, as an array or a tensor.
        points: Those to search among, of the same kind.
        k: How many neighbours.

    Returns:
        Euclidean distances, which are differentiable, and indices into `points`. Both are (..., n, k), nearest first.

    Example:
        >>> knn([[4, 0, 0]], [[0, 0, 0], [1, 0, 0], [5, 0, 0]], 2)
        (array([[1., 3.]]), array([[2, 1]]))
    """
    batch = Batch(query=query, points=points, dimensions=None)
    query, points = batch.clouds
    k = check_count("k", k, points=points.shape[1])
    if (pairs := len(query) * query.shape[1] * k) > _MOST_PAIRS:
        raise NavlibError(f"That is {pairs:,} neighbours, and the limit is {_MOST_PAIRS:,}. Pass `query` in parts.")
    distances, indices = batch.kernels.knn(query, points, k)
    # Callers often shift indices in place, so the backward pass keeps its own.
    kept = indices + 0 if batch.tracked else indices
    return (
        batch.result(distances, lambda upstream: batch.kernels.pair_gradients(query, points, kept, upstream)),
        batch.result(indices),
    )
