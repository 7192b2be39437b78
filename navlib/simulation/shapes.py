"""Lattices whose mechanics have closed forms."""

import numpy as np

from navlib.simulation.lattice import CORNERS, Lattice


def box(cells: tuple[int, int, int], spacing: float) -> Lattice:
    """A full block with this many cells along each axis and a corner at the origin."""
    shape = (cells[0] + 1, cells[1] + 1, cells[2] + 1)
    corners = np.ravel_multi_index(tuple((np.argwhere(np.ones(cells))[:, None] + CORNERS).T), shape).T
    nodes = float(spacing) * np.argwhere(np.ones(shape))
    return Lattice(np.zeros(3), float(spacing), shape, nodes, corners.astype(np.int32), np.ones(corners.shape))
