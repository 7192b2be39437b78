"""Distances between whole clouds. Each gives one differentiable value for each pair of clouds."""

from typing import Literal

from navlib.errors import NavlibError
from navlib.ops.batch import Batch
from navlib.ops.checks import MOST_POINTS_QUADRATIC, Array, check_count, check_positive, check_size


def chamfer(a: Array, b: Array, norm: Literal[1, 2] = 1) -> Array:
    """The Chamfer distance, with d the Euclidean distance from a point to the nearest of the other cloud.

    Args:
        a: A point cloud, (n, 3), or a batch, (clouds, n, 3), as an array or a tensor.
        b: Another, of the same kind.
        norm: 1 for L1, (mean d one way + mean d the other way) / 2. 2 for L2, mean d^2 one way + mean d^2 the other
            way, not halved.

    Returns:
        One differentiable value for each pair of clouds.

    Example:
        >>> float(chamfer([[0, 0, 0]], [[3, 4, 0]]))
        5.0
    """
    if norm not in (1, 2):
        raise NavlibError(f"`norm` is {norm!r}. Pass 1 for Chamfer L1 or 2 for Chamfer L2.")
    batch = Batch(a=a, b=b)
    a, b = batch.clouds
    (from_a, in_b), (from_b, in_a) = batch.kernels.nearest_both_ways(a, b)
    share = norm / 2

    def gradients(upstream: Array) -> tuple[Array, Array]:
        def slopes(lengths: Array) -> Array:
            return upstream[:, None, None] * (share * norm / lengths.shape[1]) * lengths ** (norm - 1)

        a_as_query, b_as_target = batch.kernels.pair_gradients(a, b, in_b, slopes(from_a))
        b_as_query, a_as_target = batch.kernels.pair_gradients(b, a, in_a, slopes(from_b))
        return a_as_query + a_as_target, b_as_query + b_as_target

    return batch.result(share * ((from_a[..., 0] ** norm).mean(1) + (from_b[..., 0] ** norm).mean(1)), gradients)


def emd(a: Array, b: Array, tolerance: float = 0.01) -> Array:
    """The earth mover's distance: the mean length of the pairs of `emd_matching`.

    Args:
        a: A point cloud, (n, 3), or a batch, (clouds, n, 3), as an array or a tensor.
        b: Another, of the same kind and with as many points.
        tolerance: The result is proven to be at most `1 + tolerance` times the optimum.

    Returns:
        One differentiable value for each pair of clouds. It is never below the optimum.

    Example:
        >>> float(emd([[0, 0, 0], [9, 0, 0]], [[9, 2, 0], [0, 4, 0]]))
        3.0
    """
    batch = Batch(a=a, b=b, on_cpu=True)
    return _mean_length(batch, _matching(batch, tolerance))


def emd_matching(a: Array, b: Array, tolerance: float = 0.01) -> Array:
    """The one-to-one correspondence of the least total length, found by auction.

    Args:
        a: A point cloud, (n, 3), or a batch, (clouds, n, 3), as an array or a tensor.
        b: Another, of the same kind and with as many points.
        tolerance: Its length is proven to be at most `1 + tolerance` times the optimum.

    Returns:
        (..., n) the index in `b` of each point of `a`.

    Example:
        >>> emd_matching([[0, 0, 0], [9, 0, 0]], [[9, 2, 0], [0, 4, 0]])
        array([1, 0])
    """
    batch = Batch(a=a, b=b, on_cpu=True)
    return batch.result(_matching(batch, tolerance))


def emd_loss(prediction: Array, target: Array, epsilon: float = 0.005, rounds: int = 50) -> Array:
    """The completion papers' training loss: the mean pair length after a fixed number of auction rounds.

    A point still unmatched keeps its last bid, so the pairs are not one to one and the value tends to read low. Report
    `emd` instead.

    Args:
        prediction: A point cloud, (n, 3), or a batch, (clouds, n, 3), as an array or a tensor.
        target: Another, of the same kind and with as many points.
        epsilon: The least bid, as a share of the longest side of the target's bounding box.
        rounds: Of the auction.

    Returns:
        One differentiable value for each pair of clouds.

    Example:
        >>> float(emd_loss([[0, 0, 0], [9, 0, 0]], [[9, 2, 0], [0, 4, 0]]))
        3.0
    """
    epsilon, rounds = check_positive("epsilon", epsilon), check_count("rounds", rounds)
    batch = Batch(prediction=prediction, target=target)
    prediction, target = batch.clouds
    if _common_count(batch) == 1:
        return _mean_length(batch, batch.kernels.knn(prediction, target, 1)[1][..., 0])
    low, high = batch.library.amin(target, 1)[:, None], batch.library.amax(target, 1)[:, None]
    side = batch.library.amax(high - low, 2)[:, None]
    # The auction runs in single precision on a target of unit size. Clipping keeps its distances finite.
    scaled = [((cloud - low) / (side + (side == 0))).clip(-1e15, 1e15) for cloud in batch.clouds]
    return _mean_length(batch, batch.kernels.auction(*scaled, min(epsilon, 1e15), rounds))


def _common_count(batch: Batch) -> int:
    one, other = (cloud.shape[1] for cloud in batch.clouds)
    if one != other:
        raise NavlibError(
            f"EMD pairs points one to one, but the clouds have {one} and {other} points. "
            f"Reduce the larger with farthest_points(cloud, {min(one, other)})."
        )
    check_size("Each cloud given to EMD", one, MOST_POINTS_QUADRATIC)
    return one


def _matching(batch: Batch, tolerance: float) -> Array:
    _common_count(batch)
    return batch.kernels.matching(*batch.clouds, check_positive("tolerance", tolerance))


def _mean_length(batch: Batch, partners: Array) -> Array:
    a, b = batch.clouds
    lengths = batch.pair_lengths(a, b, partners)

    def gradients(upstream: Array) -> tuple[Array, Array]:
        weights = upstream[:, None] / a.shape[1] * batch.library.ones_like(lengths)
        return batch.kernels.pair_gradients(a, b, partners[..., None], weights[..., None])

    return batch.result(lengths.mean(1), gradients)
