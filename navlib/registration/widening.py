"""Where the Laplace posterior is too narrow, and where too wide.

It takes the correspondences and the loads' variances for known. Errors beyond it gather where the fit needed a hard
push, where tissue has moved far, and where captured surface is left unexplained. Each node's deviation is therefore
multiplied by a product of powers of those, whose exponents were fitted to simulations with a theatre's faults.
"""

import numpy as np

from navlib.arrays import Floats
from navlib.model.organ import ZONE_COUNT
from navlib.registration.prior import LoadPrior
from navlib.registration.terms.surface import SurfaceReport
from navlib.registration.unexplained import Unexplained

GAIN = 0.42
LOAD_MM2, LOAD_POWER = 5.0, 0.185
MOTION_MM, MOTION_POWER = 3.0, 0.12
UNEXPLAINED_AREA, UNEXPLAINED_POWER = 1 / 300, 0.37
NOISE_LIMITS_MM, NOISE_POWER = (0.6, 1.8), 0.25
SEEN_RATE, ANATOMY_RATE = 0.33, 0.17


def widening(surface: SurfaceReport, prior: LoadPrior, unexplained: Unexplained, displacements: Floats) -> Floats:
    """One factor for each node of the lattice."""
    organ, zones = surface.organ, surface.organ.zones
    loads = np.resize(prior.variances, ZONE_COUNT) * (prior.size / organ.scale) ** 2
    seen = np.bincount(zones, surface.seen, ZONE_COUNT) / np.bincount(zones, minlength=ZONE_COUNT).clip(1)
    areas = np.bincount(zones[unexplained.regions], unexplained.areas, ZONE_COUNT)
    by_zone = np.column_stack([np.ones(ZONE_COUNT), loads, seen, areas]).astype(np.float32)
    total, load, seen, area = (organ.zone_nearness @ by_zone).T
    motion = np.sqrt(np.vecdot(displacements, displacements)) / organ.scale
    logs = (
        LOAD_POWER * np.log(LOAD_MM2 + load / total)
        + MOTION_POWER * np.log(MOTION_MM + motion)
        + UNEXPLAINED_POWER * np.log1p(area / UNEXPLAINED_AREA)
        + NOISE_POWER * np.log(np.clip(surface.noise[0], *NOISE_LIMITS_MM))
        - SEEN_RATE * seen / total
        - ANATOMY_RATE * prior.expected_share
    )
    return GAIN * np.exp(logs, dtype=float)
