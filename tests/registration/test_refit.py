from types import SimpleNamespace

import numpy as np
import pytest

import navlib
from navlib.registration.completing import Completion
from navlib.simulation.sampling import sample_surface, smooth_field


def guessing(points, error, origins=None):
    completion = Completion(points, np.full(len(points), error), origins)
    return SimpleNamespace(completion=lambda result, cloud: completion)


@pytest.fixture(scope="module")
def narrow(liver, operate):
    case = operate(visible=0.22)
    case.origins = sample_surface(liver.solid.vertices, liver.solid.faces, 3000, 0)[0]
    case.surface = case.truth(case.origins)
    case.alone = navlib.register(liver, case.cloud)
    case.register = lambda completer, **hints: navlib.register(liver, case.cloud, completer=completer, **hints)
    case.moved = lambda result: np.linalg.norm(result.warp(case.targets) - case.alone.warp(case.targets), axis=1).mean()
    return case


@pytest.mark.parametrize(("paired", "most"), [(False, 0.6), (True, 0.3)])
def test_the_true_surface_removes_most_of_the_error(narrow, paired, most):
    result = narrow.register(guessing(narrow.surface, 0.25, narrow.origins if paired else None))
    assert narrow.error(result) < most * narrow.error(narrow.alone)


@pytest.mark.parametrize("paired", [False, True])
def test_a_doubtful_guess_counts_for_little(narrow, paired):
    origins = narrow.origins if paired else None
    sure, doubtful = (narrow.moved(narrow.register(guessing(narrow.surface, error, origins))) for error in (0.5, 60))
    assert doubtful < sure / 3


def test_more_points_of_one_guess_count_no_more(liver, narrow):
    def moved(count):
        points = narrow.truth(sample_surface(liver.solid.vertices, liver.solid.faces, count, 1)[0])
        return narrow.moved(narrow.register(guessing(points, 8.0)))

    assert moved(100_000) == pytest.approx(moved(3000), rel=0.15)


@pytest.mark.parametrize("paired", [False, True])
def test_a_sure_guess_that_misses_the_capture_cannot_outvote_it(narrow, paired):
    result = narrow.register(guessing(narrow.surface + 12, 0.01, narrow.origins if paired else None))
    assert narrow.error(result) < narrow.error(narrow.alone) + 1.5


@pytest.mark.parametrize("seed", range(3))
def test_no_guess_shrinks_the_covariance(narrow, seed):
    rng = np.random.default_rng(seed)
    wrong = narrow.surface + seed * np.column_stack([smooth_field(rng, narrow.surface, 40) for _ in range(3)])
    added = narrow.register(guessing(wrong, 0.1)).covariance(narrow.targets) - narrow.alone.covariance(narrow.targets)
    assert np.linalg.eigvalsh(added).min() > -1e-3
    assert added.trace(axis1=1, axis2=2).mean() > 0.1


def test_landmarks_hold_against_a_guess(narrow):
    gaps = np.linalg.norm(narrow.surface[:, None] - narrow.cloud[::40], axis=2).min(axis=1)
    points = narrow.origins[gaps > np.quantile(gaps, 0.8)][:4]
    landmarks = np.stack([points, narrow.truth(points)], axis=1)
    guess = guessing(narrow.surface + (gaps[:, None] / 50) ** 2, 0.5, narrow.origins)
    misled = np.linalg.norm(narrow.register(guess).warp(points) - landmarks[:, 1], axis=1)
    assert narrow.register(guess, landmarks=landmarks).landmark_residuals.mean() < misled.mean() / 2


def test_the_elastic_completer_gives_the_elastic_fit_back(narrow):
    result = narrow.register("elastic")
    assert narrow.moved(result) < 0.01
    completion = result.completion
    np.testing.assert_allclose(completion.points, narrow.alone.warp(completion.origins), atol=1e-3)
    expected = np.sqrt(narrow.alone.covariance(completion.origins).trace(axis1=1, axis2=2))
    assert np.median(np.abs(completion.errors / expected - 1)) < 0.1


@pytest.mark.parametrize(
    ("completer", "words"), [("anchored", "learned no"), ("best", "Unknown completer"), (3, "is a int")]
)
def test_a_completer_that_is_not_there_is_named(narrow, completer, words):
    with pytest.raises(navlib.NavlibError, match=words):
        narrow.register(completer)


@pytest.mark.parametrize("points", [np.empty((0, 3)), np.zeros((5, 2)), np.full((5, 3), np.nan)])
def test_a_malformed_completion_is_refused(points):
    with pytest.raises(navlib.NavlibError, match="completion's points"):
        guessing(points, 1.0)


def test_an_overruled_completion_is_not_shown_as_used(narrow):
    result = narrow.register(guessing(narrow.surface + 12, 0.01, narrow.origins))
    assert result.completion is None
    assert "overruled" in result.summary()["completer"]


def test_tracking_goes_on_from_the_completed_shape(liver, narrow):
    start = narrow.register(guessing(narrow.surface, 0.25, narrow.origins))
    assert start.trusted
    assert narrow.error(navlib.Tracker(liver, start).update(narrow.cloud)) < 0.6 * narrow.error(narrow.alone)


def test_no_view_promises_to_mend_a_rigid_answer(narrow):
    result = narrow.register(None, method="rigid")
    assert result.next_view(narrow.targets)["expected_error_after"] > narrow.moved(result)
