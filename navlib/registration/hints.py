"""What landmarks, a rough pose and the sensor's position say about each hypothesis.

Every term has a heavy tail: a hint settles a tie, but a clearly better fit overrules a wrong one.
"""

from typing import NamedTuple

import numpy as np

from navlib import poses
from navlib.arrays import Floats
from navlib.model.organ import Organ
from navlib.registration.capture import Capture
from navlib.registration.hypotheses import Hypotheses

LANDMARK_MM = 2.0
INITIAL_MM = 25.0  # how rough an `initial` pose may be
INITIAL_PLACES = 8
HINT_WORTH = 40.0  # the most that `initial` or `sensor` adds to a rival's cost


class Hints(NamedTuple):
    """One row for each hypothesis, or zero if there are no hints."""

    information: Floats | float = 0.0
    gradient: Floats | float = 0.0
    costs: Floats | float = 0.0

    def plus(self, other: "Hints") -> "Hints":
        return Hints(self.information + other.information, self.gradient + other.gradient, self.costs + other.costs)


def weigh_hints(organ: Organ, capture: Capture, hypotheses: Hypotheses, reach: float) -> Hints:
    hints = Hints()
    if len(capture.landmarks):
        points, goals = capture.landmarks.swapaxes(0, 1)
        modes, deviation = organ.modes_at(points), max(LANDMARK_MM, reach / 2)
        placed = hypotheses.place(points, modes)
        squared = np.sum((goals - placed) ** 2, axis=2)
        precisions = (deviation * (1 + squared / (3 * deviation) ** 2)) ** -2.0
        equations = pair_equations(organ, hypotheses, modes, placed, goals, precisions)
        hints = hints.plus(Hints(*equations, 15 * np.log1p(squared / 10**2).sum(axis=1)))
    if capture.initial is not None:
        points, modes = organ.samples.points[:INITIAL_PLACES], organ.region_modes[:INITIAL_PLACES]
        placed, goals = hypotheses.place(points, modes), poses.apply(capture.initial, points)
        squared = np.sum((goals - placed) ** 2, axis=2).mean(axis=1, keepdims=True)
        agreement = np.exp(-squared / (2 * (2 * INITIAL_MM) ** 2))
        equations = pair_equations(organ, hypotheses, modes, placed, goals, agreement / INITIAL_MM**2)
        hints = hints.plus(Hints(*equations, HINT_WORTH * (1 - agreement[:, 0])))
    if capture.sensor is not None:
        towards = (capture.sensor - capture.outline.mean(axis=0)) @ hypotheses.poses[:, :3, :3]
        facing = np.vecdot(hypotheses.views, towards) / np.linalg.norm(towards, axis=1).clip(1e-9)
        hints = hints.plus(Hints(costs=HINT_WORTH * np.clip(-4 * facing, 0, 1)))
    return hints


def pair_equations(
    organ: Organ, hypotheses: Hypotheses, modes: Floats, placed: Floats, goals: Floats, precisions: Floats
) -> tuple[Floats, Floats]:
    """The normal equations of: these model points, which the hypotheses have placed, belong at their goals."""
    count, mode_count = hypotheses.weights.shape
    placed, roots = poses.apply_inverse(hypotheses.poses, placed), np.sqrt(precisions)[..., None]
    errors = (poses.apply_inverse(hypotheses.poses, goals) - placed) * roots
    jacobians = np.empty((*placed.shape, 6 + mode_count))
    jacobians[..., :6], jacobians[..., 6:] = poses.twist_jacobians(placed - organ.centre), modes[..., :mode_count]
    jacobians = (jacobians * roots[..., None]).reshape(count, -1, 6 + mode_count)
    return jacobians.mT @ jacobians, (errors.reshape(count, 1, -1) @ jacobians)[:, 0]
