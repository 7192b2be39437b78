"""The optimiser's three uses in a registration: to rank many starts, to fit the best in full, and to fit rigidly."""

from dataclasses import dataclass

import numpy as np

from navlib.arrays import Floats
from navlib.registration.optimiser import Solution, optimise
from navlib.registration.prior import EvenPrior, LoadPrior
from navlib.registration.problem import Problem
from navlib.registration.search import distinct
from navlib.registration.settings import Level
from navlib.registration.state import State
from navlib.registration.term import Term
from navlib.registration.terms.surface import surface_report

SAME_MM = 8.0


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
    states, terms = (
        State.undeformed(problem.organ, starts),
        [*problem.terms, EvenPrior(problem.settings.typical_deformation, problem.expectations)],
    )
    for round_ in problem.settings.ranking:
        solution = optimise(terms, states, round_.level.annealed(round_.kernel_scales))
        order = np.argsort(solution.equations.cost, kind="stable")
        order = order[distinct(solution.state[order].probes(), problem.organ.scale * SAME_MM, round_.survivors)]
        states = solution.state[order]
    return Ranking(states, solution.equations.cost[order])


def fit_deformable(problem: Problem, start: State, *more_terms: Term) -> Solution:
    """Fit every mode, and learn on the way where the organ is pushed and how hard."""
    settings, level = problem.settings, Level(problem.settings.kernel_scale, learn=True)
    first = problem.surface.linearise(start.freed(level.modes), level)
    prior = LoadPrior.for_view(problem.organ, settings, surface_report(first).seen)
    if problem.view_prior:
        prior = prior.expecting(problem.view_prior.expectations, problem.view_prior.as_in_surgery(start))
    return optimise([*problem.terms, *more_terms, prior], start, [level] * settings.fit_steps, {"surface": first})


def fit_rigid(problem: Problem, start: State, steps: int) -> Solution:
    """Robust point-to-plane ICP of the start's shape as it is."""
    return optimise(problem.terms, start, [Level(problem.settings.kernel_scale, modes=0)] * steps)
