import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from navlib import NavlibError
from navlib.simulation.elasticity import Body


@pytest.fixture
def body(box):
    """A small block with uneven stiffness and partly filled, even empty, octants."""
    rng = np.random.default_rng(0)
    lattice = box((3, 2, 2), 10.0)
    lattice.fill[:] = rng.uniform(-0.5, 1.5, lattice.fill.shape).clip(0, 1)
    return Body(lattice, rng.uniform(2, 20, len(lattice.cells)), 0.45)


def differences(function, at, step=1e-5):
    steps = step * np.eye(at.size).reshape(-1, *at.shape)
    return np.array([np.ravel(function(at + change) - function(at - change)) for change in steps]) / (2 * step)


@pytest.mark.parametrize("size", [1.0, 6.0])
def test_forces_are_the_gradient_of_the_energy(body, size):
    u = np.random.default_rng(1).normal(0, size, body.lattice.nodes.shape)
    assert (body.volume_ratios(u).min() < 0) == (size > 1)
    np.testing.assert_allclose(body.forces(u).ravel(), differences(body.energy, u).ravel(), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("size", [0.0, 0.5, 1.0])
def test_stiffness_is_the_derivative_of_the_forces(body, size):
    nodes = body.lattice.nodes
    u = size * (np.random.default_rng(2).normal(0, 0.5, nodes.shape) - 0.25 * nodes)
    np.testing.assert_allclose(body.stiffness(u).toarray(), differences(body.forces, u), atol=1e-8)


def test_rigid_motion_gives_no_force(body):
    nodes = body.lattice.nodes
    u = Rotation.from_rotvec([1.0, -2.0, 0.5]).apply(nodes) + np.array([30, -4, 100]) - nodes
    assert abs(body.energy(u)) < 1e-10
    assert np.abs(body.forces(u)).max() < 1e-11


@pytest.mark.parametrize("size", [0.0, 2.0])
def test_only_rigid_motion_is_free_without_prestress(body, size):
    u = np.random.default_rng(3).normal(0, size, body.lattice.nodes.shape)
    eigenvalues = np.linalg.eigvalsh(body.stiffness(u, prestress=0).toarray())
    assert np.abs(eigenvalues[:6]).max() < 1e-11
    assert eigenvalues[6] > 1e-6


def test_a_uniform_strain_leaves_inner_nodes_in_balance_and_stores_the_closed_form_energy(box):
    lattice = box((3, 3, 3), 10.0)
    gradient = np.array([[1.3, 0.2, 0.0], [-0.1, 0.8, 0.3], [0.0, 0.1, 1.1]])
    u = lattice.nodes @ gradient.T - lattice.nodes
    body = Body(lattice, young=2.6, poisson=0.3)
    inner = ((lattice.nodes > 0) & (lattice.nodes < 30)).all(axis=1)
    assert inner.sum() == 8
    assert np.abs(body.forces(u)[inner]).max() < 1e-14
    mu, lame, ratio = 1e-3, 1.5e-3, np.linalg.det(gradient)
    density = mu / 2 * (np.sum(gradient**2) - 3) - mu * np.log(ratio) + lame / 2 * (ratio - 1) ** 2
    assert body.energy(u) == pytest.approx(density * 30**3)


@pytest.mark.parametrize(
    ("young", "poisson"), [(0, 0.3), (-1, 0.3), (np.nan, 0.3), ([1, 2], 0.3), (3, 0.5), (3, -0.1), (3, np.nan)]
)
def test_impossible_materials_are_refused(body, young, poisson):
    with pytest.raises(NavlibError, match="give"):
        Body(body.lattice, young, poisson)
