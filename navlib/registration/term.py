"""What the optimiser asks of each kind of evidence."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from navlib.arrays import Floats, Mask
from navlib.errors import NavlibError
from navlib.registration.settings import Level
from navlib.registration.state import State

SEARCH_CHUNK = 500  # poses at a time, which bounds the memory of their Jacobians


@dataclass(frozen=True, eq=False)
class Report:
    """How well a term's observations agree with a fit.

    Attributes:
        residuals: In mm. A term gives (n, k), for n hypotheses and k observations, and a result keeps the one row.
        inliers: Which of them the fit explains, in the same shape.
        reason: Why the first hypothesis must not be trusted, and what to do about it. Empty if there is no reason.
    """

    residuals: Floats
    inliers: Mask
    reason: str = ""


@dataclass(frozen=True, eq=False)
class Linearisation:
    """A term's normal equations H step = g at a stack of n states, which a Gauss-Newton step solves.

    Here r is the observations less the predictions, J the predictions' Jacobian, and W the observations' precision.
    The d unknowns are the state's twist and free weights, then the term's own in the order that it names them.

    Attributes:
        information: (n, d, d) H = Jᵀ W J, or 0.
        gradient: (n, d) g = Jᵀ W r, which is minus the slope of the cost, or 0.
        cost: (n,) the negative log likelihood, up to a constant. It ranks poses: 15 is a clear lead.
        overstatement: By what factor H overstates what the observations are worth, as it does if their errors are
            correlated. `None` is for a prior that was tuned beside the surface term, and shares its factor.
        report: What trust and the user are told.
        damping: (n, d, d) added to H for the step, and left out of the posterior.
        estimates: Blocks of the state that the term works out in closed form, by name.
    """

    information: Floats | float = 0.0
    gradient: Floats | float = 0.0
    cost: Floats | float = 0.0
    overstatement: float | None = 1.0
    report: Report | None = None
    damping: Floats | None = None
    estimates: Mapping[str, Floats] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class NormalEquations:
    """All terms' equations at a state, summed in the first term's units: H = Σ (o₁ / oₜ) Hₜ for overstatements o."""

    state: State
    information: Floats
    gradient: Floats
    damping: Floats | None
    cost: Floats
    overstatement: float
    columns: Mapping[str, slice]  # of each block that a term brings

    @cached_property
    def inverse(self) -> Floats:
        """Of the first hypothesis's H. Times the overstatement, it is the posterior's covariance."""
        return invert(self.information[0])

    @cached_property
    def step(self) -> Floats:
        if len(self.state) == 1 and self.damping is None:
            return self.gradient @ self.inverse
        damped = self.information if self.damping is None else self.information + self.damping
        return np.linalg.solve(damped, self.gradient[..., None])[..., 0]

    def marginal(self, name: str) -> tuple[Floats, Floats]:
        """The posterior means and variances of a block that a term brings, under the first hypothesis."""
        columns = self.columns[name]
        means = self.state.block(name, columns.stop - columns.start)[0] + self.step[0, columns]
        return means, self.overstatement * self.inverse.diagonal()[columns]


class Term:
    """One kind of evidence. The pose search, the ranking, the fit, the covariance, trust and tracking all read it.

    A subclass needs a `name` and `linearise`. It must not change while it is in use, since threads share it.

    Attributes:
        name: Under which its report stands in `Registration.reports`.
    """

    name: str = "term"

    def linearise(self, state: State, level: Level) -> Linearisation:
        """Find the correspondences anew, and return the normal equations for each hypothesis.

        Args:
            state: A stack of hypotheses.
            level: Its `kernel_scale` says how far from the truth they may still be, in mm.
        """
        raise NavlibError(
            f"The term {self.name!r} has no `linearise`. One that only ranks returns Linearisation(cost=...)."
        )

    def unknowns(self, level: Level) -> Mapping[str, Floats]:
        """The blocks that it adds to the state, such as a sensor's offset: each one's prior standard deviations.

        Args:
            level: That of the step.
        """
        return {}

    def propose(self) -> Floats:
        """(k, 4, 4) poses, model to patient, that are ranked beside those that the search finds."""
        return np.empty((0, 4, 4))

    def search_cost(self, state: State, level: Level) -> Floats | float:
        """The cost alone, for the search's thousands of rigid poses. Override it if `linearise` is slow.

        Args:
            state: A stack of hypotheses.
            level: As for `linearise`.
        """
        chunks = [state[first : first + SEARCH_CHUNK] for first in range(0, len(state), SEARCH_CHUNK)]
        return np.concatenate([np.broadcast_to(self.linearise(chunk, level).cost, len(chunk)) for chunk in chunks])

    def updated(self, equations: NormalEquations) -> "Term":
        """The term with its own parameters re-estimated from the posterior of a step. The full fit calls it.

        Args:
            equations: All terms' summed `information` and `gradient` at the `state`, and the `inverse` of the former.
        """
        return self


def normal_equations(jacobians: Floats, residuals: Floats, precisions: Floats | float) -> tuple[Floats, Floats]:
    """The information Jᵀ W J and the gradient Jᵀ W r of observations that each have r components.

    Args:
        jacobians: (n, k, r, d) how the unknowns move the predictions.
        residuals: (n, k, r) the observations less the predictions.
        precisions: (n, k) or one for all: each observation's weight, in 1 / mm².

    Example:
        >>> information, gradient = normal_equations(np.ones((1, 2, 1, 1)), np.array([[[1.0], [3.0]]]), 4.0)
        >>> information.item(), gradient.item()
        (8.0, 16.0)
    """
    roots = np.sqrt(precisions)[..., None]
    rows = (jacobians * roots[..., None]).reshape(len(jacobians), -1, jacobians.shape[-1])
    return rows.mT @ rows, ((residuals * roots).reshape(len(rows), 1, -1) @ rows)[:, 0]


def invert(matrix: Floats) -> Floats:
    """The inverse of a positive definite matrix, through its Cholesky factor."""
    factor, failed = lapack.dpotrf(matrix.T, lower=True)
    if failed:
        raise np.linalg.LinAlgError("the matrix is not positive definite")
    lower = lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
    inverse: Floats = lower + lower.T
    inverse.flat[:: len(inverse) + 1] /= 2
    return inverse
