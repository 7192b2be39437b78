"""Where a surgeon sees a liver from: the front and below.

The odds of a pose against one at random come from how often simulated views show the surface that the capture would lie
on, and from which way that surface faces. A share of captures is taken from anywhere, so the cost is bounded.
"""

from dataclasses import dataclass

import numpy as np

from navlib.arrays import Floats
from navlib.model.expectations import Expectations
from navlib.registration.settings import Level
from navlib.registration.state import State
from navlib.registration.term import Linearisation, Term
from navlib.registration.terms.surface import FACING
from navlib.simulation.sampling import unit

POINTS, SEARCH_POINTS = 12, 4
CONCENTRATION = 2.5  # of the von Mises-Fisher distribution of the facing direction
VISIBILITY_WEIGHT = 1.5  # how many independent looks at the visibility a capture's points amount to
PLAUSIBLE_ODDS = 1 / 6  # views likelier than this cost alike, so that none draws a small capture to itself
ANYWHERE = 0.03  # the share of captures that are not taken as in an operation
LEAST_VISIBILITY = 0.1  # of the mean, for surface that no simulated view showed
COST_PER_NAT = 3.0


@dataclass(frozen=True, eq=False)
class ViewPriorTerm(Term):
    expectations: Expectations
    keypoints: Floats
    name: str = "view"

    def linearise(self, state: State, level: Level) -> Linearisation:
        return Linearisation(cost=0.0 if level.full else self._cost(state, POINTS))

    def search_cost(self, state: State, level: Level) -> Floats:
        return self._cost(state, SEARCH_POINTS)

    def _cost(self, state: State, count: int) -> Floats:
        return -COST_PER_NAT * np.log(1 - 1 / (1 + self._odds(state, count) / PLAUSIBLE_ODDS) + ANYWHERE)

    def as_in_surgery(self, state: State) -> float:
        """The probability that the first hypothesis is a view from an operation, from even odds."""
        odds = self._odds(state[:1], POINTS)[0]
        return float(odds / (odds + 1))

    def _odds(self, state: State, count: int) -> Floats:
        samples, visibility = state.organ.samples, self.expectations.visibility
        # One product for all the poses: Rᵀ (y - t).
        rotations, shifts = state.poses[:, :3, :3], state.poses[:, :3, 3]
        turned = np.tensordot(self.keypoints[:count], rotations, (1, 1)) - np.einsum("ni,nij->nj", shifts, rotations)
        shown = np.log(visibility / visibility.mean() + LEAST_VISIBILITY)[
            samples.regions[samples.nearest(turned)]
        ].mean(axis=0)
        facing = unit(state.block(FACING, 3)) @ self.expectations.facing
        return np.exp(VISIBILITY_WEIGHT * shown + CONCENTRATION * (facing - 1) + np.log(2 * CONCENTRATION))
