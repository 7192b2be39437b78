"""Fit one frame of a stream, starting from the frame before."""

from dataclasses import dataclass, replace

import numpy as np

from navlib.model.expectations import Expectations
from navlib.registration.fitting import Ranking, fit_rigid
from navlib.registration.optimiser import Solution, optimise
from navlib.registration.prior import LoadPrior
from navlib.registration.problem import Problem
from navlib.registration.result import Registration
from navlib.registration.settings import Level, Settings, fitted_to_organ
from navlib.registration.state import State
from navlib.registration.terms.calibration import VIEWS
from navlib.registration.terms.surface import surface_report
from navlib.registration.terms.temporal import Springs, TemporalTerm
from navlib.registration.terms.view_prior import ViewPriorTerm

LOAD_RENEWAL = 0.05  # of each patch's prior variance a frame, since a push may begin anywhere
CORRELATED_REGIONS = 6.25
JUMP_SCALES = (6.4, 5.2, 4.0, 3.2, 2.4, 2.0, 1.6, 1.2, 1, 1, 1, 1)  # times the fit's kernel scale
RIVAL_POINTS = 100.0  # what a frame counts for
RIVAL_STEPS = 3


@dataclass(frozen=True, eq=False)
class Track:
    """What one frame hands on to the next."""

    state: State
    prior: LoadPrior
    springs: Springs
    rival: State  # an earlier shape, followed rigidly while the view is small
    misfit: float
    inliers: float

    @classmethod
    def starting_at(cls, result: Registration, settings: Settings, expectations: Expectations | None) -> "Track":
        """From here on, the loads to explain are those that are added to this shape."""
        organ, state, figures = result.organ, result.posterior.state, result.diagnostics
        if result.method == "elastic" and result.completion:
            weights = organ.modes.weights_of(result.transform.displacements)
            state = replace(state, poses=result.transform.pose[None], weights=weights[None])
        (response,), _ = organ.modes.linear_response(state.weights)
        prior = LoadPrior.for_view(organ, fitted_to_organ(settings, organ.scale, organ.rigid), result.posterior.seen)
        if expectations and result.given:
            prior = prior.expecting(
                expectations, ViewPriorTerm(expectations, result.given.keypoints).as_in_surgery(state)
            )
        prior = replace(prior, mean=response)
        return cls(state, prior, Springs.tied(state, figures.expected_error), state, figures.misfit, figures.inliers)


def follow(problem: Problem, track: Track) -> Solution:
    """Two steps, or twelve from a wider kernel if the frame lies far from the last surface."""
    # Each frame brings views of its own, and so corrections of its own.
    blocks = {name: block for name, block in track.state.blocks.items() if name != VIEWS}
    settings, state = problem.settings, replace(track.state, blocks=blocks).freed(None)
    level = Level(settings.kernel_scale, correlated_regions=CORRELATED_REGIONS)
    first = problem.surface.linearise(state, level)
    now = surface_report(first)
    prior = track.prior.renewed(now.seen, LOAD_RENEWAL)
    jumped = now.misfit[0] > 2 * track.misfit + 1.5 or now.inliers.mean() < track.inliers - 0.1
    terms = (
        *problem.terms,
        prior,
        TemporalTerm(track.springs, prior.hidden, None if jumped else state.weights, settings),
    )
    if not jumped:
        return optimise(terms, state, [level, level], {"surface": first})
    levels = level.annealed(settings.kernel_scale * np.array(JUMP_SCALES))
    return optimise(terms, state, [replace(each, learn=number > 1) for number, each in enumerate(levels)])


def rank_against_rigid_motion(problem: Problem, solution: Solution, rival: State) -> Ranking:
    """Rank the fit against the idea that an earlier shape has only moved as a whole, unless the frame refutes that.

    A small view cannot tell it from a lobe that bends, and the springs always choose the lobe.
    """
    moved = fit_rigid(problem, rival, RIVAL_STEPS)
    ours, theirs = (surface_report(each.linearisations["surface"]) for each in (solution, moved))
    spread = float(ours.spread[0])
    cost = RIVAL_POINTS * float(theirs.mismatch(spread)[0] - ours.mismatch(spread)[0])
    if cost > problem.settings.min_lead:
        return Ranking.alone(solution.state)
    return Ranking(solution.state.joined(moved.state), np.array([0, max(cost, 0)]))
