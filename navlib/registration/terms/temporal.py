"""A prior on motion, for tracking.

Ligaments hold some of the hidden surface. Each hidden point is tied to where it was by a heavy-tailed spring,

    E = ½ strength Σ ln(1 + |warp(x) - rest|² / slack²)

so the points that are held stay and the rest let go: a view that shows little cannot make the organ drift. The shape
also changes little from one frame to the next.
"""

from dataclasses import dataclass

import numpy as np

from navlib.arrays import Floats, Mask
from navlib.registration.settings import Level, Settings
from navlib.registration.state import TWIST, State
from navlib.registration.term import Linearisation, Report, Term, normal_equations

SPRING_COUNT = 100
SLACK = 0.4  # of the kernel scale
DOUBT_MM = 2.0  # which points are held is a guess, so the posterior counts them as less firm
RELEASE_MM = 8.0


@dataclass(frozen=True, eq=False)
class Springs:
    """Where some points of the surface were, in the patient's frame, and that record's own variance along an axis."""

    rest: Floats
    variance: float

    @classmethod
    def tied(cls, state: State, expected_error: float) -> "Springs":
        return cls(state.region_centres(SPRING_COUNT)[0], expected_error**2 / 3)

    def hold(self, state: State) -> bool:
        """False once nine in ten have let go: the whole organ, or the sensor's frame, has moved."""
        moves = np.linalg.norm(state.region_centres(SPRING_COUNT)[0] - self.rest, axis=1)
        return bool(np.sort(moves)[SPRING_COUNT // 10] < state.organ.scale * RELEASE_MM)


@dataclass(frozen=True, eq=False)
class TemporalTerm(Term):
    springs: Springs
    hidden: Mask  # the patches that the frame does not show
    last_weights: Floats | None  # None after a jump, when the shape may have changed by any amount
    settings: Settings
    name: str = "temporal"

    def linearise(self, state: State, level: Level) -> Linearisation:
        organ, strength = state.organ, self.settings.spring_strength * self.hidden[:SPRING_COUNT]
        jacobians = state.jacobians(organ.samples.points[:SPRING_COUNT], organ.region_modes[:SPRING_COUNT])
        stretches = self.springs.rest - state.region_centres(SPRING_COUNT)
        squared, slack2 = np.vecdot(stretches, stretches), (SLACK * level.kernel_scale) ** 2
        firm, gradient = normal_equations(jacobians, stretches, strength / (slack2 + squared))
        information, _ = normal_equations(
            jacobians, stretches, strength / ((organ.scale * DOUBT_MM) ** 2 + self.springs.variance + squared)
        )
        if self.last_weights is not None:
            # This is damping and no information, which would count the last frame's view a second time.
            inertia = 1 / (self.settings.frame_change**2 * organ.modes.total_variances)
            np.einsum("nii->ni", firm)[:, TWIST:] += inertia
            gradient[:, TWIST:] -= inertia * (state.weights - self.last_weights)
        cost = np.log1p(squared / slack2) @ strength / 2
        report = Report(np.sqrt(squared), squared < RELEASE_MM**2)
        return Linearisation(information, gradient, cost, overstatement=None, report=report, damping=firm - information)
