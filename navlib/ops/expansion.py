"""Minimum spanning trees, and the penalty that MSN builds on them to keep its patches compact."""

from navlib.errors import NavlibError
from navlib.ops.batch import Batch
from navlib.ops.checks import MOST_POINTS_QUADRATIC, Array, check_count, check_positive, check_size
from navlib.ops.pairs import pair_lengths


def spanning_tree(points: Array) -> Array:
    """Each point's parent in the Euclidean minimum spanning tree, (..., n). Point 0 is the root and its own parent."""
    batch = Batch(points=points)
    return batch.result(_parents(batch, batch.clouds[0]))


def expansion_penalty(points: Array, patch_size: int, stretch: float = 1.5) -> tuple[Array, Array]:
    """The penalty and the mean tree edge of each cloud. Each run of `patch_size` points is a patch with its own tree.

    The penalty is the summed length of the edges longer than `stretch` times their patch's mean, over the number of
    points. It is differentiable, at both ends of an edge. The mean edge carries no gradient.
    """
    batch = Batch(points=points)
    (points,) = batch.clouds
    clouds, count, _ = points.shape
    patch_size, stretch = check_count("patch_size", patch_size, 2, count), check_positive("stretch", stretch)
    if count % patch_size:
        raise NavlibError(f"{count} points do not divide into patches of {patch_size}. Pass a `patch_size` that does.")
    patches = points.reshape(-1, patch_size, 3)
    parents = _parents(batch, patches)
    edges = pair_lengths(batch, patches, patches, parents)
    mean_edges = edges.sum(1) / (patch_size - 1)
    too_long = (edges > stretch * mean_edges[:, None]).reshape(clouds, count)

    def gradients(upstream: Array) -> list[Array]:
        weights = (too_long * upstream[:, None] / count).reshape(-1, patch_size, 1)
        as_child, as_parent = batch.kernels.pair_gradients(patches, patches, parents[..., None], weights)
        return [(as_child + as_parent).reshape(points.shape)]

    penalty = (edges.reshape(clouds, count) * too_long).mean(1)
    return batch.result(penalty, gradients), batch.result(mean_edges.reshape(clouds, -1).mean(1))


def _parents(batch: Batch, patches: Array) -> Array:
    check_size("The spanning tree", patches.shape[1], MOST_POINTS_QUADRATIC)
    return batch.kernels.spanning_tree(patches)
