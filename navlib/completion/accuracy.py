"""How far from the true surface to expect a completed point: the further from what was seen, the more."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from navlib import ops
from navlib.arrays import Floats

TRUE_POINTS = 32_768  # stand for the true surface. Their gaps add about 1 mm, in quadrature, on a liver
_KNOTS = 12


@dataclass(frozen=True)
class Accuracy:
    distances: list[float]  # from the nearest input point, rising, in mm
    errors: list[float]  # the RMS distance from the true surface there

    @classmethod
    def measured(cls, cases: Iterable[tuple[Floats, Floats, Floats]]) -> "Accuracy":
        """From held-out cases in mm: the input, the completion and a dense true sample."""
        pairs = [(gaps(completed, seen), gaps(completed, truth)) for seen, completed, truth in cases]
        distances, errors = np.concatenate(pairs, axis=1)
        bins = np.array_split(np.argsort(distances), _KNOTS)
        rms = [np.sqrt(np.mean(errors[members] ** 2)) for members in bins]
        return cls([float(distances[members].mean()) for members in bins], np.array(rms).tolist())

    def expected(self, completed: Floats, seen: Floats) -> Floats:
        return np.interp(gaps(completed, seen), self.distances, self.errors)


def gaps(points: Floats, cloud: Floats) -> Floats:
    """From each point to the nearest of a cloud."""
    return ops.knn(points, cloud, 1)[0][:, 0]
