"""The terms and the optimiser, against finite differences and small dense references."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

import navlib
from navlib import poses
from navlib.registration import Level, Linearisation, Report, State, Term, normal_equations
from navlib.registration.capture import Capture
from navlib.registration.fitting import rank
from navlib.registration.optimiser import TWIST_PRECISION, optimise
from navlib.registration.posterior import error_radius
from navlib.registration.prior import LOAD_FREEDOM, SIZE_FREEDOM, EvenPrior, LoadPrior, gaussian_prior
from navlib.registration.problem import Problem
from navlib.registration.terms.completion import CompletedPairsTerm
from navlib.registration.terms.correspondence import Matches
from navlib.registration.terms.landmarks import LandmarkTerm
from navlib.registration.terms.pose_prior import InitialPoseTerm
from navlib.registration.terms.temporal import Springs, TemporalTerm
from navlib.simulation.sampling import random_pose

SETTINGS = navlib.Settings()


@pytest.fixture
def state(liver):
    rng = np.random.default_rng(0)
    weights = 5 * np.sqrt(liver.modes.total_variances) * rng.normal(size=liver.modes.count)
    return State(liver, random_pose(rng, "so3", 50.0)[None], weights[None]).freed(None)


def slopes(function, state, columns):
    """Central differences by some of a step's unknowns."""
    sizes = np.r_[np.full(3, 2e-4), np.full(3 + state.free_modes, 0.05)]
    steps = np.diag(sizes)[columns, None]
    changes = [function(state.stepped(step)) - function(state.stepped(-step)) for step in steps]
    return np.stack(changes, axis=-1) / (2 * sizes[columns])


COLUMNS = [*range(9), 30, 100, 173]


def test_the_warps_jacobian(liver, state):
    expected = slopes(lambda at: at.warp(liver.probes), state, COLUMNS)
    np.testing.assert_allclose(state.jacobians(liver.probes)[..., COLUMNS], expected, atol=5e-3)


def test_the_surfaces_rows_are_the_slopes_of_its_residuals(liver, state):
    """At the regions' centres, where the modes that a region shares are exact."""
    points = state.region_centres(300)[0]

    def match(at):
        return Matches.find(at, points, Level(), np.zeros((1, 3)), np.zeros(1))

    (jacobian,), (means,), _, (rows,) = match(state).pooled(state, np.ones((1, 300)))
    np.testing.assert_allclose(means, 0, atol=1e-3)
    assert np.array_equal(match(state).regions[0], np.arange(300))
    expected = slopes(lambda at: -match(at).residuals[0], state, COLUMNS)
    np.testing.assert_allclose(jacobian[rows][:, COLUMNS], expected, atol=0.03)


def test_matching_finds_the_closest_sample_of_the_deformed_surface(liver, state):
    surface = state.warp(liver.samples.points)[0]
    points = surface[5000:5400] + np.random.default_rng(1).normal(size=(400, 3))
    found = Matches.find(state, points, Level(), np.zeros((1, 3)), np.zeros(1)).squared_gaps[0]
    closest = np.sum((points[:, None] - surface) ** 2, axis=2).min(axis=1)
    assert np.mean(np.abs(found - closest) < 0.01) > 0.98


@pytest.mark.parametrize("name", ["even", "loads", "springs"])
def test_a_priors_gradient_is_the_slope_of_its_cost(liver, state, name):
    rest = Springs.tied(replace(state, weights=0 * state.weights), 1.0)
    term = {
        "even": EvenPrior(5.5),
        "loads": replace(LoadPrior.for_view(liver, SETTINGS, np.arange(1600) % 7 == 0), mean=0.1),
        "springs": TemporalTerm(rest, np.arange(200) % 3 > 0, None, SETTINGS),
    }[name]
    expected = -slopes(lambda at: term.linearise(at, Level()).cost, state, COLUMNS)
    np.testing.assert_allclose(term.linearise(state, Level()).gradient[:, COLUMNS], expected, rtol=0.01, atol=2e-3)


