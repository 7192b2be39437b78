"""Paired landmarks, or fiducials: r = y - warp(x). Their residuals are the fiducial registration error (FRE)."""

from dataclasses import dataclass

import numpy as np

from navlib import poses
from navlib.arrays import Floats
from navlib.registration.settings import Level
from navlib.registration.state import State
from navlib.registration.term import Linearisation, Report, Term, normal_equations

OUTLIER_DEVIATIONS = 4.0
POINT_COST = 15.0  # one point that misses by far weighs about as much as a clear lead of the surface
SEARCH_POINTS = 8
KERNEL_DEVIATIONS, COST_DEVIATIONS = 3.0, 5.0  # the scales of the weights in the fit, and of the cost


@dataclass(frozen=True, eq=False)
class LandmarkTerm(Term):
    """Paired points under a Geman-McClure kernel: they settle a tie, and a clearly better fit overrules wrong ones."""

    pairs: Floats  # (k, 2, 3) a model point and a patient point each
    deviation: float
    name: str = "landmarks"

    def linearise(self, state: State, level: Level) -> Linearisation:
        points, goals = self.pairs.swapaxes(0, 1)
        modes, deviation = state.organ.modes_at(points), max(self.deviation, level.kernel_scale / 2)
        misses = goals - state.warp(points, modes)
        squared = np.vecdot(misses, misses)
        precisions = (deviation * (1 + squared / (KERNEL_DEVIATIONS * deviation) ** 2)) ** -2.0
        equations = normal_equations(state.jacobians(points, modes), misses, precisions)
        return Linearisation(*equations, self._cost(squared), report=self._report(np.sqrt(squared)))

    def search_cost(self, state: State, level: Level) -> Floats:
        points, goals = self.pairs[:SEARCH_POINTS].swapaxes(0, 1)
        return self._cost(np.sum((goals - state.warp(points)) ** 2, axis=2))

    def propose(self) -> Floats:
        return poses.best_fit(*self.pairs.swapaxes(0, 1))[None] if len(self.pairs) >= 3 else super().propose()

    def _cost(self, squared: Floats) -> Floats:
        return POINT_COST * np.log1p(squared / (COST_DEVIATIONS * self.deviation) ** 2).sum(axis=1)

    def _report(self, residuals: Floats) -> Report:
        limit = OUTLIER_DEVIATIONS * self.deviation
        inliers = residuals <= limit
        missed = int(np.sum(~inliers[0]))
        reason = (
            f"{missed} of {len(self.pairs)} landmarks lie over {limit:.0f} mm from their partners. "
            "Check their pairing, units and frames, and pick them again."
        )
        return Report(residuals, inliers, reason if 2 * missed >= len(self.pairs) else "")
