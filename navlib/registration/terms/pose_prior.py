"""What is known of the pose beforehand. Costs are bounded: a hint settles a tie, and a better fit overrules it."""

from dataclasses import dataclass

import numpy as np

from navlib import poses
from navlib.arrays import Floats
from navlib.registration.settings import Level
from navlib.registration.state import State
from navlib.registration.term import Linearisation, Term, normal_equations
from navlib.registration.terms.surface import FACING
from navlib.simulation.sampling import unit

HINT_COST = 40.0  # the most that a hint adds to a rival's cost
POINTS = 8
AVERTED = 0.25  # the mean cosine away from the sensor at which a pose pays all of that


@dataclass(frozen=True, eq=False)
class InitialPoseTerm(Term):
    """A few points of the surface lie near where a rough pose puts them, unless the pose is wrong altogether."""

    pose: Floats
    deviation: float
    name: str = "initial"

    def linearise(self, state: State, level: Level) -> Linearisation:
        misses, agreement = self._compare(state)
        jacobians = state.jacobians(state.organ.samples.points[:POINTS], state.organ.region_modes[:POINTS])
        equations = normal_equations(jacobians, misses, agreement[:, None] / self.deviation**2)
        return Linearisation(*equations, HINT_COST * (1 - agreement), overstatement=None)

    def search_cost(self, state: State, level: Level) -> float:
        """Nothing: the pose is ranked in any case, and a wrong one must not prune the right one."""
        return 0.0

    def propose(self) -> Floats:
        return self.pose[None]

    def _compare(self, state: State) -> tuple[Floats, Floats]:
        misses = poses.apply(self.pose, state.organ.samples.points[:POINTS]) - state.region_centres(POINTS)
        return misses, np.exp(-np.vecdot(misses, misses).mean(axis=1) / (2 * (2 * self.deviation) ** 2))


@dataclass(frozen=True, eq=False)
class LineOfSightTerm(Term):
    """The surface that was seen faces the sensor."""

    direction: Floats  # from the capture to the sensor
    name: str = "sensor"

    def linearise(self, state: State, level: Level) -> Linearisation:
        towards = unit(self.direction) @ state.poses[:, :3, :3]
        return Linearisation(cost=HINT_COST * np.clip(-1 / AVERTED * np.vecdot(state.block(FACING, 3), towards), 0, 1))