def test_the_priors_information_is_its_precision_carried_to_the_weights(liver, state):
    precision = LoadPrior.for_view(liver, SETTINGS, np.zeros(1600, bool)).precision
    carry = slopes(lambda at: liver.modes.linear_response(at.weights)[0][0], state, list(range(6, 174)))
    information = gaussian_prior(state, precision).information[0, 6:, 6:]
    np.testing.assert_allclose(information, carry.T @ precision @ carry, rtol=1e-6, atol=1e-6)


def test_the_priors_update_is_mackays_rule_on_the_loads_themselves(liver):
    """The reference solves for all 600 loads and the unexplained part, where the prior works in 168 modes."""
    rng = np.random.default_rng(2)
    prior = replace(LoadPrior.for_view(liver, SETTINGS, np.arange(1600) % 50 == 0), size=4.0)
    rows, values = rng.normal(size=(30, 168)), 3 * rng.normal(size=30)
    covariance = np.linalg.inv(prior.precision + rows.T @ rows)
    updated = prior.re_estimated(covariance @ rows.T @ values, covariance)

    responses = liver.modes.responses.reshape(168, -1)
    variances = 16 * np.r_[np.repeat(prior.variances, 3), liver.modes.unexplained]
    design = rows @ np.hstack([responses, np.eye(168)])
    posterior = np.linalg.inv(np.diag(1 / variances) + design.T @ design)
    means, determined = posterior @ design.T @ values, 1 - posterior.diagonal() / variances
    size2 = (16 * means**2 @ (1 / variances) + SIZE_FREEDOM * 5.5**2) / (determined.sum() + SIZE_FREEDOM)
    loads, counts = (each[:600].reshape(200, 3).sum(axis=1) for each in (means**2, determined))
    expected = (loads / size2 + LOAD_FREEDOM * np.where(prior.hidden, 1, 0.1)) / (counts + LOAD_FREEDOM)
    assert updated.size == pytest.approx(np.sqrt(size2), rel=1e-3)
    np.testing.assert_allclose(updated.variances, expected, rtol=5e-3)


@dataclass(frozen=True)
class Shifted(Term):
    """Landmarks from a tracker with an unknown offset."""

    points: np.ndarray
    goals: np.ndarray
    name: str = "shifted"
    overstatement: float = 1.0

    def unknowns(self, level):
        return {self.name: np.full(3, 2.0)}

    def linearise(self, state, level):
        jacobians = state.jacobians(self.points)
        jacobians = np.concatenate([jacobians, np.broadcast_to(np.eye(3), (*jacobians.shape[:3], 3))], axis=3)
        misses = self.goals - state.warp(self.points) - state.block(self.name, 3)[:, None]
        return Linearisation(*normal_equations(jacobians, misses, 1.0), overstatement=self.overstatement)


def test_blocks_and_overstatements_sum_as_in_dense_least_squares(liver):
    state, rng = State.undeformed(liver, np.eye(4)[None]).freed(4), np.random.default_rng(3)
    points, misses = liver.probes[:10], rng.normal(size=(10, 3))
    terms = [Shifted(points[:5], (points + misses)[:5], "a", 4.0), Shifted(points[5:], (points + misses)[5:], "b")]
    solution = optimise(terms, state, [Level(modes=4)])

    offsets = np.kron(np.repeat(np.eye(2), 5, axis=0), np.eye(3))
    design, weights = np.hstack([state.jacobians(points).reshape(30, 10), offsets]), np.repeat([1 / 4, 1], 15)
    precision = design.T * weights @ design + np.diag(np.r_[TWIST_PRECISION / 4, np.zeros(4), np.full(6, 1 / 4)])
    expected = np.linalg.solve(precision, design.T @ (weights * misses.ravel()))
    np.testing.assert_allclose(solution.state.weights[0], expected[6:10], atol=1e-6)
    np.testing.assert_allclose(solution.state.blocks["b"][0], expected[13:], atol=1e-6)
    covariance = solution.equations.overstatement * solution.equations.inverse
    np.testing.assert_allclose(covariance, np.linalg.inv(precision), atol=1e-6)


