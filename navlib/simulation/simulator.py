"""Random deformations of one organ, of the size that was asked for."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import cKDTree

from navlib.arrays import Floats
from navlib.errors import NavlibError
from navlib.simulation.blas import one_blas_thread
from navlib.simulation.cholesky import Dissection
from navlib.simulation.elasticity import KILOPASCAL, Body
from navlib.simulation.lattice import Lattice, embed
from navlib.simulation.loads import Fixed, Springs, tissue_at_nodes
from navlib.simulation.sampling import Seed, random_direction, sample_surface, tilted
from navlib.simulation.scenarios import KINDS, SURGICAL, Scenario, Theatre
from navlib.simulation.solid import Solid
from navlib.simulation.statics import SolveError, Statics

FULL_CELLS = 1500  # the default lattice divides the organ's volume into this many cubes: 10 mm for a typical liver
CELL_LIMITS = (50, 50_000)
LOAD_POINTS = 4000
MAX_ATTEMPTS = 20
TOLERANCE_MM = 0.005
COARSE_SHARE = 0.92  # of a deformation that the stiffer, coarse lattice shows under the same loads


@dataclass(frozen=True)
class Recipe:
    """Which deformations to draw."""

    kinds: Sequence[str] = SURGICAL
    size: tuple[float, float] | None = (3.0, 8.0)  # mean mm after the best rigid fit; None leaves the loads as drawn
    front: ArrayLike | None = None  # the model's side that faces the surgeon, give or take 30 degrees; None is any

    def __post_init__(self) -> None:
        kinds = (self.kinds,) if isinstance(self.kinds, str) else tuple(self.kinds)
        object.__setattr__(self, "kinds", kinds)
        if not kinds or not set(kinds) <= set(KINDS):
            raise NavlibError(f"Unknown kinds of scenario {list(kinds)}: choose from {', '.join(KINDS)}.")
        if self.size is not None and not (np.shape(self.size) == (2,) and 0 < self.size[0] <= self.size[1] < np.inf):
            raise NavlibError(f"The deformation range {self.size} is invalid: give two positive mm, the smaller first.")
        if self.front is not None and not (np.shape(self.front) == (3,) and 0 < np.linalg.norm(self.front) < np.inf):
            raise NavlibError(f"The front {self.front} is no direction: give three numbers, not all zero.")


@dataclass(frozen=True, eq=False)
class Deformation:
    """One organ in equilibrium, in the model's frame."""

    lattice: Lattice
    displacements: Floats  # of the lattice's nodes
    size: float  # mean displacement of the tissue in mm, after the best rigid fit
    rigid: Floats  # that fit, 4x4
    kind: str
    front: Floats  # the direction towards the surgeon
    scenario: Scenario
    scale: float  # what the scenario's loads were multiplied by
    failures: tuple[str, ...]  # why each earlier draw for this case was rejected

    def warp(self, points: Floats) -> Floats:
        """Where points of the model are now."""
        return points + self.lattice.displace(self.displacements, points)


