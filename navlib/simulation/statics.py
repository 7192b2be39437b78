"""Static equilibrium: the shape of least energy, by L-BFGS around a factorised stiffness, renewed now and then."""

from collections import deque

import numpy as np

from navlib.arrays import Floats
from navlib.errors import NavlibError
from navlib.simulation.cholesky import Dissection, Factors
from navlib.simulation.elasticity import CRUSHED, Body
from navlib.simulation.loads import Loading

MAX_STEPS = 600
STEPS_PER_FACTORISATION = 20  # one factorisation costs about as much as this many steps
LEAP_STEPS = 20
MEMORY = 12
MAX_STRAIN = 0.3  # of one step: a straight step along a turning path swells the cells, and a long one wrecks them


class SolveError(NavlibError):
    """There is no valid equilibrium to return.

    Attributes:
        reason: Why, in short: "no convergence", "inverted cell" or "size not reached".
    """

    def __init__(self, reason: str, advice: str) -> None:
        super().__init__(reason, advice)
        self.reason = reason

    def __str__(self) -> str:
        return "The solve failed ({}): {}".format(*self.args)


class Statics:
    """The state of an iterative solve, under loads whose scale may change between steps."""

    def __init__(self, body: Body, loading: Loading, scale: float = 0.0, start: Floats | float = 0.0) -> None:
        self.body = body
        self.steps = 0
        self._loading = loading
        self.scale = scale
        self.displacements: Floats = np.zeros(body.lattice.nodes.shape) + start
        self.displacements[loading.held] = scale * loading.held_at
        self._moves: list[float] = []  # how far each step since the last factorisation set out to go
        self._dissection = Dissection(body.lattice, loading.held)
        self._history: deque[tuple[Floats, Floats, float]] = deque(maxlen=MEMORY)
        self._factorise()

    def response(self, scale: float) -> Floats:
        """The linear estimate of how the free nodes will move under forces, springs and beds of this scale."""
        return -self._factors.solve(self._energy_and_forces(self.displacements, scale)[1])

    def rescale(self, scale: float) -> None:
        """Change the loads' scale, and take the linear step towards the new equilibrium."""
        self.scale = scale
        self.displacements[self._loading.held] = scale * self._loading.held_at
        step = self.response(scale)
        self.displacements = self.displacements + self._safe_share(step) * step

    def leap(self, tolerance: float) -> None:
        """From a fresh factorisation near equilibrium, try Anderson's iteration with the pressures as unknowns too.

        Descent slows as the Poisson ratio nears a half, and this does not. But it can diverge, so its result is kept
        only if it has less energy, and `settle` has the last word.
        """
        body, loading, moved = self.body, self._loading, self.displacements
        slopes, pressures = body.swelling_slopes(moved), np.zeros(len(body.bulk))
        states, steps = np.empty((LEAP_STEPS, moved.size + len(pressures))), np.empty((LEAP_STEPS, moved.size))
        overlaps = np.empty((LEAP_STEPS, LEAP_STEPS))
        for k in range(LEAP_STEPS):
            self.steps += 1
            forces, called_for = body.under_pressure(moved, pressures)
            forces += body.at_nodes(slopes * (called_for - pressures)) + loading.energy_and_forces(moved, self.scale)[1]
            step = -self._factors.solve(forces)
            swelling = np.einsum("iac,iac->c", slopes, step.T.take(body.lattice.cells.T, axis=1))
            states[k], steps[k] = np.r_[(moved + step).ravel(), called_for + body.bulk * swelling], step.ravel()
            overlaps[k, : k + 1] = overlaps[: k + 1, k] = steps[: k + 1] @ steps[k]
            if not 0 < overlaps[k, k] <= overlaps[0, 0]:
                break
            # The blend of all the states so far whose steps most nearly cancel.
            lengths = np.sqrt(overlaps.diagonal()[: k + 1])
            cosines = overlaps[: k + 1, : k + 1] / np.outer(lengths, lengths) + 1e-9 * np.eye(k + 1)
            blend = np.linalg.solve(cosines, 1 / lengths) / lengths
            state = blend / blend.sum() @ states[: k + 1]
            moved, pressures = state[: moved.size].reshape(-1, 3), state[moved.size :]
            if np.abs(step).max() < tolerance:
                break
        moved[loading.held] = self.displacements[loading.held]
        if self._energy_and_forces(moved, self.scale)[0] < self._energy_and_forces(self.displacements, self.scale)[0]:
            self.displacements = moved

    def settle(self, tolerance: float) -> None:
        """Descend until a full step moves no node further than `tolerance` along any axis."""
        energy, forces = self._energy_and_forces(self.displacements, self.scale)
        while self.steps < MAX_STEPS:
            if self._is_stale(tolerance):
                self._factorise()
            self.steps += 1
            step = self._direction(forces)
            longest = float(np.abs(step).max())
            self._moves.append(longest)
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

    def _is_stale(self, tolerance: float) -> bool:
        """Whether finishing at the present rate would cost more than factorising again."""
        if len(self._moves) < STEPS_PER_FACTORISATION:
            return False
        now = min(self._moves[-3:])
        rate = (now / min(self._moves[-8:-5])) ** (1 / 5)
        return (
            now * min(rate, 1) ** STEPS_PER_FACTORISATION > tolerance or len(self._moves) > 3 * STEPS_PER_FACTORISATION
        )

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
        for step, change, curvature in self._history:
            direction += (shares.pop() - np.vdot(change, direction) / curvature) * step
        return direction

    def _factorise(self) -> None:
        supports = self._loading.stiffness(self.displacements, self.scale)
        # The true stiffness gives the fastest finish, but far from equilibrium it is seldom positive definite.
        exact = [(1.0, 1e-6)] if self._moves and self._moves[-1] < self.body.lattice.spacing / 10 else []
        for prestress, damping in [*exact, (0.0, 1e-6), (0.0, 1e-3)]:
            stiffness = self.body.stiffness(self.displacements, prestress)
            # Damping stands in for any supports that are missing.
            diagonal = damping * np.abs(stiffness.diagonal()).reshape(-1, 3)
            factors = self._dissection.factorise([stiffness, supports], diagonal)
            if factors is not None:
                self._factors: Factors = factors
                self._moves.clear()
                self._history.clear()
                return
        raise SolveError("no convergence", "the stiffness is singular; lighten the loads.")
