"""numba kernels. They take checked, contiguous arrays of shape (clouds, points, dimensions)."""

from navlib.ops.cpu.auctions import auction, matching
from navlib.ops.cpu.neighbours import knn, nearest_both_ways
from navlib.ops.cpu.pairs import pair_gradients
from navlib.ops.cpu.sampling import farthest_points, minimum_density_points
from navlib.ops.cpu.spanning import spanning_tree

__all__ = [
    "auction",
    "farthest_points",
    "knn",
    "matching",
    "minimum_density_points",
    "nearest_both_ways",
    "pair_gradients",
    "spanning_tree",
]
