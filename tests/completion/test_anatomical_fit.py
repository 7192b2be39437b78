from dataclasses import replace

import numpy as np
import pytest

import navlib
from navlib import poses
from navlib.registration import Level, State
from navlib.registration.terms.view_prior import ViewPriorTerm
from navlib.simulation.sampling import sample_inside
from navlib.simulation.sensors import Sensor, capture
from navlib.simulation.simulator import Recipe, Simulator
from navlib.simulation.theatre import record


def test_the_default_lowers_the_error_of_laparoscope_frames(liver):
    simulator, targets = Simulator(liver.solid, 16.0, anatomy=liver.anatomy), sample_inside(liver.solid, 100, 0)
    errors = []
    for seed in range(12):
        deformation = simulator.deform(seed, Recipe(kinds="anatomical"))
        seen = record(liver.solid, liver.anatomy, deformation.warp(liver.solid.vertices), "scope", seed)
        results = [navlib.register(liver, seen.capture, completer=choice) for choice in (None, "auto")]
        truth = poses.apply(seen.pose, deformation.warp(targets))
        errors.append([np.linalg.norm(result.warp(targets) - truth, axis=1).mean() for result in results])
    assert [result.completer for result in results] == ["none", "anatomical"]
    before, after = np.mean([pair for pair in errors if pair[0] < 30], axis=0)  # where the bare fit finds the pose
    assert after < 0.97 * before


def test_a_view_from_behind_is_less_likely_and_still_works(liver):
    costs = []
    for side in (-1, 1):
        seen = capture(liver.solid.vertices, liver.solid.faces, Sensor(0.2), 0, side * liver.anatomy.axes[:, 1])
        result = navlib.register(liver, seen.cloud)
        assert result.trusted and np.abs(result.warp(liver.probes) - poses.apply(seen.pose, liver.probes)).mean() < 1
        state = State(liver, seen.pose[None], np.zeros((1, 0)), result.posterior.state.blocks)
        costs.append(
            ViewPriorTerm(liver.expectations, result.given.keypoints).linearise(state, Level(modes=0)).cost.item()
        )
    assert costs[0] + 3 < costs[1] < costs[0] + navlib.Settings().min_lead


def test_expectations_are_stored_and_checked(liver, tmp_path):
    liver.save(path := tmp_path / "a.organ")
    np.testing.assert_array_equal(navlib.Organ.load(path).expectations.scatters, liver.expectations.scatters)
    replace(liver, expectations=replace(liver.expectations, visibility=np.ones(7))).save(path)
    with pytest.raises(navlib.FileError, match="visibility"):
        navlib.Organ.load(path)
