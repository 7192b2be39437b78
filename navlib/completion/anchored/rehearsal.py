"""Training examples: a simulated deformation, a capture of it by some sensor, and the real fit of that capture."""

import numpy as np

from navlib import poses
from navlib.arrays import Floats, Indices
from navlib.model.modes import PATCH_COUNT, TYPICAL_MM
from navlib.model.organ import Organ
from navlib.registration.capture import Capture, thin
from navlib.registration.fitting import fit_deformable, rank
from navlib.registration.problem import Problem
from navlib.registration.result import Registration
from navlib.simulation.dataset import Dataset
from navlib.simulation.sampling import log_uniform, sample_inside, smooth_field
from navlib.simulation.sensors import Noise, Sensor, capture

INNER_MARKS = 128
SEGMENTATION_MM = (0.2, 0.6)
FRONTAL_SHARE = 0.6  # the other captures are from any side, lest the network count on knowing which way is up


def random_sensor(rng: np.random.Generator) -> Sensor:
    visible, depth = log_uniform(rng, 0.1, 0.5), log_uniform(rng, 0.5, 4.5)
    if rng.random() < 0.15:
        return Sensor(max(visible, 0.2), int(log_uniform(rng, 150, 1000)), min(depth, 2), stylus=True, pose="none")
    bias = rng.uniform(0, 2) if rng.random() < 0.15 else 0.0
    noise = Noise(depth, depth * rng.uniform(0.3, 1), bias, rng.uniform(15, 50))
    holes, instrument, strays = (3, *rng.uniform(0, [0.15, 0.08])) if rng.random() < 0.2 else (0, 0.0, 0.0)
    return Sensor(visible, int(log_uniform(rng, 1000, 4000)), noise, holes, instrument, strays, pose="none")


class Rehearsals:
    """Rehearsal i depends on the seed and on i alone. Its marks are the patches' centres, then inner points."""

    def __init__(self, organ: Organ, dataset: Dataset, cases: Indices, seed: tuple[int, ...]) -> None:
        self.organ, self._dataset, self._cases, self._seed = organ, dataset, cases, seed
        self.marks = np.vstack([organ.samples.points[:PATCH_COUNT], sample_inside(organ.solid, INNER_MARKS, 0)])
        self.modes = organ.modes_at(self.marks)
        self._to_marks = dataset.lattice.interpolation(self.marks)

    def __getitem__(self, number: int) -> tuple[Problem, Registration, Floats]:
        """A capture, its fit, and where the marks truly are. The fit starts near the truth: no pose is learned."""
        rng, solid = np.random.default_rng([*self._seed, number]), self.organ.solid
        case = self._dataset[int(self._cases[number % len(self._cases)])]
        # No segmentation is the true surface.
        wander = rng.uniform(*SEGMENTATION_MM) * smooth_field(rng, solid.vertices, log_uniform(rng, 3, 15))
        surface = case.surface + wander[:, None] * solid.normals
        front = case.front if rng.random() < FRONTAL_SHARE else None
        known = Capture(thin(capture(surface, solid.faces, random_sensor(rng), rng, front).cloud))
        ranking = rank(problem := Problem(self.organ, known), case.rigid[None])
        fitted = Registration.of(problem, fit_deformable(problem, ranking.best), ranking)
        return problem, fitted, self.marks + self._to_marks @ case.displacements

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