class Simulator:
    """Deforms one solid. It is small enough to send to other processes, and threads may share it."""

    def __init__(self, solid: Solid, spacing: float | None = None) -> None:
        if spacing is None:
            spacing = float(f"{(solid.volume / FULL_CELLS) ** (1 / 3):.3g}")
        coarsest, finest = (solid.volume / np.array(CELL_LIMITS)) ** (1 / 3)
        if not finest <= spacing <= coarsest:
            raise NavlibError(
                f"A lattice spacing of {spacing:g} mm does not suit this organ: give {finest:.2g} to {coarsest:.2g} mm."
            )
        self.lattice = embed(solid, spacing)
        points, normals = sample_surface(solid.vertices, solid.faces, LOAD_POINTS, seed=0)
        # Just under the skin, loads pull on tissue and not on the nearly empty cells that the surface grazes.
        self._surface = points - spacing / 5 * normals, normals
        # Most of the way to a large deformation is travelled on a lattice with an eighth of the cells.
        self._fine, self._coarse = _Level(self.lattice), _Level(embed(solid, 2 * spacing))
        self._refine = self._coarse.lattice.interpolation(self.lattice.nodes)
        self._cells_in_coarse = cKDTree(self._fine.centroids).query(self._coarse.centroids, 6)[1]

    def deform(self, seed: Seed = None, recipe: Recipe | None = None) -> Deformation:
        """Draw a scenario and solve it. One that fails is noted, and replaced by another of the same kind and size."""
        rng, recipe = np.random.default_rng(seed), recipe or Recipe()
        kind = str(rng.choice(recipe.kinds))
        front = random_direction(rng) if recipe.front is None else tilted(rng, np.asarray(recipe.front, float), 0, 30)
        window = recipe.size and _window(rng, *recipe.size)
        failures: list[str] = []
        with one_blas_thread():
            while len(failures) < MAX_ATTEMPTS:
                scenario = KINDS[kind](Theatre(self.lattice, *self._surface, front, window[0] if window else 5.0, rng))
                try:
                    statics = self._solve(scenario, window)
                except SolveError as error:
                    failures.append(error.reason)
                    continue
                moves = statics.displacements
                size, rigid = self._fine.measure(moves)
                return Deformation(
                    self.lattice, moves, size, rigid, kind, front, scenario, statics.scale, tuple(failures)
                )
        reasons = ", ".join(sorted(set(failures)))
        raise SolveError(reasons, f"so did all {MAX_ATTEMPTS} {kind} scenarios tried; ask for smaller deformations.")

    def _solve(self, scenario: Scenario, window: tuple[float, float] | None) -> Statics:
        body, coarse, fine = scenario.body, self._coarse, self._fine
        sketch = Body(coarse.lattice, body.young[self._cells_in_coarse].mean(axis=1), body.poisson)
        # Fixing whole coarse cells would hold far too much of the organ.
        grip = 200 * KILOPASCAL * body.young.mean() * self.lattice.spacing
        loads = [Springs(load.points, grip) if isinstance(load, Fixed) else load for load in scenario.loads]
        rough = Statics(sketch, loads, coarse.dissection)
        if window is None:
            rough.rescale(1.0)
            rough.settle(self.lattice.spacing / 20)
            scale = 1.0
        else:
            goal = COARSE_SHARE * float(np.mean(window))
            linear = coarse.measure(1e-3 * rough.response(1.0))[0] / 1e-3
            rough.rescale(min(goal / max(linear, 1e-9), scenario.max_scale))
            size = coarse.reach(rough, 0.85 * goal, 1.15 * goal, scenario.max_scale, goal / 10)
            scale = min(rough.scale * goal / size, scenario.max_scale)
        statics = Statics(body, scenario.loads, fine.dissection, scale, self._refine @ rough.displacements)
        if window is None:
            statics.settle(TOLERANCE_MM)
        elif not window[0] <= fine.reach(statics, *window, scenario.max_scale, TOLERANCE_MM) <= window[1]:
            raise SolveError("size not reached", "ask for smaller deformations.")
        statics.check()
        return statics


class _Level:
    """One lattice, with what every solve on it needs."""

    def __init__(self, lattice: Lattice) -> None:
        self.lattice = lattice
        self.dissection = Dissection(lattice)
        tissue = tissue_at_nodes(lattice) + 1e-12
        self._corner_shares = tissue / tissue.sum(axis=1, keepdims=True)
        self._cell_shares = tissue.sum(axis=1) / tissue.sum()
        self.centroids = self._at_centroids(lattice.nodes)

    def reach(self, statics: Statics, low: float, high: float, max_scale: float, tolerance: float) -> float:
        """Scale the loads, by secants on rough solves, to bring the size between low and high. Return the last size."""
        goal, known = (low + high) / 2, (0.0, 0.0)
        for _ in range(12):
            for step in (max(goal / 20, tolerance), tolerance):
                statics.settle(step)
                size = self.measure(statics.displacements)[0]
                if not low <= size <= high:
                    break
            if low <= size <= high or (size < low and statics.scale == max_scale):
                break
            scale = statics.scale
            slope = np.clip((size - known[1]) / (scale - known[0]), 0.3 * size / scale, 3 * size / scale)
            known = scale, size
            statics.rescale(float(np.clip(scale + (goal - size) / slope, scale / 3, min(2 * scale, max_scale))))
        return size

    def measure(self, displacements: Floats) -> tuple[float, Floats]:
        """The tissue's mean displacement after the least-squares rigid fit, and that fit as a 4x4."""
        before, after = self.centroids, self.centroids + self._at_centroids(displacements)
        start, end = self._cell_shares @ before, self._cell_shares @ after
        left, _, right = np.linalg.svd((after - end).T * self._cell_shares @ (before - start))
        rigid = np.eye(4)
        rigid[:3, :3] = left * [1, 1, np.sign(np.linalg.det(left @ right))] @ right
        rigid[:3, 3] = end - rigid[:3, :3] @ start
        return float(self._cell_shares @ np.linalg.norm(before @ rigid[:3, :3].T + rigid[:3, 3] - after, axis=1)), rigid

    def _at_centroids(self, node_values: Floats) -> Floats:
        return (self._corner_shares[:, None] @ node_values.take(self.lattice.cells, axis=0))[:, 0]


def _window(rng: np.random.Generator, low: float, high: float) -> tuple[float, float]:
    """The sizes that one case may have: within 5% of a uniform draw, and within the range unless that is a point."""
    margin = max(0.01 * low - (high - low), 0) / 2
    goal = rng.uniform(low, high)
    return max(low - margin, 0.95 * goal), min(high + margin, 1.05 * goal)
