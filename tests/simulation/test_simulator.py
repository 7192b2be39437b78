import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from threadpoolctl import threadpool_limits

from navlib import NavlibError
from navlib.io import read_model
from navlib.simulation import scenarios
from navlib.simulation.loads import Fixed, Force, Loading
from navlib.simulation.sampling import sample_inside
from navlib.simulation.scenarios import KINDS
from navlib.simulation.simulator import Recipe, Simulator
from navlib.simulation.solid import solidify
from navlib.simulation.statics import SolveError, Statics


@pytest.fixture(scope="module")
def simulator(liver_solid):
    return Simulator(liver_solid, 16)


def size_of(case, points):
    moved = case.warp(points)
    error = Rotation.align_vectors(moved - moved.mean(axis=0), points - points.mean(axis=0))[0]
    return np.linalg.norm(error.apply(points - points.mean(axis=0)) + moved.mean(axis=0) - moved, axis=1).mean()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("size", [(0.5, 1), (3, 8), (10, 10)])
def test_fault_barely_deforms_cases_are_in_equilibrium_and_of_the_size_asked_for(liver_solid, simulator, kind, size):
    points = sample_inside(liver_solid, 5000, 0)
    for seed in range(3):
        case = simulator.deform(seed, Recipe(kind, size))
        assert case.kind == kind
        assert 0.995 * size[0] <= case.size <= 1.005 * size[1]
        assert size_of(case, points) == pytest.approx(case.size, rel=0.05)
        body, loading = case.scenario.body, Loading(case.lattice, case.scenario.loads)
        inner = body.forces(case.displacements)
        left = np.delete(inner + loading.energy_and_forces(case.displacements, case.scale)[1], loading.held, axis=0)
        assert np.linalg.norm(left) < 0.01 * np.linalg.norm(inner)
        assert body.volume_ratios(case.displacements).min() > 0


@pytest.mark.parametrize("size", [None, (3, 8)])
def test_the_papers_recipe_keeps_to_its_limits(simulator, size):
    for seed in range(6):
        case = simulator.deform(seed, Recipe("paper", size))
        fixed, *forces = case.scenario.loads
        assert isinstance(fixed, Fixed)
        assert 1 <= len(forces) <= 3
        assert all(isinstance(f, Force) and case.scale * np.linalg.norm(f.force) <= 3 + 1e-9 for f in forces)
        assert case.scenario.body.poisson == 0.35
        assert 2 <= case.scenario.body.young.min() == case.scenario.body.young.max() <= 5
        assert size or case.scale == 1


def test_the_front_is_the_one_asked_for(simulator):
    assert all(simulator.deform(seed, Recipe(front=(0, -2, 0))).front[1] < -0.86 for seed in range(4))


def test_the_seed_alone_decides_the_case(liver_solid):
    with threadpool_limits(1):
        first = Simulator(liver_solid).deform(4).displacements
    with threadpool_limits(2):
        simulator = Simulator(liver_solid)
        assert not np.allclose(simulator.deform(5).displacements, first, atol=1)
        np.testing.assert_array_equal(simulator.deform(4).displacements, first)


def test_a_failed_solve_is_counted_and_redrawn_at_the_same_kind_and_size(simulator, monkeypatch):
    easy = simulator.deform(0)
    errors = [SolveError("inverted cell", ""), SolveError("no convergence", "")]

    def check(_):
        if errors:
            raise errors.pop()

    monkeypatch.setattr(Statics, "check", check)
    case = simulator.deform(0)
    assert (easy.failures, case.failures) == ((), ("no convergence", "inverted cell"))
    assert case.kind == easy.kind
    assert case.size == pytest.approx(easy.size, rel=0.11)


def test_a_size_that_cannot_be_reached_is_an_error(simulator, monkeypatch):
    monkeypatch.setattr(scenarios, "PAPER_MAX_NEWTONS", 1e-3)
    with pytest.raises(NavlibError, match=r"size not reached.*smaller deformations"):
        simulator.deform(0, Recipe("paper"))


def test_a_size_beyond_the_organ_is_refused_at_once(simulator):
    with pytest.raises(NavlibError, match="at most"):
        simulator.deform(0, Recipe(size=(3, 500)))


@pytest.mark.parametrize(
    "settings",
    [{"kinds": []}, {"kinds": "lift"}, {"size": (8, 3)}, {"size": (0, 3)}, {"size": 5}, {"front": (0, 0, 0)}],
)
def test_bad_recipes_are_refused(settings):
    with pytest.raises(NavlibError):
        Recipe(**settings)


@pytest.mark.parametrize("spacing", [0.01, -1, 200, np.nan])
def test_unsuitable_spacings_are_refused(liver_solid, spacing):
    with pytest.raises(NavlibError, match="spacing"):
        Simulator(liver_solid, spacing)


def test_real_livers(data):
    models = [*sorted(data.glob("suite/*/model.obj")), data / "patient" / "liver.vtk"]
    assert len(models) > 1
    failures = 0
    for seed, model in enumerate(models):
        solid = solidify(*read_model(model))
        simulator = Simulator(solid)
        for kind in ("instruments", "packing", "gravity"):
            case = simulator.deform(seed, Recipe(kind))
            assert 2.8 < size_of(case, sample_inside(solid, 2000, 0)) < 8.4
            failures += len(case.failures)
    assert failures <= 1
