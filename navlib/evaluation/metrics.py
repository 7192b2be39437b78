"""Metrics on (n, 3) arrays in millimetres, in double precision.

Throughout, d is the Euclidean distance from a point to the nearest point of the other cloud.
"""

import numpy as np
from numpy.typing import ArrayLike

from navlib import ops
from navlib.arrays import Floats
from navlib.errors import NavlibError
from navlib.ops.batch import Batch
from navlib.ops.checks import as_numbers, check_positive


def chamfer_l1(a: ArrayLike, b: ArrayLike) -> float:
    """The Chamfer L1 distance in mm: (mean d one way + mean d the other way) / 2.

    Here d is the distance from a point to the nearest of the other cloud.

    Args:
        a: (n, 3) a point cloud, in mm.
        b: (m, 3) another.

    Example:
        >>> round(chamfer_l1([[0, 0, 0]], [[0, 0, 0], [4, 0, 0]]), 2)
        1.0
    """
    a, b = _clouds(a=a, b=b)
    return float(ops.chamfer(a, b, norm=1))


def chamfer_l2(a: ArrayLike, b: ArrayLike) -> float:
    """The Chamfer L2 distance in mm^2: mean d^2 one way + mean d^2 the other way, not halved.

    Here d is the distance from a point to the nearest of the other cloud.

    Args:
        a: (n, 3) a point cloud, in mm.
        b: (m, 3) another.

    Example:
        >>> round(chamfer_l2([[0, 0, 0]], [[0, 0, 0], [4, 0, 0]]), 2)
        8.0
    """
    a, b = _clouds(a=a, b=b)
    return float(ops.chamfer(a, b, norm=2))


def hausdorff(a: ArrayLike, b: ArrayLike) -> float:
    """The Hausdorff distance in mm: the furthest that any point of either cloud lies from the other cloud.

    Args:
        a: (n, 3) a point cloud, in mm.
        b: (m, 3) another.

    Example:
        >>> round(hausdorff([[0, 0, 0]], [[0, 0, 0], [4, 0, 0]]), 2)
        4.0
    """
    return max(float(distances.max()) for distances in _both_ways(a, b))


def hausdorff_95(a: ArrayLike, b: ArrayLike) -> float:
    """HD95 in mm: the larger of the two directions' 95th percentiles of d, linearly interpolated and not pooled.

    Here d is the distance from a point to the nearest of the other cloud.

    Args:
        a: (n, 3) a point cloud, in mm.
        b: (m, 3) another.

    Example:
        >>> round(hausdorff_95([[0, 0, 0]], [[0, 0, 0], [4, 0, 0]]), 2)
        3.8
    """
    return max(float(np.percentile(distances, 95)) for distances in _both_ways(a, b))


def f_score(a: ArrayLike, b: ArrayLike, threshold: float = 1.0) -> float:
    """The F-score, from 0 to 1: the harmonic mean of each cloud's share of points that lie near the other.

    Args:
        a: (n, 3) a point cloud, in mm.
        b: (m, 3) another.
        threshold: A point is near if its distance is strictly under this, in mm.

    Example:
        >>> round(f_score([[0, 0, 0]], [[0, 0, 0], [4, 0, 0]]), 2)
        0.67
    """
    threshold = check_positive("threshold", threshold)
    precision, recall = (float((distances < threshold).mean()) for distances in _both_ways(a, b))
    return 2 * precision * recall / (precision + recall) if precision else 0.0


def emd(a: ArrayLike, b: ArrayLike, tolerance: float = 0.01) -> float:
    """The earth mover's distance in mm: the mean pair length of the best one-to-one correspondence.

    Args:
        a: (n, 3) a point cloud, in mm.
        b: (n, 3) another, of as many points.
        tolerance: The result is at most `1 + tolerance` times the least possible.

    Example:
        >>> round(emd([[0, 0, 0], [9, 0, 0]], [[9, 2, 0], [0, 4, 0]]), 2)
        3.0
    """
    a, b = _clouds(a=a, b=b)
    return float(ops.emd(a, b, tolerance))


def surface_distances(points: ArrayLike, vertices: ArrayLike, faces: ArrayLike) -> Floats:
    """The unsigned point-to-surface distance from each point to a mesh, in mm.

    Args:
        points: (n, 3) in mm.
        vertices: (m, 3) the mesh's points.
        faces: (k, 3) its triangles, counting from 0.

    Example:
        >>> surface_distances([[1, 1, 2]], [[0, 0, 0], [9, 0, 0], [0, 9, 0]], [[0, 1, 2]])
        array([2.])
    """
    points, vertices = _clouds(points=points, vertices=vertices)
    triangles = np.asarray(as_numbers("faces", faces))
    if triangles.shape[1:] != (3,) or not len(triangles) or triangles.dtype.kind == "f":
        raise NavlibError(
            f"`faces` is {triangles.dtype} of shape {triangles.shape}. Pass integers of shape (triangles, 3), "
            "such as `mesh.triangulate().regular_faces` of a PyVista mesh."
        )
    if triangles.min() < 0 or triangles.max() >= len(vertices):
        raise NavlibError(
            f"`faces` runs from {triangles.min()} to {triangles.max()}, but there are {len(vertices)} vertices. "
            "Count them from 0."
        )
    import igl

    return np.sqrt(igl.point_mesh_squared_distance(points, vertices, np.ascontiguousarray(triangles, np.int64))[0])


def target_errors(estimated: ArrayLike, true: ArrayLike) -> Floats:
    """Each target's registration error (TRE): its distance from its true place, in mm.

    Args:
        estimated: (n, 3) where a registration put the targets, such as `result.warp(targets)`.
        true: (n, 3) where they really are, in the same order.

    Example:
        >>> target_errors([[0, 0, 0], [1, 1, 1]], [[3, 4, 0], [1, 1, 2]])
        array([5., 1.])
    """
    estimated, true = _clouds(estimated=estimated, true=true)
    if len(estimated) != len(true):
        raise NavlibError(f"There are {len(estimated)} estimated targets and {len(true)} true ones. Pair them by row.")
    return np.linalg.norm(estimated - true, axis=1)


def target_registration_error(estimated: ArrayLike, true: ArrayLike) -> float:
    """The mean target registration error (TRE) in mm: the mean of `target_errors`, not their root mean square.

    Args:
        estimated: (n, 3) where a registration put the targets, such as `result.warp(targets)`.
        true: (n, 3) where they really are, in the same order.

    Example:
        >>> target_registration_error([[0, 0, 0], [1, 1, 1]], [[3, 4, 0], [1, 1, 2]])
        3.0
    """
    return float(target_errors(estimated, true).mean())


def _clouds(**named: ArrayLike) -> list[Floats]:
    clouds = []
    for name, value in named.items():
        (batch,) = Batch(dimensions=3, on_cpu=True, **{name: value}).clouds
        if len(batch) > 1:
            raise NavlibError(f"`{name}` is a batch of {len(batch)} clouds. Pass one cloud, of shape (points, 3).")
        clouds.append(batch[0].astype(np.float64))
    return clouds


def _both_ways(a: ArrayLike, b: ArrayLike) -> list[Floats]:
    a, b = _clouds(a=a, b=b)
    return [ops.knn(a, b, 1)[0], ops.knn(b, a, 1)[0]]
