"""The optimiser's uses in a registration: to rank many starts, to fit the best in full or anew, and to fit rigidly."""

from dataclasses import dataclass, replace

import numpy as np

from navlib.arrays import Floats
from navlib.registration.optimiser import Solution, optimise
from navlib.registration.prior import EvenPrior, LoadPrior
from navlib.registration.problem import Problem
from navlib.registration.search import distinct
from navlib.registration.settings import Level
from navlib.registration.state import State
from navlib.registration.term import Term
from navlib.registration.terms.calibration import BOWING, RANGE_BOWING
from navlib.registration.terms.surface import surface_report
from navlib.registration.unexplained import Unexplained

SAME_MM = 8.0
FIRST_SCALE = 2.0  # times the last kernel scale, which the fit reaches half way
RANGE_COST = 3.0  # the prior against ranges in place of depths
LOBE_SCALES = 10, 6, 3.5, 2, 1.3, 1  # times the last kernel scale
LOBE_AREA = 0.002  # the unexplained share of the organ's area that may be a lobe
LOBE_LOADS = 2.0  # times the prior variance that each patch is given anew
LOBE_LEFT = 0.6  # of that area, at most: an instrument can be touched, but not explained


@dataclass(frozen=True, eq=False)
class Ranking:
    """Distinct coarse fits, best first, and their negative log posteriors."""

    states: State
    costs: Floats

    @classmethod
    def alone(cls, state: State) -> "Ranking":
        return cls(state, np.zeros(1))

    @property
    def best(self) -> State:
        return self.states[:1]


def rank(problem: Problem, starts: Floats) -> Ranking:
    """Deform each start a little before ranking it: a deformed organ's true pose seldom fits best rigidly."""
    states, terms = State.undeformed(problem.organ, starts), [*problem.terms, _ranking_prior(problem)]
    costs = np.zeros(len(states))
    for round_ in problem.settings.ranking:
        close = int(np.sum(costs - costs[0] <= (round_.margin or np.inf)))
        if close == 1 and round_.margin:
            continue
        solution = optimise(terms, states[:close], round_.level.annealed(round_.kernel_scales))
        refitted = solution.equations.cost
        if round_.margin:  # Every point shows the most of a clean capture, and the smoothed keypoints of a noisy one.
            refitted = (refitted + costs[:close]) / 2
        states = (
            solution.state if close == len(states) else solution.state.joined(states[close:].freed(round_.level.modes))
        )
        costs = np.r_[refitted - refitted.min(), costs[close:] - costs[0]]
        order = np.argsort(costs, kind="stable")
        order = order[distinct(states[order].probes(), problem.organ.scale * SAME_MM, round_.survivors)]
        states, costs = states[order], costs[order]
    return Ranking(states, costs)


def _ranking_prior(problem: Problem) -> EvenPrior:
    return EvenPrior(problem.settings.typical_deformation, problem.expectations)


def fit_deformable(problem: Problem, start: State, *more_terms: Term) -> Solution:
    """Fit every mode, and learn on the way where the organ is pushed and how hard."""
    settings = problem.settings
    scales = settings.kernel_scale * FIRST_SCALE ** np.linspace(-1, 1, settings.fit_steps)[::-1].clip(0)
    levels = Level(learn=True).annealed(scales)
    first = {"surface": problem.surface.linearise(start.freed(None), levels[0])}
    prior = LoadPrior.for_view(problem.organ, settings, surface_report(first).seen)
    if problem.view_prior:
        prior = prior.expecting(problem.view_prior.expectations, problem.view_prior.as_in_surgery(start))
    return optimise([*problem.terms, *more_terms, prior], start, levels, first)


def follow_lobe(problem: Problem, solution: Solution) -> Solution:
    """A lobe that has moved far looks like clutter. Reach for it with a wide kernel, and keep the better fit."""
    settings, before, prior = problem.settings, surface_report(solution.linearisations), solution.terms["prior"]
    if not settings.follow_lobes or problem.organ.rigid or (area := Unexplained.of(before).apart) < LOBE_AREA:
        return solution
    assert isinstance(prior, LoadPrior)
    terms = {**solution.terms, "prior": prior.renewed(np.zeros_like(before.seen), LOBE_LOADS)}
    levels = Level(learn=True).annealed(settings.kernel_scale * np.array(LOBE_SCALES))
    followed = optimise(list(terms.values()), solution.state, levels)
    after, spread = surface_report(followed.linearisations), float(before.spread[0])
    closer = after.mismatch(spread)[0] < before.mismatch(spread)[0]
    return followed if closer and Unexplained.of(after).apart < LOBE_LEFT * area else solution


def fit_as_ranges(problem: Problem, solution: Solution, starts: Floats) -> tuple[Solution, Ranking] | None:
    """The fit of depth images that hold ranges in place of depths, if that explains them clearly better.

    It bends them so far that the fit, which starts from no bowing, would take it for deformation.
    """
    as_ranges = {BOWING: np.ones((1, 1))}
    points = problem.surface.sensor.corrected(replace(solution.state, blocks=as_ranges))
    ranking = rank(replace(problem, capture=replace(problem.capture, points=points)), starts)
    other = fit_deformable(problem, replace(ranking.best, blocks={**ranking.best.blocks, **as_ranges}))
    level, prior = problem.settings.ranking[-1].level, _ranking_prior(problem)
    spread = float(surface_report(solution.linearisations).spread[0])
    costs = [
        level.independent_points * surface_report(each.linearisations).mismatch(spread, level.model_error)
        + prior.linearise(
            replace(each.state, weights=each.state.weights[:, : level.modes]).freed(level.modes), level
        ).cost
        for each in (solution, other)
    ]
    return (other, ranking) if costs[1] + RANGE_COST < costs[0] and other.state.blocks[BOWING] > RANGE_BOWING else None


def fit_rigid(problem: Problem, start: State, steps: int) -> Solution:
    """Robust point-to-plane ICP of the start's shape as it is."""
    return optimise(problem.terms, start, [Level(problem.settings.kernel_scale, modes=0)] * steps)
