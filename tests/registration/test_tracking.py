import gc

import numpy as np
import pytest

import navlib
from navlib import poses
from navlib.simulation.sampling import random_pose, sample_surface


@pytest.fixture(scope="module")
def stream(liver, operate):
    """Frames of a push that grows from 0 to 1, each with a function that scores a result."""

    def frames(pushes, visible=0.3, pose=None):
        case, rng = operate(2, visible=visible), np.random.default_rng(0)
        rest = sample_surface(liver.solid.vertices, liver.solid.faces[case.seen.seen], 5000, 0)[0]
        both = np.vstack([case.targets, rest])
        moves = case.deformation.warp(both) - both
        for number, push in enumerate(pushes):
            now = poses.apply(pose(number) if pose else np.eye(4), both + push * moves)
            truth, surface = np.split(now, [len(case.targets)])
            cloud = rng.choice(surface, 1000) + rng.normal(0, 0.7, (1000, 3))
            yield cloud, lambda result, truth=truth: np.linalg.norm(result.warp(case.targets) - truth, axis=1).mean()

    return frames


def test_follows_a_push(liver, stream):
    tracker = navlib.Tracker(liver, np.eye(4))
    start = tracker.update([])
    for cloud, error in stream(np.linspace(0, 1, 20)):
        result = tracker.update(cloud)
        assert result.trusted
        assert error(result) < 4
    assert error(result) < error(start) / 2


def test_a_small_view_does_not_drift_and_nothing_piles_up(liver, stream):
    tracker = navlib.Tracker(liver, np.eye(4))
    errors = [error(tracker.update(cloud)) for cloud, error in stream(np.zeros(300), visible=0.03)]
    assert max(errors) < 1
    gc.collect()
    assert sum(type(thing) is navlib.Registration and thing.organ is liver for thing in gc.get_objects()) < 20


def test_empty_and_occluded_frames_are_marked_and_forgotten(liver, stream):
    tracker, untroubled = navlib.Tracker(liver, np.eye(4)), navlib.Tracker(liver, np.eye(4))
    for cloud, error in stream(np.linspace(0, 0.3, 4)):
        result = tracker.update(cloud)
        assert result.trusted
        assert error(result) == error(untroubled.update(cloud))
        blocked = [(cloud * (1, 0, 1) - 200, "lost"), (cloud / 1000 - 300, "lost")]
        for bad, words in [(cloud * np.nan, "too few"), (cloud[:5], "too few"), *blocked]:
            stale = tracker.update(bad)
            assert words in stale.reason
            np.testing.assert_array_equal(stale.rigid, result.rigid)


def test_finds_the_organ_again_after_a_leap(liver, stream):
    tracker = navlib.Tracker(liver, np.eye(4))
    for cloud, error in stream(np.full(9, 0.3), pose=lambda number: random_pose(number // 3, shift=80)):
        result = tracker.update(cloud)
        assert result.trusted
        assert error(result) < 3


@pytest.mark.parametrize("seed", range(3))
def test_a_leap_that_a_small_view_cannot_confirm_is_lost(liver, stream, seed):
    ((cloud, _),) = stream([0], visible=0.03, pose=lambda _: random_pose(seed, shift=30))
    assert "lost" in navlib.Tracker(liver, np.eye(4)).update(cloud).reason


@pytest.mark.parametrize("axis", range(3))
def test_a_turn_under_a_small_view_is_followed_or_flagged(liver, stream, axis):
    ((first, _),) = stream([0], visible=0.04)
    tracker, twist = navlib.Tracker(liver, np.eye(4)), 0.015 * np.eye(6)[axis]
    for cloud, error in stream(np.zeros(25), 0.04, lambda number: poses.turned(number * twist, first.mean(axis=0))):
        result = tracker.update(cloud)
        assert not result.trusted or error(result) < 10


def test_follows_a_sensor_that_moves(liver, stream):
    tracker = navlib.Tracker(liver, np.eye(4))
    twist = np.array([0.004, 0, 0.003, 0.8, 0.3, 0])
    for cloud, error in stream(np.zeros(60), pose=lambda number: poses.turned(number * twist, liver.centre)):
        assert error(tracker.update(cloud)) < 3


@pytest.mark.parametrize("trusted", [True, False])
def test_starts_from_a_registration_only_if_it_is_trusted(liver, case, result, operate, trusted):
    start = result if trusted else navlib.register(liver, case.cloud * (-1, 1, 1))
    patch = case.cloud[np.linalg.norm(case.cloud - case.cloud[0], axis=1) < 50]
    tracker = navlib.Tracker(liver, start)
    updates = [tracker.update(patch) for _ in range(20)]
    assert updates[-1].trusted == trusted
    assert not trusted or case.error(updates[-1]) < case.error(result) + 0.7
    assert case.error(tracker.update(case.cloud)) < 3.5


def test_without_a_start_nothing_is_trusted_until_the_organ_is_found(liver, case):
    tracker = navlib.Tracker(liver)
    assert not tracker.update([]).trusted
    with pytest.raises(navlib.NavlibError, match="units"):
        tracker.update(case.cloud / 1000)
    assert tracker.update(case.cloud).trusted