def test_landmarks_alone_give_the_least_squares_pose(liver, state):
    goals = poses.apply(state.poses[0], liver.probes)
    term = LandmarkTerm(np.stack([liver.probes, goals], axis=1), 2.0)
    start = State.undeformed(liver, state.poses @ poses.turned(np.r_[0.05, 0, 0, 2, 1, 0], liver.centre))
    np.testing.assert_allclose(optimise([term], start, [Level(modes=0)] * 8).state.poses, state.poses, atol=1e-6)


def test_the_covariance_and_the_radius_are_those_of_samples_of_the_posterior(liver, result):
    posterior, rng, points = result.posterior, np.random.default_rng(4), liver.probes[:5]
    alone = replace(result, posterior=replace(posterior, rivals=posterior.state, rival_shares=np.ones(1)))
    widening = (liver.lattice.interpolation(points) @ posterior.widening)[:, None]
    draws = posterior.state[np.zeros(4000, int)].freed(None).stepped(rng.normal(size=(4000, 174)) @ posterior.root.T)
    errors = widening * (draws.warp(points) - result.warp(points)) + posterior.blur * rng.normal(size=(4000, 5, 3))
    covariance = alone.covariance(points)
    sampled = np.einsum("nki,nkj->kij", errors, errors) / 4000
    assert np.all(np.abs(sampled - covariance) < 0.08 * covariance.trace(axis1=1, axis2=2)[:, None, None])
    quantiles = np.quantile(np.linalg.norm(errors, axis=2), 0.95, axis=0)
    np.testing.assert_allclose(error_radius(covariance), quantiles, rtol=0.05)


@dataclass(frozen=True)
class Needles(Term):
    points: np.ndarray
    goals: np.ndarray
    name = "needles"

    def linearise(self, state, level):
        misses = self.goals - state.warp(self.points)
        distances = np.linalg.norm(misses, axis=2)
        equations = normal_equations(state.jacobians(self.points), misses, 1 / (1 + distances**2 / 25) ** 2)
        report = Report(distances, distances < 5, "The needles miss." if np.median(distances[0]) > 5 else "")
        return Linearisation(*equations, 10 * np.log1p(distances**2 / 25).sum(axis=1), report=report)


def test_a_users_term_reaches_the_ranking_the_covariance_and_trust(liver, case, result):
    points = case.targets[:6]
    right = Needles(points, case.truth(points))
    helped = navlib.register(liver, case.cloud, terms=[right])
    assert helped.trusted and helped.reports["needles"].inliers.all()
    assert case.error(helped) < case.error(result)
    assert np.all(helped.error_radius(points) < result.error_radius(points))
    assert (
        navlib.register(liver, case.cloud, terms=[replace(right, goals=right.goals + 20)]).reason == "The needles miss."
    )
    tracked = navlib.Tracker(liver, result).update(case.cloud, terms=[replace(right, goals=right.goals + 20)])
    assert tracked.reason == "The needles miss."

    # A flat patch fits anywhere, so only the term can choose between two starts.
    patch = Capture(case.cloud[np.argsort(np.linalg.norm(case.cloud - case.cloud[0], axis=1))[:60]])
    centre = poses.apply_inverse(case.pose, patch.points).mean(axis=0)
    normal = liver.samples.normals[np.linalg.norm(liver.samples.points - centre, axis=1).argmin()]
    starts = case.pose @ poses.turned(np.array([np.zeros(6), np.r_[2 * normal, 0, 0, 0]]), centre)
    for start in starts:
        term = Needles(points, poses.apply(start, points))
        ranking = rank(Problem(liver, patch, own_terms=(term,)), starts)
        assert np.abs(ranking.best.warp(points) - term.goals).max() < 5


