"""How a liver is likely to deform: linear solves of the scenarios that follow its anatomy."""

from dataclasses import dataclass

import numpy as np

from navlib._runtime.blas import one_blas_thread
from navlib.arrays import Floats, Indices
from navlib.completion.anatomical.reduced import ReducedBody
from navlib.model.organ import Organ
from navlib.simulation.orientation import checked_anatomy
from navlib.simulation.surgery import ANATOMICAL, Liver, Operation

KINDS = tuple(ANATOMICAL)
SOLVES = 500
SIZE_MM = (2.0, 9.0)  # the mean displacement after the best rigid fit, in a liver of any size


@dataclass(frozen=True, eq=False)
class Responses:
    """Samples of the linear response z, from which the modes' weights are q = z + bending(z, z).

    Attributes:
        samples: (n, modes) in mm.
        kinds: (n,) the position in `KINDS` of each one's scenario.
    """

    samples: Floats
    kinds: Indices

    def moments(self, kind: str | None = None) -> tuple[Floats, Floats]:
        """The mean and covariance of z, for one kind of scenario or for all.

        The covariance has the rank that its samples give it, so add some of the generic one before inverting it.
        """
        chosen = self.samples if kind is None else self.samples[self.kinds == KINDS.index(kind)]
        return chosen.mean(axis=0, dtype=float), np.cov(chosen, rowvar=False)


@one_blas_thread()
def simulate_responses(organ: Organ, count: int = SOLVES, seed: int = 0) -> Responses:
    """Solve each anatomical kind of scenario in turn, in the organ's modes.

    Args:
        organ: A prepared liver.
        count: How many scenarios.
        seed: The same one gives the same samples.

    Returns:
        The linear response to each.

    Example:
        >>> mean, covariance = simulate_responses(organ).moments()
    """
    anatomy, rng = checked_anatomy(organ.anatomy), np.random.default_rng(seed)
    body = ReducedBody(organ)
    liver = Liver(body.tissue, body.points, body.normals, anatomy)
    kinds, samples = np.arange(count) % len(KINDS), []
    for kind, size in zip(kinds, rng.uniform(*SIZE_MM, count), strict=True):
        operation = Operation(liver, size, rng)
        samples.append(body.solve(operation.moduli(), ANATOMICAL[KINDS[kind]](operation), size)[0])
    return Responses(np.array(samples, np.float32), kinds)
