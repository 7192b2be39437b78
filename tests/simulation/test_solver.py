import runpy
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.spatial.transform import Rotation

from navlib import NavlibError
from navlib.simulation.elasticity import Body
from navlib.simulation.lattice import embed
from navlib.simulation.loads import Bed, Displaced, Fixed, Force, Gravity, Springs
from navlib.simulation.solver import Goal, Solver, solve
from navlib.simulation.statics import SolveError


def face(lattice, axis, at):
    return lattice.nodes[np.isclose(lattice.nodes[:, axis], at)]


def face_centres(lattice, axis, at):
    """Equal forces at these points are an even traction."""
    points = lattice.nodes[lattice.cells].mean(axis=1)
    points[:, axis] = at
    return np.unique(points, axis=0)


def bend(box, thick, poisson, force):
    """The drop of the end of a beam of 160 x 20 x 20 mm and 100 kPa, with so many cells through it."""
    lattice = box((8 * thick, thick, thick), 20 / thick)
    loads = [Fixed(face(lattice, 0, 0)), Force(face_centres(lattice, 0, 160), (0, 0, force))]
    return solve(Body(lattice, 100, poisson), loads, 1e-6)[lattice.nodes[:, 0] == 160, 2].mean()


@pytest.mark.parametrize(("stretch", "poisson"), [(1.5, 0.3), (1.4, 0.49), (0.85, 0.45)])
def test_uniaxial_stretch_matches_the_closed_form(box, stretch, poisson):
    mu = 3e-3 / (2 * (1 + poisson))
    lame = 2 * mu * poisson / (1 - 2 * poisson)
    side = brentq(lambda s: mu * (s**2 - 1) + lame * stretch * s**2 * (stretch * s**2 - 1), 0.1, 3)
    force = 900 * (mu * (stretch - 1 / stretch) + lame * (stretch * side**2 - 1) * side**2)
    lattice = box((3, 3, 3), 10)
    # A frictionless wall, with a preload that lets it pull.
    walls = [Bed(face_centres(lattice, k, 0), np.eye(3)[k], 1e3, preload=1e3) for k in range(3)]
    u = solve(Body(lattice, 3, poisson), [*walls, Force(face_centres(lattice, 0, 30), (force, 0, 0))], 1e-5)
    np.testing.assert_allclose(u, lattice.nodes * (np.array([stretch, side, side]) - 1), atol=3e-3)


def test_patch_test_with_a_large_turn(box):
    lattice = box((4, 5, 3), 10)
    gradient = Rotation.from_rotvec([0.3, 0.9, -0.5]).as_matrix() @ [[1.3, 0.2, 0], [0, 0.8, 0.1], [0, 0, 1.05]]
    exact = lattice.nodes @ gradient.T - lattice.nodes + [5, -20, 3]
    outer = ((lattice.nodes == 0) | (lattice.nodes == [40, 50, 30])).any(axis=1)
    u = solve(Body(lattice, 3, 0.45), [Displaced(lattice.nodes[outer], exact[outer])], 1e-7)
    np.testing.assert_allclose(u, exact, atol=1e-6)


def test_a_beam_converges_on_timoshenko_at_second_order(box):
    exact = 1e-3 * (160**3 / (3 * 0.1 * 20**4 / 12) + 160 / (5 / 6 * 0.05 * 400))
    errors = np.array([1 - bend(box, thick, 0.0, 1e-3) / exact for thick in (2, 4, 8)])
    assert 0 < errors[-1] < 0.01
    np.testing.assert_allclose(errors[:-1] / errors[1:], 4, rtol=0.15)


def test_nearly_incompressible_tissue_does_not_lock(box):
    euler = 1e-3 * 160**3 / (3 * 0.1 * 20**4 / 12)
    assert bend(box, 4, 0.49, 1e-3) == pytest.approx(euler, rel=0.05)
    assert bend(box, 4, 0.499, 1e-3) == pytest.approx(euler, rel=0.05)


def test_a_large_bend_follows_the_elastica(box):
    """Shooting on the elastica's equation, for a load of F L^2 / (E I) = 2."""
    from scipy.integrate import solve_ivp

    def end(curvature):
        rates = lambda _, y: [y[1], -2 * np.cos(y[0]), np.sin(y[0])]  # noqa: E731
        return solve_ivp(rates, (0, 1), [0, curvature, 0], rtol=1e-8).y[:, -1]

    drop = 160 * end(brentq(lambda curvature: end(curvature)[1], 0, 2))[2]
    assert drop > 75
    assert bend(box, 6, 0.0, 2 * 0.1 * 20**4 / 12 / 160**2) == pytest.approx(drop, rel=0.02)


def test_a_hanging_column_of_two_tissues_stretches_by_its_weight(box):
    lattice = box((2, 2, 10), 10)
    upper = lattice.nodes[lattice.cells[:, 0], 2] >= 50
    loads = [Fixed(face(lattice, 2, 100)), Gravity((0, 0, -1))]
    u = solve(Body(lattice, np.where(upper, 600, 200), 0.0), loads, 1e-7)
    weight = 1060 * 9.81 * 1e-9
    assert -u[0, 2] == pytest.approx(weight * (50**2 / 2 / 0.2 + (100**2 - 50**2) / 2 / 0.6), rel=2e-3)


