"""Operations on point clouds, for numpy arrays and for torch tensors on any device.

A cloud is (n, 3) and a batch is (clouds, n, 3). Results come back as the input came: array or tensor, batched or not.
torch is loaded only by those who pass a tensor.
"""

from navlib.ops.distances import chamfer, emd, emd_loss, emd_matching
from navlib.ops.expansion import expansion_penalty, spanning_tree
from navlib.ops.grids import cubic_features, gridding, reverse_gridding
from navlib.ops.neighbours import knn
from navlib.ops.sampling import farthest_points, minimum_density_points

__all__ = [
    "chamfer",
    "cubic_features",
    "emd",
    "emd_loss",
    "emd_matching",
    "expansion_penalty",
    "farthest_points",
    "gridding",
    "knn",
    "minimum_density_points",
    "reverse_gridding",
    "spanning_tree",
]
