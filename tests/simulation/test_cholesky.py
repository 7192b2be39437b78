from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import spsolve

from navlib.simulation.cholesky import Dissection
from navlib.simulation.elasticity import Body


@pytest.mark.parametrize("held_share", [0.0, 0.4])
@pytest.mark.parametrize("kept", [1.0, 0.5, 0.1])
@pytest.mark.parametrize("cells", [(1, 1, 1), (30, 1, 1), (7, 6, 9)])
def test_factors_solve_as_superlu_does_even_with_holes_and_islands(box, cells, kept, held_share):
    rng = np.random.default_rng(0)
    lattice = box(cells, 5)
    chosen = lattice.cells[rng.permutation(len(lattice.cells))[: int(np.ceil(kept * len(lattice.cells)))]]
    used, chosen = np.unique(chosen, return_inverse=True)
    lattice = replace(lattice, nodes=lattice.nodes[used], cells=chosen, fill=rng.random(chosen.shape))
    first, second = Body(lattice, 3, 0.45).stiffness(), Body(lattice, 1, 0.1).stiffness()
    diagonal, forces = rng.uniform(1e-4, 1e-3, (len(used), 3)), rng.normal(size=(len(used), 3))
    held = rng.random(len(used)) < held_share
    free, exact = np.flatnonzero(~held.repeat(3)), np.zeros(forces.size)
    exact[free] = spsolve(
        (first + second + sparse.diags_array(diagonal.ravel())).tocsc()[free][:, free], forces.ravel()[free]
    )
    found = Dissection(lattice, np.flatnonzero(held)).factorise([first, second], diagonal).solve(forces)
    np.testing.assert_allclose(found.ravel(), exact, atol=1e-4 * np.abs(exact).max())


def test_an_indefinite_matrix_has_no_factors(box):
    lattice = box((4, 4, 4), 5)
    assert Dissection(lattice, []).factorise([Body(lattice).stiffness()], np.full(lattice.nodes.shape, -1e-4)) is None
