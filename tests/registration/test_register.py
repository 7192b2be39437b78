import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import navlib
from navlib import poses
from navlib.simulation.sampling import random_pose
from navlib.simulation.sensors import Sensor, capture

SENSORS = {
    "wide": {"visible": 0.4},
    "narrow": {"visible": 0.22},
    "noisy": {"noise": 4.0},
    "cluttered": {"holes": 3, "instrument": 0.15, "strays": 0.08},
    "stylus": {"points": 400, "stylus": True},
}


@pytest.mark.parametrize("kind", SENSORS)
def test_beats_the_best_possible_rigid_fit_from_any_pose(liver, operate, kind):
    cases = [operate(seed, **SENSORS[kind]) for seed in range(4)]
    errors = [case.error(navlib.register(liver, case.cloud)) for case in cases]
    assert np.mean(errors) < 0.85 * np.mean([case.deformation.size for case in cases])


@pytest.mark.parametrize("seed", range(4))
def test_a_hundred_stylus_points_find_the_pose(liver, operate, seed):
    case = operate(seed, points=100, stylus=True)
    assert case.error(navlib.register(liver, case.cloud)) < 10


@pytest.mark.parametrize("visible", [0.25, 1.0])
def test_fault_organ_flattened_an_undeformed_patch_moves_nothing(liver, case, visible):
    seen = capture(liver.solid.vertices, liver.solid.faces, Sensor(visible, noise=0), 3)
    result = navlib.register(liver, seen.cloud)
    assert result.trusted
    assert np.abs(result.warp(case.targets) - poses.apply(seen.pose, case.targets)).max() < 0.5
    assert result.surface.volume == pytest.approx(liver.solid.volume, rel=0.005)


@pytest.mark.parametrize("seed", range(10))
def test_the_result_moves_with_the_capture_whatever_the_order_of_its_points(liver, case, result, seed):
    motion = random_pose(seed, shift=1000)
    cloud = np.random.default_rng(seed).permutation(poses.apply(motion, case.cloud))
    moved = navlib.register(liver, cloud)
    assert np.abs(moved.warp(case.targets) - poses.apply(motion, result.warp(case.targets))).max() < 0.1
    turned = motion[:3, :3] @ result.covariance(case.targets) @ motion[:3, :3].T
    np.testing.assert_allclose(moved.covariance(case.targets), turned, atol=0.05 * turned.max())


def test_fault_runs_differ_any_thread_gives_the_same_result(liver, case, result):
    with ThreadPoolExecutor(2) as pool:
        for again in pool.map(lambda _: navlib.register(liver, case.cloud), range(4)):
            np.testing.assert_array_equal(again.warp(case.targets), result.warp(case.targets))


def test_fault_runs_differ_one_core_agrees_and_loads_nothing_heavy(liver, case, result, tmp_path, monkeypatch):
    liver.save(tmp_path / "a.organ")
    np.save(tmp_path / "c.npy", case.cloud)
    script = (
        "import sys, navlib, numpy\n"
        "numpy.save('rigid.npy', navlib.register(navlib.Organ.load('a.organ'), 'c.npy').rigid)\n"
        "assert not {'torch', 'open3d', 'pyvista'} & set(sys.modules)"
    )
    monkeypatch.setenv("NUMBA_NUM_THREADS", "1")
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    np.testing.assert_allclose(np.load(tmp_path / "rigid.npy"), result.rigid, atol=1e-3)


@pytest.mark.parametrize("missing", [np.nan, np.inf, 0.0, 3e38])
def test_fault_nan_or_empty_missing_pixels_are_dropped(liver, operate, missing):
    case = operate(points=120_000)
    frame = np.vstack([case.cloud, np.full((180_000, 3), missing)]).reshape(500, 600, 3)
    result = navlib.register(liver, frame)
    assert result.trusted
    assert case.error(result) < 3.5


def test_the_rigid_method_does_not_deform_and_owns_up_to_it(liver, case, result):
    rigid = navlib.register(liver, case.cloud, method="rigid")
    np.testing.assert_allclose(rigid.warp(case.targets), poses.apply(rigid.rigid, case.targets), atol=1e-9)
    assert case.error(result) < case.error(rigid) < 3 * case.deformation.size
    assert rigid.diagnostics.expected_error == pytest.approx(case.error(rigid), rel=0.3)


