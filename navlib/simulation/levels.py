"""A lattice and one of twice its spacing, whose solution starts the fine solve."""

from functools import cached_property

import numpy as np

from navlib import poses
from navlib.arrays import Floats
from navlib.simulation.elasticity import Body
from navlib.simulation.lattice import CORNERS, Lattice, shape_functions
from navlib.simulation.loads import tissue_at_corners


class Level:
    """A lattice on which deformations can be measured."""

    def __init__(self, lattice: Lattice) -> None:
        self.lattice = lattice

    def measure(self, displacements: Floats) -> tuple[float, Floats]:
        """The tissue's mean displacement after the least-squares rigid fit, and that fit as a 4x4."""
        shares, corner_shares, before = self._tissue
        after = before + (corner_shares @ displacements.take(self.lattice.cells, axis=0))[:, 0]
        rigid = poses.best_fit(before, after, shares)
        return float(shares @ np.linalg.norm(poses.apply(rigid, before) - after, axis=1)), rigid

    @cached_property
    def _tissue(self) -> tuple[Floats, Floats, Floats]:
        """Each cell's share of the tissue, the weights of its corners at its tissue's centroid, and that centroid."""
        tissue = tissue_at_corners(self.lattice) + 1e-12
        corner_shares = (tissue / tissue.sum(axis=1, keepdims=True))[:, None]
        centroids = (corner_shares @ self.lattice.nodes[self.lattice.cells])[:, 0]
        return tissue.sum(axis=1) / tissue.sum(), corner_shares, centroids


class CoarseLevel(Level):
    """Each cell of the fine lattice becomes an octant of a cell of this one."""

    def __init__(self, fine: Lattice) -> None:
        cubes, octants = np.divmod(np.rint((fine.nodes[fine.cells[:, 0]] - fine.origin) / fine.spacing).astype(int), 2)
        x, y, z = cubes.max(axis=0).tolist()
        shape = x + 2, y + 2, z + 2
        lows, self._parents = np.unique(np.ravel_multi_index(cubes.T, shape), return_inverse=True)
        grid_points, cells = np.unique(lows[:, None] + np.ravel_multi_index(CORNERS.T, shape), return_inverse=True)
        nodes = fine.origin + 2 * fine.spacing * np.column_stack(np.unravel_index(grid_points, shape))
        fill = np.zeros(cells.shape)
        fill[self._parents, octants @ [4, 2, 1]] = fine.fill.mean(axis=1)
        super().__init__(Lattice(fine.origin, 2 * fine.spacing, shape, nodes, cells.astype(np.int32), fill))

        cell, corner = np.divmod(np.unique(fine.cells, return_index=True)[1], 8)
        self._around = cells[self._parents[cell]]
        self._weights = shape_functions((octants[cell] + CORNERS[corner]) / 2)[:, None]

    def sketch(self, body: Body) -> Body:
        """A body of the fine lattice, on this one."""
        young = np.exp(np.bincount(self._parents, np.log(body.young)) / np.bincount(self._parents))
        return Body(self.lattice, young, body.poisson)

    def refine(self, displacements: Floats) -> Floats:
        """Displacements of this lattice's nodes, at the fine one's."""
        return (self._weights @ displacements.take(self._around, axis=0))[:, 0]
