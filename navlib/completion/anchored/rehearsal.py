"""Training examples: a simulated deformation, a capture of it by some sensor, and the real fit of that capture."""

from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from navlib import poses
from navlib.arrays import Floats, Indices
from navlib.errors import NavlibError
from navlib.model.expectations import Expectations
from navlib.model.modes import PATCH_COUNT, TYPICAL_MM
from navlib.model.organ import Organ
from navlib.registration.capture import Capture, thin
from navlib.registration.method import solve
from navlib.registration.problem import Problem
from navlib.registration.result import Registration
from navlib.registration.settings import Level, Settings
from navlib.registration.state import State
from navlib.registration.term import Linearisation, Term
from navlib.simulation.dataset import Dataset, StoredDeformation
from navlib.simulation.sampling import log_uniform, sample_inside, smooth_field
from navlib.simulation.sensors import Noise, Sensor, capture
from navlib.simulation.theatre import record

INNER_MARKS = 128
SEGMENTATION_MM = (0.2, 0.6)
FRONTAL_SHARE = 0.6  # the other captures are from any side, lest the network count on knowing which way is up
THEATRE_SHARE = 0.85  # of a liver's captures. The others are by a random sensor, for the views that nobody foresaw
# Each sensor's share of those, and the width of image that gives about as many points as the fit uses.
THEATRE_SENSORS = {"scope": (0.35, 96), "sweep": (0.25, 56), "stylus": (0.25, 96), "open": (0.15, 200)}


def random_sensor(rng: np.random.Generator) -> Sensor:
    visible, depth = log_uniform(rng, 0.1, 0.5), log_uniform(rng, 0.5, 4.5)
    if rng.random() < 0.15:
        return Sensor(max(visible, 0.2), int(log_uniform(rng, 150, 1000)), min(depth, 2), stylus=True, pose="none")
    bias = rng.uniform(0, 2) if rng.random() < 0.15 else 0.0
    noise = Noise(depth, depth * rng.uniform(0.3, 1), bias, rng.uniform(15, 50))
    holes, instrument, strays = (3, *rng.uniform(0, [0.15, 0.08])) if rng.random() < 0.2 else (0, 0.0, 0.0)
    return Sensor(visible, int(log_uniform(rng, 1000, 4000)), noise, holes, instrument, strays, pose="none")


@dataclass(frozen=True, eq=False)
class _Start(Term):
    """Proposes a pose. Unlike `initial` it is no evidence, so the truth stays out of the fit."""

    pose: Floats
    name: str = "start"

    def propose(self) -> Floats:
        return self.pose[None]

    def linearise(self, state: State, level: Level) -> Linearisation:
        return Linearisation()


class Rehearsal(NamedTuple):
    organ: Organ
    capture: Capture
    start: Floats  # the best rigid fit of the truth
    truth: Floats  # where the marks are, in the capture's frame

    def fit(self, expectations: Expectations | None) -> tuple[Problem, Registration]:
        """It starts near the truth, since no pose is learned."""
        problem = Problem(self.organ, self.capture, Settings(searches=()), (_Start(self.start),), expectations)
        return problem, solve(problem)


class Rehearsals:
    """Rehearsal i depends on the seed and on i alone. Its marks are the patches' centres, then inner points."""

    def __init__(self, organ: Organ, dataset: Dataset, cases: Indices, seed: tuple[int, ...]) -> None:
        self.organ, self._dataset, self._cases, self._seed = organ, dataset, cases, seed
        self.marks = np.vstack([organ.samples.points[:PATCH_COUNT], sample_inside(organ.solid, INNER_MARKS, 0)])
        self.modes = organ.modes_at(self.marks)
        self._to_marks = dataset.lattice.interpolation(self.marks)

    def __getitem__(self, number: int) -> Rehearsal:
        rng, solid = np.random.default_rng([*self._seed, number]), self.organ.solid
        case = self._dataset[int(self._cases[number % len(self._cases)])]
        # No segmentation is the true surface.
        wander = rng.uniform(*SEGMENTATION_MM) * smooth_field(rng, solid.vertices, log_uniform(rng, 3, 15))
        surface = case.surface + wander[:, None] * solid.normals
        known, pose = self._capture(case, surface, rng)
        truth = poses.apply(pose, self.marks + self._to_marks @ case.displacements)
        return Rehearsal(self.organ, known, pose @ case.rigid, truth)

    def _capture(self, case: StoredDeformation, surface: Floats, rng: np.random.Generator) -> tuple[Capture, Floats]:
        """A capture, and the pose from the model's frame to its own."""
        solid, anatomy = self.organ.solid, self.organ.anatomy
        if anatomy and rng.random() < THEATRE_SHARE:
            sensor = str(rng.choice(list(THEATRE_SENSORS), p=[share for share, _ in THEATRE_SENSORS.values()]))
            # One view that no port gives, or that holds too few points, must not end the learning.
            with suppress(NavlibError):
                recording = record(solid, anatomy, surface, sensor, rng, width=THEATRE_SENSORS[sensor][1])
                return Capture.read(recording.capture), recording.pose
        front = case.front if rng.random() < FRONTAL_SHARE else None
        return Capture(thin(capture(surface, solid.faces, random_sensor(rng), rng, front).cloud)), np.eye(4)

    def spread(self) -> Floats:
        """A square root of the covariance of the cases' linear responses."""
        organ = self.organ
        points = np.vstack([sample_inside(organ.solid, 1500, 1), organ.samples.points[:500]])
        basis = np.concatenate([poses.twist_jacobians(points - organ.centre), organ.modes_at(points)], axis=2)
        project, to_points = (
            np.linalg.pinv(basis.reshape(points.size, -1))[6:],
            self._dataset.lattice.interpolation(points),
        )
        weights = []
        for number in self._cases:
            case = self._dataset[int(number)]
            moved = poses.apply_inverse(case.rigid, points + to_points @ case.displacements)
            weights.append(project @ (moved - points).ravel())
        responses, _ = organ.modes.linear_response(np.array(weights))
        # One case's worth of the organ's own prior makes it definite however few the cases.
        scatter = responses.T @ responses + np.diag(TYPICAL_MM**2 * organ.modes.total_variances)
        return np.linalg.cholesky(scatter / (len(responses) + 1))
