"""Fit one frame of a stream, starting from the frame before."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from navlib.arrays import Floats
from navlib.model.expectations import Expectations
from navlib.registration.diagnostics import MODEL_SIZE_ERROR, Diagnostics, in_deviations
from navlib.registration.fitting import Ranking, fit_rigid
from navlib.registration.optimiser import Solution, assemble, optimise
from navlib.registration.prior import LoadPrior
from navlib.registration.problem import Problem
from navlib.registration.result import Registration
from navlib.registration.settings import Level, Settings, fitted_to_organ
from navlib.registration.state import State
from navlib.registration.terms.calibration import PRIORS, SCALE, SensorModel
from navlib.registration.terms.surface import FACING, SurfaceTerm, surface_report
from navlib.registration.terms.temporal import Springs, TemporalTerm
from navlib.registration.terms.view_prior import ViewPriorTerm

LOAD_RENEWAL = 0.05  # of each patch's prior variance a frame, since a push may begin anywhere
CORRELATED_REGIONS = 6.25
JUMP_SCALES = (6.4, 5.2, 4.0, 3.2, 2.4, 2.0, 1.6, 1.2, 1, 1, 1, 1)  # times the fit's kernel scale
RIVAL_POINTS = 100.0  # what a frame counts for
RIVAL_STEPS = 3
REFUTED_COST = 15.0
USUAL_DEPTH_MM = 400.0  # of a camera whose position is not given
DRIFT_VARIANCE = 1 / 3  # of that of a registration's scale, since the start shares the model's errors
JUMP_MM, JUMP_INLIERS = 1.5, 0.1  # the rise in misfit, or the loss of inliers, that shows a jump


@dataclass(frozen=True, eq=False)
class Track:
    """What one frame hands on to the next."""

    state: State
    prior: LoadPrior
    springs: Springs
    rival: State  # an earlier shape, followed rigidly while the view is small
    misfit: float
    inliers: float
    calibration: Mapping[str, Floats]  # the prior deviations of the sensor's errors
    first_prior: LoadPrior  # before any frame had taught it
    widening: Floats  # of the start, whose errors on the hidden side stay
    oversize: float  # of the start
    registered: bool = True  # whether the start was fitted to a capture, and so has taken up the model's errors

    @classmethod
    def starting_at(cls, result: Registration, settings: Settings, expectations: Expectations | None) -> "Track":
        """From here on, the loads to explain are those that are added to this shape."""
        organ, state, figures = result.organ, result.posterior.state, result.diagnostics
        if result.method == "elastic" and result.completion and not np.array_equal(result.rigid, state.poses[0]):
            state = result.posterior.state_at(result.transform)
        (response,), _ = organ.modes.linear_response(state.weights)
        prior = LoadPrior.for_view(organ, fitted_to_organ(settings, organ.scale, organ.rigid), result.posterior.seen)
        if expectations and result.given:
            prior = prior.expecting(
                expectations, ViewPriorTerm(expectations, result.given.keypoints).as_in_surgery(state)
            )
        prior = replace(prior, mean=response)
        found = {name: state.block(name, 1)[0] for name in PRIORS}
        calibration = {
            name: np.hypot(PRIORS[name].usual, 2 * value)
            for name, value in found.items()
            if abs(value) > PRIORS[name].usual
        }
        return cls(
            state,
            prior,
            Springs.tied(state, figures.expected_error),
            state,
            figures.misfit,
            figures.inliers,
            calibration,
            prior,
            result.posterior.widening.clip(1),
            figures.oversize,
        )

    def after(self, solution: Solution, rival: State, figures: Diagnostics) -> "Track":
        """With what this frame has taught of the loads and the sensor. Springs that have let go are tied anew."""
        state, (surface, prior) = (
            solution.state,
            (solution.terms[name].updated(solution.equations) for name in ("surface", "prior")),
        )
        assert isinstance(surface, SurfaceTerm) and isinstance(prior, LoadPrior)
        springs = self.springs if self.springs.hold(state) else Springs.tied(state, figures.expected_error)
        return replace(
            self,
            state=state,
            prior=prior,
            springs=springs,
            rival=rival,
            misfit=figures.misfit,
            inliers=figures.inliers,
            calibration=surface.sensor.deviations,
        )


def follow(problem: Problem, track: Track) -> Solution:
    """Two steps, or twelve from a wider kernel if the frame lies far from the last surface."""
    settings, sensor = problem.settings, SensorModel.of(problem.capture, stylus=False)
    # The sensor's calibration carries over, but each frame brings views of its own.
    deviations = {name: track.calibration.get(name, np.array([prior.usual])) for name, prior in sensor.priors.items()}
    surface = SurfaceTerm(problem.capture, settings, replace(sensor, deviations={**sensor.deviations, **deviations}))
    blocks = {name: block for name, block in track.state.blocks.items() if name in (FACING, *sensor.priors)}
    state = replace(track.state, blocks=blocks).freed(None)
    level = Level(settings.kernel_scale, correlated_regions=CORRELATED_REGIONS)
    first = {"surface": surface.linearise(state, level)}
    now = surface_report(first)
    prior = track.prior.renewed(now.seen, LOAD_RENEWAL)
    jumped = now.misfit[0] > 2 * track.misfit + JUMP_MM or now.inliers.mean() < track.inliers - JUMP_INLIERS
    terms = (
        surface,
        *problem.other_terms,
        prior,
        TemporalTerm(track.springs, prior.hidden, None if jumped else state.weights, settings),
    )
    if not jumped:
        return optimise(terms, state, [level, level], first)
    levels = level.annealed(settings.kernel_scale * np.array(JUMP_SCALES))
    return optimise(terms, state, [replace(each, learn=number > 1) for number, each in enumerate(levels)])


def scale_drift(solution: Solution, track: Track) -> tuple[float, float]:
    """In deviations, how much larger the frame is than the fit took it for, and how far in mm that moves the organ.

    Loads that are learned frame by frame would soak up a slow drift, so this is a score test under the first prior.
    """
    surface, state = solution.terms["surface"], solution.equations.state
    assert isinstance(surface, SurfaceTerm)
    sensor = replace(surface.sensor, deviations={**surface.sensor.deviations, SCALE: np.array([PRIORS[SCALE].faulty])})
    parts = solution.linearisations["surface"], track.first_prior.linearise(state, Level())
    estimate, variance = sensor.likelihood(
        SCALE, assemble([replace(surface, sensor=sensor), track.first_prior], parts, state, Level())
    )
    corrected = solution.state.block(SCALE, 1).item() if sensor.placed else 0.0
    drift, model_error = estimate - corrected, 0.0 if track.registered else MODEL_SIZE_ERROR / state.organ.scale
    deviations = in_deviations(drift, (DRIFT_VARIANCE if track.registered else 1) * variance, model_error)
    depth = np.linalg.norm(sensor.rays.mean(axis=0)) if sensor.placed else USUAL_DEPTH_MM
    return deviations, float(depth * abs(drift) * (1 - 1 / max(deviations**2, 1)))  # shrunk as by James and Stein


def rank_against_rigid_motion(problem: Problem, solution: Solution, rival: State) -> Ranking:
    """Rank the fit against the idea that an earlier shape has only moved as a whole, unless the frame refutes that.

    A small view cannot tell it from a lobe that bends, and the springs always choose the lobe.
    """
    moved = fit_rigid(problem, replace(rival, blocks=solution.state.blocks), RIVAL_STEPS)
    ours, theirs = (surface_report(each.linearisations) for each in (solution, moved))
    spread = float(ours.spread[0])
    cost = RIVAL_POINTS * float(theirs.mismatch(spread)[0] - ours.mismatch(spread)[0])
    cost += sum(
        float(np.sum(moved.linearisations[term.name].cost - solution.linearisations[term.name].cost))
        for term in problem.other_terms
    )
    if cost > REFUTED_COST:
        return Ranking.alone(solution.state)
    return Ranking(solution.state.joined(moved.state), np.array([0, max(cost, 0)]))
