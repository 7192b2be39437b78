from dataclasses import fields, replace

import numpy as np
import pytest
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

from navlib import NavlibError, poses
from navlib.io import read_cloud
from navlib.simulation.theatre import SENSORS, Errors, record

EXACT = Errors(*[0.0] * len(fields(Errors)))


def recorded(liver, sensor, seed, errors=EXACT):
    return record(liver.solid, liver.anatomy, liver.solid.vertices, sensor, seed, errors)


def heights(liver, recording):
    """Of the captured points above the true surface."""
    points = poses.apply_inverse(recording.pose, read_cloud(recording.capture))
    nearest = cKDTree(liver.solid.vertices).query(points)[1]
    return np.vecdot(points - liver.solid.vertices[nearest], liver.solid.normals[nearest])


@pytest.mark.parametrize("sensor", SENSORS)
def test_without_errors_a_capture_is_its_truth_on_the_moved_surface(liver, sensor):
    moved = liver.solid.vertices * [1.1, 0.9, 1] + 20
    recording = record(liver.solid, liver.anatomy, moved, sensor, 0, EXACT)
    np.testing.assert_allclose(read_cloud(recording.capture), recording.seen, atol=1e-3)
    assert cKDTree(moved).query(poses.apply_inverse(recording.pose, recording.seen[::7]))[0].max() < 2.5


def test_a_laparoscope_looks_from_the_front_and_below_and_never_sees_the_bare_area(liver):
    directions, depths = [], []
    for seed in range(10):
        recording = recorded(liver, "scope", seed)
        np.testing.assert_allclose(recording.cameras[0], np.eye(4), atol=1e-9)
        directions.append(-recording.pose[2, :3] @ liver.anatomy.axes)
        depths.append(np.median(recording.seen[:, 2]))
        seen = poses.apply_inverse(recording.pose, recording.seen[::7])
        assert cKDTree(liver.anatomy.bare_area).query(seen)[0].min() > 3
        assert not liver.contains(poses.apply_inverse(recording.pose, np.zeros((1, 3))))[0]
    _, back, up = np.mean(directions, axis=0)
    assert back < -0.5 and up < -0.2
    assert 45 < min(depths) < max(depths) - 30 < 150


def test_calibration_scales_and_bows_the_depths(liver):
    true, scaled, bowed = (
        recorded(liver, "scope", 1, replace(EXACT, **error)).capture for error in ({}, {"scale": 0.02}, {"bowing": 3})
    )
    ratios = scaled.depth[true.mask] / true.depth[true.mask]
    assert np.ptp(ratios) < 1e-5 and 1e-4 < abs(ratios[0] - 1) <= 0.02
    radii = np.linalg.norm(np.argwhere(true.mask) - true.intrinsics[1::-1, 2], axis=1)
    change = np.abs(bowed.depth - true.depth)[true.mask]
    assert np.corrcoef(radii**2, change)[0, 1] > 0.999 and change.max() <= 3


def test_the_mask_leaks_onto_points_off_the_liver(liver):
    leaks = [np.abs(heights(liver, recorded(liver, "scope", seed, replace(EXACT, leak=12)))) > 2 for seed in range(4)]
    assert 0.005 < np.mean([each.mean() for each in leaks]) < 0.25


def test_each_frame_of_a_sweep_has_its_own_tracking_error(liver):
    sweep = recorded(liver, "sweep", 2, replace(EXACT, shift=3.5, turn=1.5))
    wrong = np.linalg.inv(sweep.cameras) @ [frame.pose for frame in sweep.capture]
    assert 4 <= len(wrong) <= 8
    assert 0.5 < np.linalg.norm(wrong[:, :3, 3].std(axis=0)) < 6
    assert 0.2 < np.degrees(Rotation.from_matrix(wrong[:, :3, :3]).magnitude()).mean() < 2.5


def test_a_stylus_presses_in_and_lifts_off_now_and_then(liver):
    found = np.concatenate(
        [heights(liver, recorded(liver, "stylus", s, replace(EXACT, lift=15, press=3))) for s in range(4)]
    )
    assert -3.5 < found.min() < -0.5 and np.median(found) < 0
    assert 0.005 < np.mean(found > 2) < 0.1


def test_the_seed_decides_the_recording(liver):
    first, again, other = (recorded(liver, "open", seed, None).capture.depth for seed in (3, 3, 4))
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, other)


def test_bad_arguments_are_refused(liver):
    solid = liver.solid
    for anatomy, vertices, sensor, message in (
        (None, solid.vertices, "scope", "organ.anatomy"),
        (liver.anatomy, solid.vertices[:9], "scope", "moved"),
        (liver.anatomy, solid.vertices * np.nan, "scope", "finite"),
        (liver.anatomy, solid.vertices, "probe", "choose from scope"),
    ):
        with pytest.raises(NavlibError, match=message):
            record(solid, anatomy, vertices, sensor)
    with pytest.raises(NavlibError, match="noise"):
        Errors(noise=-1)
