"""Distances between whole clouds. Each gives one differentiable value for each pair of clouds."""

from typing import Literal

from navlib.errors import NavlibError
from navlib.ops.batch import Batch
from navlib.ops.checks import MOST_POINTS_QUADRATIC, Array, check_count, check_positive, check_size
from navlib.ops.pairs import pair_lengths


def chamfer(a: Array, b: Array, norm: Literal[1, 2] = 1) -> Array:
    """Chamfer distance, with d the Euclidean distance from a point to the nearest of the other cloud.

    `norm=1` is L1: (mean d one way + mean d the other way) / 2.
    `norm=2` is L2: mean d^2 one way + mean d^2 the other way, not halved.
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
    """Earth mover's distance: the mean length of the pairs of `emd_matching`.

    It is never below the optimum, and at most `1 + tolerance` times it.
    """
    batch = Batch(a=a, b=b, on_cpu=True)
    return _mean_length(batch, _matching(batch, tolerance))


def emd_matching(a: Array, b: Array, tolerance: float = 0.01) -> Array:
    """The index in `b` of each point of `a`: one to one, and proven within `tolerance` of the shortest."""
    batch = Batch(a=a, b=b, on_cpu=True)
    return batch.result(_matching(batch, tolerance))


def emd_loss(prediction: Array, target: Array, epsilon: float = 0.005, rounds: int = 50) -> Array:
    """The completion papers' training loss: the mean pair length after a fixed number of auction rounds.

    A point still unmatched keeps its last bid, so the pairs are not one to one and the value tends to read low. Report
    `emd` instead. `epsilon`, the least bid, is a share of the longest side of the target's bounding box.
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
    lengths = pair_lengths(batch, a, b, partners)

    def gradients(upstream: Array) -> tuple[Array, Array]:
        weights = upstream[:, None] / a.shape[1] * batch.library.ones_like(lengths)
        return batch.kernels.pair_gradients(a, b, partners[..., None], weights[..., None])

    return batch.result(lengths.mean(1), gradients)
