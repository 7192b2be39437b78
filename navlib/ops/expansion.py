"""Minimum spanning trees, and the penalty that MSN builds on them to keep its patches compact."""

from navlib.errors import NavlibError
from navlib.ops.batch import Batch
from navlib.ops.checks import MOST_POINTS_QUADRATIC, Array, check_count, check_positive, check_size


def spanning_tree(points: Array) -> Array:
    """The Euclidean minimum spanning tree of a point cloud.

    Args:
        points: A point cloud, (n, 3), or a batch, (clouds, n, 3), as an array or a tensor.

    Returns:
        (..., n) each point's parent. Point 0 is the root, and its own parent.

    Example:
        >>> spanning_tree([[0, 0, 0], [1, 0, 0], [5, 0, 0]])
        array([0, 0, 1])
    """
    batch = Batch(points=points)
    return batch.result(_parents(batch, batch.clouds[0]))


def expansion_penalty(points: Array, patch_size: int, stretch: float = 1.5) -> tuple[Array, Array]:
    """MSN's penalty on stretched patches: the summed length of their trees' long edges, over the number of points.

    Args:
        points: A point cloud, (n, 3), or a batch, (clouds, n, 3), as an array or a tensor.
        patch_size: Each run of this many points is a patch, with its own minimum spanning tree.
        stretch: An edge is long beyond this many times its patch's mean.

    Returns:
        For each cloud, the penalty, which is differentiable at both ends of an edge, and the mean edge, which is not.

    Example:
        >>> penalty, mean_edge = expansion_penalty([[0, 0, 0], [1, 0, 0], [7, 0, 0]], patch_size=3)
        >>> float(penalty), float(mean_edge)
        (2.0, 3.5)
    """
    batch = Batch(points=points)
    (points,) = batch.clouds
    clouds, count, _ = points.shape
    patch_size, stretch = check_count("patch_size", patch_size, 2, count), check_positive("stretch", stretch)
    if count % patch_size:
        raise NavlibError(f"{count} points do not divide into patches of {patch_size}. Pass a `patch_size` that does.")
    patches = points.reshape(-1, patch_size, 3)
    parents = _parents(batch, patches)
    edges = batch.pair_lengths(patches, patches, parents)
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
