from dataclasses import replace

import numpy as np
import pytest

from navlib import NavlibError
from navlib.simulation.dataset import Dataset
from navlib.simulation.generation import simulate
from navlib.simulation.loads import Gravity, Loading, Springs
from navlib.simulation.regions import Tissue
from navlib.simulation.sampling import random_pose
from navlib.simulation.simulator import Recipe, Simulator
from navlib.simulation.surgery import ANATOMICAL, Liver, Operation


@pytest.fixture(scope="module")
def simulator(liver):
    return Simulator(liver.solid, 16, liver.anatomy)


@pytest.fixture(scope="module")
def shape(liver):
    return Liver(Tissue.of(liver.lattice), liver.samples.points[:800], liver.samples.normals[:800], liver.anatomy)


def draw(shape, kind, seed):
    return ANATOMICAL[kind](Operation(shape, 5.0, np.random.default_rng(seed)))


@pytest.mark.parametrize("kind", ANATOMICAL)
def test_cases_are_in_equilibrium_of_their_size_and_held_at_the_vena_cava(liver, simulator, kind):
    for seed in range(3):
        case = simulator.deform(seed, Recipe(kind))
        assert case.kind == kind and 3 <= case.size <= 8
        assert case.front @ liver.anatomy.axes[:, 1] < -0.86
        inner = case.scenario.body.forces(case.displacements)
        outer = Loading(case.lattice, case.scenario.loads).energy_and_forces(case.displacements, case.scale)[1]
        assert np.linalg.norm(inner + outer) < 0.01 * np.linalg.norm(inner)
        cava, ridge = (case.warp(points) - points for points in (liver.anatomy.vena_cava, liver.anatomy.ridge))
        assert np.linalg.norm(cava.mean(axis=0)) < 0.6 * np.linalg.norm(ridge, axis=1).max()


def test_the_attachments_differ_from_case_to_case(shape):
    springs = [[load for load in draw(shape, "insufflation", seed) if isinstance(load, Springs)] for seed in range(40)]
    assert len({len(each) for each in springs}) >= 4
    cavas = np.array([each[0].points.mean(axis=0) for each in springs])
    assert np.linalg.norm(cavas.mean(axis=0) - shape.anatomy.vena_cava.mean(axis=0)) < 12
    assert np.linalg.norm(cavas.std(axis=0)) > 3


def test_the_table_tilts_head_up_and_to_the_left(shape):
    tables = [draw(shape, "tilt", seed)[-1] for seed in range(60)]
    assert all(isinstance(table, Gravity) for table in tables)
    left, back, up = np.mean([table.change for table in tables], axis=0) @ shape.anatomy.axes
    assert left > 0.2 and back < 0 and up < -0.05


@pytest.mark.parametrize("mirror", [1, -1])
def test_the_right_lobe_is_the_one_mostly_mobilised_in_any_frame(shape, mirror):
    turn, anatomy = random_pose(0)[:3, :3] * mirror, shape.anatomy
    moved = {name: getattr(anatomy, name) @ turn.T for name in ("ridge", "falciform", "vena_cava", "bare_area")}
    ligaments = {name: points @ turn.T for name, points in anatomy.ligaments.items()}
    anatomy = replace(
        anatomy, axes=turn @ anatomy.axes * [mirror, 1, 1], ligaments=ligaments, mirrored=mirror < 0, **moved
    )
    tissue = replace(shape.tissue, centres=shape.tissue.centres @ turn.T)
    turned = Liver(tissue, shape.points @ turn.T, shape.normals @ turn.T, anatomy)
    hands = np.array([draw(turned, "mobilisation", seed)[-1].points.mean(axis=0) for seed in range(60)])
    left = (hands @ turn - shape.points.mean(axis=0)) @ shape.anatomy.axes[:, 0]
    assert 0.55 < np.mean(left < 0) < 0.9


def test_anatomical_stands_for_its_five_kinds_and_needs_an_anatomy(liver):
    assert Recipe(["gravity", "anatomical"]).kinds == ("gravity", *ANATOMICAL)
    with pytest.raises(NavlibError, match=r"organ\.anatomy"):
        Simulator(liver.solid, 20).deform(0, Recipe(["gravity"] * 50 + ["tilt"]))


def test_the_command_writes_anatomical_cases_that_only_the_same_anatomy_resumes(liver, run, tmp_path):
    liver.save(tmp_path / "liver.organ")
    done = run(
        *[
            "simulate",
            "liver.organ",
            "--out",
            "cases",
            "--count",
            "4",
            "--kinds",
            "anatomical",
            "--spacing",
            "20",
            "--workers",
            "1",
        ]
    )
    assert not done.status
    assert {case.kind for case in Dataset(tmp_path / "cases")} <= set(ANATOMICAL)
    options = {"recipe": Recipe("anatomical"), "spacing": 20, "workers": 1, "progress": False}
    assert len(simulate(liver.solid, tmp_path / "cases", 5, anatomy=liver.anatomy, **options)) == 5
    other = replace(liver.anatomy, vena_cava=liver.anatomy.vena_cava + 10)
    with pytest.raises(NavlibError, match="made with"):
        simulate(liver.solid, tmp_path / "cases", 6, anatomy=other, **options)
    with pytest.raises(NavlibError, match=r"organ\.anatomy"):
        simulate(liver.solid, tmp_path / "none", 1, **options)
    assert not (tmp_path / "none").exists()
