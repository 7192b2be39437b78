"""Fresh operations on an organ, each captured over a range of visibility and noise."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from tqdm import tqdm

from navlib import poses
from navlib.errors import NavlibError
from navlib.evaluation.registration.cases import SURFACE_POINTS, Case
from navlib.model.organ import Organ, checked_organ
from navlib.simulation.sampling import sample_inside, sample_surface
from navlib.simulation.sensors import Sensor, capture
from navlib.simulation.simulator import Simulator

STREAM = 9001  # no training draws from it, whatever its seed
TARGETS = 200
MAX_CASES = 10_000


@dataclass(frozen=True)
class Conditions:
    """What `simulate_cases` simulates: every deformation is captured at every visibility and every noise.

    Args:
        deformations: How many, of each organ.
        visible: Shares of the surface that a capture sees.
        noise: Standard deviations of the sensor's noise, in mm.
        seed: Of the simulations. No seed gives a deformation that training draws.

    Example:
        >>> conditions = Conditions(deformations=10, visible=(0.2, 0.4), noise=(1, 2))
    """

    deformations: int = 6
    visible: tuple[float, ...] = (0.15, 0.25, 0.4)
    noise: tuple[float, ...] = (1.0, 4.0)
    seed: int = 0

    def __post_init__(self) -> None:
        if not 1 <= self.deformations * len(self.visible) * len(self.noise) <= MAX_CASES or self.seed < 0:
            raise NavlibError(
                f"Ask for 1 to {MAX_CASES:,} cases (deformations x visible shares x noises), and a seed of 0 or more."
            )
        if not (all(0 < share <= 1 for share in self.visible) and all(0 <= mm <= 20 for mm in self.noise)):
            raise NavlibError("Give visible shares over 0 and at most 1, such as 0.25, and noises of 0 to 20 mm.")


def simulate_cases(organ: Organ, conditions: Conditions | None = None) -> list[Case]:
    """Simulate deformations of an organ, and capture each from one viewpoint under every condition.

    Args:
        organ: A prepared organ.
        conditions: What to simulate. Asking for more leaves the earlier cases as they are.

    Returns:
        The cases, each in a random pose, with 200 inner targets and the true surface.

    Example:
        >>> patient = Patient("patient-1", organ, simulate_cases(organ, Conditions(deformations=10)))
    """
    solid, conditions = checked_organ(organ).solid, conditions or Conditions()
    simulator, cases = Simulator(solid), []
    for number in tqdm(range(conditions.deformations), "Simulating", leave=False, disable=None):
        loads, view, samples = np.random.SeedSequence(STREAM, spawn_key=(conditions.seed, number)).spawn(3)
        deformation, rng = simulator.deform(np.random.default_rng(loads)), np.random.default_rng(samples)
        vertices, targets = deformation.warp(solid.vertices), sample_inside(solid, TARGETS, rng)
        surface = sample_surface(vertices, solid.faces, SURFACE_POINTS, rng)[0]
        for visible, noise in product(sorted(set(conditions.visible)), sorted(set(conditions.noise))):
            sensor = Sensor(visible, noise=noise)
            seen = capture(vertices, solid.faces, sensor, np.random.default_rng(view), deformation.front)
            truth, whole = poses.apply(seen.pose, deformation.warp(targets)), poses.apply(seen.pose, surface)
            kind = f"{100 * visible:g}% seen, {noise:g} mm noise"
            cases.append(Case(f"simulation {number + 1}", kind, seen.cloud, targets, truth, whole, visible, noise))
    return cases
