"""Triton kernels behind `navlib.ops`, with the same names and results as `navlib.ops.cpu`.

They take checked, contiguous tensors of shape (clouds, points, dimensions), and use memory linear in the points.
"""

import torch

from navlib.cuda.auctions import auction
from navlib.cuda.greedy import farthest_points, minimum_density_points, spanning_tree
from navlib.cuda.neighbours import knn, nearest_both_ways
from navlib.cuda.pairs import pair_gradients

__all__ = [
    "auction",
    "farthest_points",
    "knn",
    "minimum_density_points",
    "nearest_both_ways",
    "pair_gradients",
    "probe",
    "spanning_tree",
]


def probe(device: torch.device) -> None:
    """Launch one small kernel, so that a machine on which Triton cannot run says so before any real work."""
    farthest_points(torch.zeros(1, 2, 3, dtype=torch.float32, device=device), 2)
