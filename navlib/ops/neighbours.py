"""Nearest neighbours."""

from navlib.errors import NavlibError
from navlib.ops.batch import Batch
from navlib.ops.checks import Array, check_count

_MOST_PAIRS = 2**31 - 1  # 26 GB of results.


def knn(query: Array, points: Array, k: int) -> tuple[Array, Array]:
    """Euclidean distances to, and indices of, each query's k nearest `points`, nearest first: both (..., n, k).

    The search is exact, in any number of dimensions. The distances are differentiable.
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