def test_a_wrong_initial_pose_is_overruled(liver, case):
    assert case.error(navlib.register(liver, case.cloud, initial=random_pose(1, shift=100))) < 3.5


def test_hints_place_a_patch_that_is_lost_without_them(liver, operate):
    cases = [operate(seed, visible=0.025, points=300) for seed in range(4)]

    def worst(hints):
        return max(case.error(navlib.register(liver, case.cloud, **hints(case))) for case in cases)

    assert worst(lambda case: {}) > 50
    assert worst(lambda case: {"initial": case.pose}) < 25
    assert worst(lambda case: {"landmarks": np.stack([case.targets[:5], case.truth(case.targets[:5])], 1)}) < 6


def test_the_sensor_tells_outside_from_inside(liver):
    across = np.random.default_rng(0).uniform(-20, 20, (500, 2))
    cloud = np.column_stack([across, np.sum(across**2, axis=1) / 300])
    for side in (1, -1):
        result = navlib.register(liver, cloud, sensor=(0, 0, 200 * side))
        assert liver.contains(result.unwarp([(0, 0, 4 * side), (0, 0, -4 * side)])).tolist() == [False, True]


def test_a_wrong_sensor_is_overruled(liver, case):
    assert case.error(navlib.register(liver, case.cloud, sensor=2 * case.cloud.mean(axis=0) - case.seen.sensor)) < 5


def test_fault_bad_landmarks_a_misplaced_one_is_exposed_and_does_no_harm(liver, case, result):
    pairs = np.stack([case.targets[:5], case.truth(case.targets[:5])], axis=1)
    pairs[2, 1, 0] += 20
    helped = navlib.register(liver, case.cloud, landmarks=pairs)
    assert helped.trusted
    assert helped.landmark_residuals[2] > 15 > 3 > np.delete(helped.landmark_residuals, 2).max()
    assert case.error(helped) < case.error(result) + 0.1


@pytest.mark.parametrize("count", [1, 2, 4])
def test_fault_bad_landmarks_few_or_collinear_ones_still_help(liver, case, result, count):
    line = case.targets[0] + np.linspace(0, 1, count)[:, None] * (liver.centre - case.targets[0])
    helped = navlib.register(liver, case.cloud, landmarks=np.stack([line, case.truth(line)], axis=1))
    assert helped.landmark_residuals.mean() < np.linalg.norm(result.warp(line) - case.truth(line), axis=1).mean()


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda cloud: cloud / 1000, {}, "units"),
        (lambda cloud: cloud * 1000, {}, "units"),
        (lambda cloud: cloud[:10], {}, "10 distinct"),
        (lambda cloud: cloud[:0], {}, "0 distinct"),
        (lambda cloud: cloud * np.nan, {}, "0 distinct"),
        (lambda cloud: cloud * 0, {}, "1 distinct"),
        (lambda cloud: cloud.T, {}, "shape"),
        (lambda cloud: "absent.ply", {}, "absent.ply"),
        (np.copy, {"method": "magic"}, "elastic, rigid"),
        (np.copy, {"initial": np.eye(3)}, "4x4"),
        (np.copy, {"initial": np.diag([-1, 1, 1, 1])}, "mirrors"),
        (np.copy, {"sensor": (1, 2)}, "sensor"),
        (np.copy, {"sensor": (1, 2, np.nan)}, "NaN"),
        (np.copy, {"landmarks": np.ones((2, 5, 3))}, r"\(k, 2, 3\)"),
    ],
)
def test_fault_nan_or_empty_and_other_bad_input_is_named(liver, case, change, options, message):
    with pytest.raises(navlib.NavlibError, match=message):
        navlib.register(liver, change(case.cloud), **options)


def test_metres_with_their_units_give_the_same_result(liver, case, result):
    metres = navlib.register(liver, case.cloud / 1000, units="m")
    assert np.abs(metres.warp(case.targets) - result.warp(case.targets)).max() < 0.1
