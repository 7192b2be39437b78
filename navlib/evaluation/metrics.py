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
    """(Mean d one way + mean d the other way) / 2, in mm."""
    a, b = _clouds(a=a, b=b)
    return float(ops.chamfer(a, b, norm=1))


def chamfer_l2(a: ArrayLike, b: ArrayLike) -> float:
    """Mean d^2 one way + mean d^2 the other way, not halved, in mm^2."""
    a, b = _clouds(a=a, b=b)
    return float(ops.chamfer(a, b, norm=2))


def hausdorff(a: ArrayLike, b: ArrayLike) -> float:
    """The largest d either way, in mm."""
    return max(float(distances.max()) for distances in _both_ways(a, b))


def hausdorff_95(a: ArrayLike, b: ArrayLike) -> float:
    """The larger of the two directions' 95th percentiles of d, linearly interpolated, in mm. They are not pooled."""
    return max(float(np.percentile(distances, 95)) for distances in _both_ways(a, b))


def f_score(a: ArrayLike, b: ArrayLike, threshold: float = 1.0) -> float:
    """The harmonic mean of the two clouds' shares of points with d strictly under `threshold` mm, from 0 to 1."""
    threshold = check_positive("threshold", threshold)
    precision, recall = (float((distances < threshold).mean()) for distances in _both_ways(a, b))
    return 2 * precision * recall / (precision + recall) if precision else 0.0


def emd(a: ArrayLike, b: ArrayLike, tolerance: float = 0.01) -> float:
    """The mean pair length of a one-to-one matching, in mm: at most `1 + tolerance` times the least possible."""
    a, b = _clouds(a=a, b=b)
    return float(ops.emd(a, b, tolerance))


def surface_distances(points: ArrayLike, vertices: ArrayLike, faces: ArrayLike) -> Floats:
    """The unsigned distance from each point to the nearest triangle, in mm. `faces` is (m, 3), counting from 0."""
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
    """The Euclidean distance between each estimated target and the true one in the same row, in mm."""
    estimated, true = _clouds(estimated=estimated, true=true)
    if len(estimated) != len(true):
        raise NavlibError(f"There are {len(estimated)} estimated targets and {len(true)} true ones. Pair them by row.")
    return np.linalg.norm(estimated - true, axis=1)


def target_registration_error(estimated: ArrayLike, true: ArrayLike) -> float:
    """The mean of `target_errors`, not their root mean square, in mm."""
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
