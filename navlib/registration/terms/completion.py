"""A completer's guess at the whole surface, as evidence."""

from dataclasses import dataclass

import numpy as np

from navlib.arrays import Floats, Mask
from navlib.registration.settings import Level
from navlib.registration.state import TWIST, State
from navlib.registration.term import Linearisation, Term, normal_equations
from navlib.registration.terms.correspondence import FAR_MM, Matches

REGIONS_TO_AN_ERROR = 100.0  # the hidden side counts as about a dozen points
KERNEL_SCALE_MM = 8.0
PAIR_DAMPING = 0.1


@dataclass(frozen=True, eq=False)
class CompletedSurfaceTerm(Term):
    """One point-to-plane equation for each unseen region that holds completed points, however many it holds."""

    points: Floats
    errors: Floats
    seen: Mask  # the regions that the capture covers
    name: str = "completion"

    def linearise(self, state: State, level: Level) -> Linearisation:
        matches = Matches.find(state, self.points, level, np.full((len(state), 3), FAR_MM), np.zeros(len(state)))
        deviations = self.errors * (1 + matches.squared_gaps / (KERNEL_SCALE_MM + self.errors) ** 2)
        weights = ~self.seen[matches.regions] / (REGIONS_TO_AN_ERROR * deviations**2)
        jacobians, means, totals, rows = matches.pooled(state, weights)
        counts = np.array([np.bincount(row, minlength=totals.shape[1]) for row in rows]).clip(1)
        return Linearisation(
            *normal_equations(jacobians[:, :, None], means[..., None], totals / counts), overstatement=None
        )


@dataclass(frozen=True, eq=False)
class CompletedPairsTerm(Term):
    """Least squares towards a completion that knows which point of the model each of its points is."""

    origins: Floats
    goals: Floats
    name: str = "completion"

    def linearise(self, state: State, level: Level) -> Linearisation:
        modes = state.organ.modes_at(self.origins)
        equations = normal_equations(
            state.jacobians(self.origins, modes), self.goals - state.warp(self.origins, modes), 1.0
        )
        return Linearisation(*equations, damping=PAIR_DAMPING * np.eye(TWIST + state.free_modes)[None])
