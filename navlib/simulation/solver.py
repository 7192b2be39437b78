"""Static equilibrium under given loads, or under loads scaled to give a size of deformation."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from navlib._runtime.blas import one_blas_thread
from navlib.arrays import Floats
from navlib.errors import NavlibError
from navlib.simulation.elasticity import KILOPASCAL, Body
from navlib.simulation.lattice import Lattice
from navlib.simulation.levels import CoarseLevel, Level
from navlib.simulation.loads import Displaced, Fixed, Load, Loading, Springs
from navlib.simulation.statics import SolveError, Statics

TOLERANCE_MM = 0.002
COARSE_SHARE = 0.92  # of a deformation that the stiffer, coarse lattice shows under the same loads


def solve(body: Body, loads: Sequence[Load], tolerance: float = TOLERANCE_MM) -> Floats:
    """Find the static equilibrium of a body by the finite element method.

    The displacements u minimise W(u) + V(u): the tissue's strain energy and the loads' potential.

    Args:
        body: The lattice and its material.
        loads: What holds and pushes it.
        tolerance: The last correction moves no node by so many mm.

    Returns:
        (nodes, 3) displacements in mm.

    Raises:
        SolveError: If the solve does not converge, or turns a cell inside out.

    Example:
        >>> back = organ.solid.vertices[organ.solid.normals[:, 1] > 0.5]
        >>> displacements = solve(Body(embed(organ.solid, 15)), [Fixed(back), Gravity((0, 0, -0.2))])
    """
    if not tolerance > 0:
        raise NavlibError(f"A tolerance of {tolerance} cannot be met: give a positive number of mm.")
    return Solver(body.lattice).solve(body, loads, tolerance).displacements


@dataclass(frozen=True)
class Goal:
    """A mean deformation after the best rigid fit, to be reached by scaling the loads."""

    low: float
    high: float
    max_scale: float = np.inf


class Solver:
    """Solves any number of problems on one lattice. Threads may share it."""

    def __init__(self, lattice: Lattice) -> None:
        self.fine, self._coarse = Level(lattice), CoarseLevel(lattice)

    @one_blas_thread()
    def solve(self, body: Body, loads: Sequence[Load], tolerance: float, goal: Goal | None = None) -> Statics:
        loading = Loading(body.lattice, loads)
        scale, start = self._rough(body, loads, loading, goal)
        statics = Statics(body, loading, scale, start)
        statics.leap(tolerance)
        if goal is None:
            statics.settle(tolerance)
        elif not goal.low <= _reach(statics, self.fine, goal, tolerance) <= goal.high:
            raise SolveError("size not reached", "ask for smaller deformations.")
        statics.check()
        return statics

    def _rough(self, body: Body, loads: Sequence[Load], loading: Loading, goal: Goal | None) -> tuple[float, Floats]:
        """The loads' scale and the fine nodes' displacements, as the coarse lattice finds them."""
        coarse = self._coarse
        loads = [load for load in loads if not isinstance(load, Fixed | Displaced)]
        if len(loading.held):
            # Springs stand in for these, since whole coarse cells would hold far too much of the organ.
            grip = KILOPASCAL * float(body.young.mean()) * body.lattice.spacing * len(loading.held)
            loads.append(Springs(body.lattice.nodes[loading.held], grip, loading.held_at))
        statics = Statics(coarse.sketch(body), Loading(coarse.lattice, loads))
        if goal is None:
            statics.rescale(1.0)
            statics.settle(body.lattice.spacing / 20)
            return 1.0, coarse.refine(statics.displacements)
        aim = COARSE_SHARE * (goal.low + goal.high) / 2
        linear = coarse.measure(1e-3 * statics.response(1.0))[0] / 1e-3
        statics.rescale(min(aim / max(linear, 1e-9), goal.max_scale))
        size = _reach(statics, coarse, Goal(0.85 * aim, 1.15 * aim, goal.max_scale), aim / 10)
        return min(statics.scale * aim / size, goal.max_scale), coarse.refine(statics.displacements)


def _reach(statics: Statics, level: Level, goal: Goal, tolerance: float) -> float:
    """Scale the loads towards a goal, by secants on rough solves, and return the last size."""
    aim, known = (goal.low + goal.high) / 2, (0.0, 0.0)
    for _ in range(12):
        for step in (max(aim / 20, tolerance), tolerance):
            statics.settle(step)
            size = max(level.measure(statics.displacements)[0], 1e-9)
            if not goal.low <= size <= goal.high:
                break
        scale = statics.scale
        if goal.low <= size <= goal.high or (size < goal.low and scale == goal.max_scale):
            break
        slope = np.clip((size - known[1]) / (scale - known[0]), 0.3 * size / scale, 3 * size / scale)
        known = scale, size
        statics.rescale(float(np.clip(scale + (aim - size) / slope, scale / 3, min(2 * scale, goal.max_scale))))
    return size
