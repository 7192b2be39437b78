from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest

import navlib
from navlib import poses
from navlib.simulation.sampling import sample_inside
from navlib.simulation.sensors import Sensor, capture
from navlib.simulation.simulator import Recipe, Simulator

FRONT = (0, -1, 0)


@pytest.fixture(scope="session")
def operate(liver):
    """Deform the liver with the full solver, on another lattice than the registration's, and capture it."""
    simulator, targets = Simulator(liver.solid), sample_inside(liver.solid, 100, 0)
    deform = cache(lambda seed: simulator.deform(seed, Recipe(size=(4, 6), front=FRONT)))

    def case(seed=0, **sensor):
        deformation = deform(seed)
        surface = deformation.warp(liver.solid.vertices)
        seen = capture(surface, liver.solid.faces, Sensor(**{"visible": 0.35} | sensor), seed, deformation.front)

        def truth(points):
            return poses.apply(seen.pose, deformation.warp(points))

        return SimpleNamespace(
            cloud=seen.cloud,
            seen=seen,
            deformation=deformation,
            pose=seen.pose @ deformation.rigid,
            targets=targets,
            truth=truth,
            error=lambda result: np.linalg.norm(result.warp(targets) - truth(targets), axis=1).mean(),
        )

    return case


@pytest.fixture(scope="session")
def case(operate):
    return operate()


@pytest.fixture(scope="session")
def result(liver, case):
    return navlib.register(liver, case.cloud)