@pytest.mark.parametrize(
    ("bed", "push", "expected"),
    [
        ({}, -3, -1.0),
        ({}, 3, 3.0),
        ({"gap": 1.5}, -3, -2.0),
        ({"gap": 5}, -3, -3.0),
        ({"lift": 3}, 0, 2.0),
        ({"preload": 10}, 3, 1.0),
        ({"preload": 0.5}, 3, 2.5),
    ],
)
def test_a_bed_pushes_and_lets_go(box, bed, push, expected):
    """A stiff block on springs of 1 N/mm, over a bed of 2 N/mm."""
    lattice = box((2, 2, 2), 10)
    under = face_centres(lattice, 2, 0)
    loads = [Springs(under, 1.0), Bed(under, (0, 0, 5), 2.0, **bed), Force(under, (0, 0, push))]
    u = solve(Body(lattice, 1000, 0.3), loads, 1e-6)
    np.testing.assert_allclose(u, np.broadcast_to([0, 0, expected], u.shape), atol=1e-4)


def test_springs_carry_the_body_to_their_offset(box):
    lattice = box((3, 2, 2), 10)
    u = solve(Body(lattice), [Springs(face(lattice, 0, 0), 0.5, (4, -30, 2))], 1e-6)
    np.testing.assert_allclose(u - [4, -30, 2], 0, atol=1e-4)


def test_points_between_nodes_move_exactly_as_prescribed(box):
    lattice = box((6, 2, 2), 10)
    held, moved = np.array([[3.0, 4, 5], [6, 17, 12]]), np.array([[55.0, 8, 13]])
    u = solve(Body(lattice), [Fixed(held), Displaced(moved, (2, 0, 9))])
    np.testing.assert_allclose(lattice.displace(u, np.r_[held, moved]), [[0, 0, 0], [0, 0, 0], [2, 0, 9]], atol=1e-12)


def test_no_load_moves_nothing(box):
    lattice = box((2, 2, 2), 10)
    assert np.abs(solve(Body(lattice), [Fixed(face(lattice, 0, 0))])).max() < 1e-9


@pytest.mark.parametrize("problem", range(3))
def test_a_liver_agrees_with_felupe_at_30_mm(liver_solid, problem):
    pytest.importorskip("felupe")
    benchmark = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "simulation_felupe.py"))
    lattice = embed(liver_solid, 16)
    young, poisson, loads = list(benchmark["problems"](lattice).values())[problem]
    reference = benchmark["felupe_iterates"](lattice, young, poisson, loads)[-1][1]
    assert np.linalg.norm(reference, axis=1).max() > 29
    assert np.linalg.norm(solve(Body(lattice, young, poisson), loads) - reference, axis=1).max() < 0.02


def test_a_goal_scales_prescribed_displacements(box):
    lattice = box((8, 3, 3), 10)
    solver = Solver(lattice)
    loads = [Fixed(face(lattice, 0, 0)), Displaced(face(lattice, 0, 80), (1, 0, 0))]
    statics = solver.solve(Body(lattice, 3, 0.0), loads, 1e-4, Goal(4.99, 5.01))
    assert statics.scale == pytest.approx(20, rel=0.003)  # an even stretch leaves a quarter of the end's move


def test_an_organ_that_nothing_holds_is_reported(box):
    with pytest.raises(SolveError, match=r"no convergence.*holds"):
        solve(Body(box((2, 2, 2), 10)), [Gravity((0, 0, 1))])


def test_a_cell_turned_inside_out_is_reported(box):
    lattice = box((2, 2, 2), 10)
    with pytest.raises(SolveError, match="inverted"):
        solve(Body(lattice), [Displaced(lattice.nodes, lattice.nodes * [-2, 0, 0])])


@pytest.mark.parametrize(
    ("load", "message"),
    [
        (Fixed(np.empty((0, 3))), "one or more rows"),
        (Fixed([[0, 0, np.nan]]), "finite"),
        (Fixed([[0, 0, 500]]), "from the organ"),
        (Fixed([[0, 0, -500]]), "from the organ"),
        (Force([[0, 0, 0]], 3), "Force.force"),
        (Gravity((0, np.inf, 0)), "finite"),
        (Springs([[0, 0, 0]], -1), "positive"),
        (Bed([[0, 0, 0]], (0, 0, 0), 1), "normal"),
    ],
)
def test_bad_loads_are_refused(box, load, message):
    with pytest.raises(NavlibError, match=message):
        solve(Body(box((2, 2, 2), 10)), [load])


def test_two_threads_get_the_answer_of_one(box):
    with ThreadPoolExecutor(2) as pool:
        together = list(pool.map(lambda force: bend(box, 3, 0.4, force), [0.01, 0.02] * 2))
    assert together == [bend(box, 3, 0.4, force) for force in [0.01, 0.02]] * 2
