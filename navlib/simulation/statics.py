"""Static equilibrium: the shape of least energy, by L-BFGS around a factorised stiffness, renewed now and then."""

from collections import deque
from collections.abc import Sequence

import numpy as np
from scipy import sparse

from navlib.arrays import Floats
from navlib.errors import NavlibError
from navlib.simulation.blas import one_blas_thread
from navlib.simulation.cholesky import Dissection, Factors
from navlib.simulation.elasticity import CRUSHED, Body
from navlib.simulation.loads import Load, Loading

TOLERANCE_MM = 0.002
MAX_STEPS = 600
STEPS_PER_FACTORISATION = 20  # one factorisation costs about as much as this many steps
MEMORY = 12
MAX_STRAIN = 0.3  # of one step: a straight step along a turning path swells the cells, and a long one wrecks them


class SolveError(NavlibError):
    """There is no valid equilibrium to return. `reason` says why in two words or so."""

    def __init__(self, reason: str, advice: str) -> None:
        super().__init__(reason, advice)
        self.reason = reason

    def __str__(self) -> str:
        return "The solve failed ({}): {}".format(*self.args)


def solve(body: Body, loads: Sequence[Load], tolerance: float = TOLERANCE_MM) -> Floats:
    """The displacement of each node in equilibrium, in mm. The last correction moves no node by `tolerance` mm.

    Raises SolveError if the solve does not converge or turns a cell inside out.
    """
    if not tolerance > 0:
        raise NavlibError(f"A tolerance of {tolerance} cannot be met: give a positive number of mm.")
    with one_blas_thread():
        statics = Statics(body, loads, Dissection(body.lattice))
        statics.rescale(1.0)
        statics.settle(tolerance)
        statics.check()
    return statics.displacements


class Statics:
    """A body on its way to equilibrium, under loads whose scale may change on the way."""

    def __init__(
        self, body: Body, loads: Sequence[Load], dissection: Dissection, scale: float = 0.0, start: Floats | float = 0.0
    ) -> None:
        self.body = body
        self.scale = scale
        self.steps = 0
        self._loading = Loading(body.lattice, loads)
        self.displacements = np.zeros(body.lattice.nodes.shape) + start
        self.displacements[self._loading.held] = scale * self._loading.held_at
        self._last_move = np.inf
        self._dissection = dissection
        self._history: deque[tuple[Floats, Floats, float]] = deque(maxlen=MEMORY)
        self._factorise()

    def response(self, scale: float) -> Floats:
        """The linear estimate of how the nodes will move if the loads change to this scale."""
        held = self._loading.held
        forces = self._energy_and_forces(self.displacements, scale)[1]
        moves = scale * self._loading.held_at - self.displacements[held]
        forces[held] = -self._grip * moves
        step = -self._factors.solve(forces)
        step[held] = moves
        return step

    def rescale(self, scale: float) -> None:
        """Change the loads' scale and set off towards the new equilibrium. Prescribed displacements go in stages."""
        while True:
            step = self.response(scale)
            share = self._safe_share(step)
            self.displacements = self.displacements + share * step
            if share == 1 or not self._loading.held_at.any():
                self.scale = scale
                return
            self.scale += share * (scale - self.scale)
            self.settle(self.body.lattice.spacing / 10)

    def settle(self, tolerance: float) -> None:
        """Descend until a full step moves no node further than `tolerance` along any axis."""
        energy, forces = self._energy_and_forces(self.displacements, self.scale)
        while self.steps < MAX_STEPS:
            if self.steps - self._factorised_at >= STEPS_PER_FACTORISATION:
                self._factorise()
            self.steps += 1
            step = self._direction(forces)
            longest = self._last_move = np.abs(step).max()
            if longest < tolerance:
                self.displacements = self.displacements + step
                return
            step *= self._safe_share(step)
            for _ in range(30):
                new_energy, new_forces = self._energy_and_forces(self.displacements + step, self.scale)
                slope = np.vdot(forces, step)
                # Near the end the fall in energy is lost in rounding, but the slopes still show it.
                if new_energy <= energy + 1e-4 * slope or (longest < 1e-3 and np.vdot(new_forces, step) < -slope):
                    break
                step *= np.clip(slope / (2 * (slope + energy - new_energy)), 0.1, 0.5)
            else:
                break
            change = new_forces - forces
            curvature = float(np.vdot(step, change))
            if curvature > 0:
                self._history.append((step, change, curvature))
            self.displacements = self.displacements + step
            energy, forces = new_energy, new_forces
        raise SolveError("no convergence", "check that something holds the organ, or lighten the loads.")

    def check(self) -> None:
        """Refuse a shape with a cell inside out, or so nearly flat that the energy is no longer neo-Hookean."""
        if not self.body.volume_ratios(self.displacements).min() > CRUSHED:
            raise SolveError("inverted cell", "lighten the loads, or spread them over larger regions.")

    def _safe_share(self, step: Floats) -> float:
        """How much of a step may be taken at once, judged by what it does to the cells' diagonals."""
        limit = MAX_STRAIN * np.sqrt(3) * self.body.lattice.spacing
        if 2 * np.abs(step).max() <= limit:
            return 1.0
        corners = step.take(self.body.lattice.cells.T, axis=0)
        return float(limit / max(np.abs(corners[:4] - corners[:3:-1]).max(), limit))

    def _energy_and_forces(self, displacements: Floats, scale: float) -> tuple[float, Floats]:
        energy, forces = self.body.energy_and_forces(displacements)
        potential, pulls = self._loading.energy_and_forces(displacements, scale)
        forces += pulls
        forces[self._loading.held] = 0
        return energy + potential, forces

    def _direction(self, forces: Floats) -> Floats:
        """L-BFGS's two loops."""
        rest, shares = -forces, []
        for step, change, curvature in reversed(self._history):
            shares.append(np.vdot(step, rest) / curvature)
            rest -= shares[-1] * change
        direction = self._factors.solve(rest)
        direction[self._loading.held] = 0
        for step, change, curvature in self._history:
            direction += (shares.pop() - np.vdot(change, direction) / curvature) * step
        return direction

    def _factorise(self) -> None:
        supports = self._loading.stiffness(self.displacements, self.scale)
        # The true stiffness gives the fastest finish, but far from equilibrium it is seldom positive definite.
        exact = [(1.0, 1e-6)] if self._last_move < self.body.lattice.spacing / 10 else []
        for prestress, damping in [*exact, (0.0, 1e-6), (0.0, 1e-3)]:
            stiffness = self.body.stiffness(self.displacements, prestress) + supports
            # Damping stands in for missing supports, and a huge stiffness for the held nodes.
            extra = damping * np.abs(stiffness.diagonal()).reshape(-1, 3)
            self._grip = extra[self._loading.held] = 1e6 / damping * extra.max()
            nodes = np.arange(len(extra) + 1)
            diagonal = sparse.bsr_array((extra[..., None] * np.eye(3), nodes[:-1], nodes), shape=stiffness.shape)
            factors = self._dissection.factorise(stiffness + diagonal)
            if factors is not None:
                self._factors: Factors = factors
                self._factorised_at = self.steps
                self._history.clear()
                return
        raise SolveError("no convergence", "the stiffness is singular; lighten the loads.")