@pytest.mark.parametrize(
    ("linearisation", "message"),
    [
        (Linearisation(gradient=np.ones(6)), "gradient the shape"),
        (Linearisation(cost=np.nan), "NaN"),
        (Linearisation(1e3), "information the shape"),
        (Linearisation(report=Report(np.ones(5), np.ones(5, bool))), "a row for each"),
    ],
)
def test_a_faulty_term_is_named(liver, case, linearisation, message):
    faulty = type("Faulty", (Term,), {"name": "mine", "linearise": lambda *_: linearisation})
    with pytest.raises(navlib.NavlibError, match=f"'mine'.*{message}"):
        navlib.register(liver, case.cloud, terms=[faulty()])


def test_settings_ablate_the_search_the_prior_and_trust(liver, case, result):
    def register(initial=None, **changes):
        return navlib.register(liver, case.cloud, initial=initial, settings=navlib.Settings(**changes))

    turned = case.pose @ poses.turned(np.r_[3.0, 0, 0, 0, 0, 0], liver.centre)
    assert case.error(register(turned, searches=())) > 20 > 5 > case.error(register(turned))
    assert len(np.unique(register(sparse_loads=False).posterior.load_variances)) == 2
    assert result.trusted and "expected error" in register(max_expected_error=0.1).reason
    for wrong in (
        {"searches": ()},
        {"fit_steps": 0},
        {"kernel_scale": "2"},
        {"ranking": ()},
        {"sparse_loads": "no"},
        {"min_inliers": 50},
        {"kernel_scale": np.inf},
        {"searches": [1]},
    ):
        with pytest.raises(navlib.NavlibError, match="setting"):
            register(**wrong)


def test_views_stay_apart_with_their_cameras(case):
    pose = poses.compose(np.eye(3), case.seen.sensor)
    capture = Capture.read([case.cloud[:1000], (case.cloud[1000:] - case.seen.sensor, pose)])
    assert capture.cameras[0] is None and np.array_equal(capture.cameras[1].position, case.seen.sensor)
    assert set(map(tuple, capture.points[capture.views == 0])) == set(map(tuple, case.cloud[:1000]))


def test_landmarks_are_judged_on_the_answer_that_is_given(liver, case):
    pairs = np.stack([case.targets[:6], case.truth(case.targets[:6])], axis=1)
    rigid = navlib.register(liver, case.cloud, landmarks=pairs, method="rigid")
    np.testing.assert_allclose(rigid.reports["landmarks"].residuals, rigid.landmark_residuals, atol=1e-3)


@pytest.mark.parametrize("name", ["landmarks", "initial", "pairs"])
def test_a_point_terms_gradient_is_the_slope_of_its_squares(liver, state, name):
    """Near its goals each is a sum of squares, with the weight that it states."""
    points, near = liver.samples.points[:8].astype(float), state.poses[0] @ poses.turned(np.full(6, 1e-3), liver.centre)
    state, goals = replace(state, weights=state.weights / 100), poses.apply(near, points)
    term, weight = {
        "landmarks": (LandmarkTerm(np.stack([points, goals], axis=1), 2.0), 1 / 4),
        "initial": (InitialPoseTerm(near, 25.0), 1 / 625),
        "pairs": (CompletedPairsTerm(points, goals), 1.0),
    }[name]
    expected = -slopes(lambda at: np.sum((at.warp(points) - goals) ** 2, axis=(1, 2)) / 2, state, COLUMNS)
    np.testing.assert_allclose(term.linearise(state, Level()).gradient[:, COLUMNS] / weight, expected, 0.03, 0.02)


def test_a_users_term_proposes_poses_and_brings_unknowns(liver, case):
    class Proposing(Shifted):
        def propose(self):
            return case.pose[None]

    term = Proposing(case.targets[:8], case.truth(case.targets[:8]) + np.array([3, 0, 0]))
    result = navlib.register(liver, case.cloud, terms=[term], settings=navlib.Settings(searches=()))
    assert case.error(result) < 3
    np.testing.assert_allclose(result.unknowns["shifted"], (3, 0, 0), atol=1.2)
