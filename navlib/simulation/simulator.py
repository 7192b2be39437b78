"""Random deformations of one organ, of the size that was asked for."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from navlib._runtime.blas import one_blas_thread
from navlib.arrays import Floats
from navlib.errors import NavlibError
from navlib.simulation.anatomy import Anatomy
from navlib.simulation.lattice import Lattice, embed
from navlib.simulation.orientation import FRONT, checked_anatomy
from navlib.simulation.regions import Tissue
from navlib.simulation.sampling import Seed, random_direction, sample_surface, tilted
from navlib.simulation.scenarios import KINDS, SURGICAL, RandomScenarios, Scenario
from navlib.simulation.solid import Solid
from navlib.simulation.solver import Goal, Solver
from navlib.simulation.statics import SolveError
from navlib.simulation.surgery import ANATOMICAL, Liver, Operation

FULL_CELLS = 1500  # the default lattice divides the organ's volume into this many cubes: 10 mm for a typical liver
CELL_LIMITS = (50, 50_000)
LOAD_POINTS = 4000
MAX_ATTEMPTS = 20
TOLERANCE_MM = 0.005


@dataclass(frozen=True)
class Recipe:
    """Which deformations to draw.

    Attributes:
        kinds: The scenarios to mix. "instruments", "packing", "gravity" and "paper" place their loads at random.
            "insufflation", "tilt", "retraction", "mobilisation" and "perihepatic_packing" follow a liver's anatomy,
            and "anatomical" stands for those five.
        size: The least and most mean displacement in mm, after the best rigid fit. None leaves the loads as drawn.
        front: The model's side that faces the surgeon, give or take 30 degrees; None is any. The anatomical kinds take
            it from the anatomy.

    Example:
        >>> recipe = Recipe("anatomical", size=(3, 8))
    """

    kinds: Sequence[str] = SURGICAL
    size: tuple[float, float] | None = (3.0, 8.0)
    front: ArrayLike | None = None

    def __post_init__(self) -> None:
        kinds = (self.kinds,) if isinstance(self.kinds, str) else tuple(self.kinds)
        known = [*KINDS, *ANATOMICAL, "anatomical"]
        if not kinds or not set(kinds) <= set(known):
            raise NavlibError(f"Unknown kinds of scenario {list(kinds)}: choose from {', '.join(known)}.")
        kinds = tuple(each for kind in kinds for each in (ANATOMICAL if kind == "anatomical" else [kind]))
        object.__setattr__(self, "kinds", kinds)
        if self.size is not None and not (np.shape(self.size) == (2,) and 0 < self.size[0] <= self.size[1] < np.inf):
            raise NavlibError(f"The deformation range {self.size} is invalid: give two positive mm, the smaller first.")
        if self.front is not None and not (np.shape(self.front) == (3,) and 0 < np.linalg.norm(self.front) < np.inf):
            raise NavlibError(f"The front {self.front} is no direction: give three numbers, not all zero.")
        for name in ("size", "front"):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, tuple(map(float, getattr(self, name))))

    @property
    def needs_anatomy(self) -> bool:
        """Whether any of its kinds follows the anatomy."""
        return not ANATOMICAL.keys().isdisjoint(self.kinds)


@dataclass(frozen=True, eq=False)
class Deformation:
    """One organ in equilibrium, in the model's frame.

    Attributes:
        lattice: The finite elements.
        displacements: (nodes, 3) in mm.
        size: The tissue's mean displacement in mm, after the best rigid fit.
        rigid: That fit, 4x4.
        kind: The kind of scenario.
        front: The direction towards the surgeon.
        scenario: The body and its loads.
        scale: What those loads were multiplied by.
        failures: Why each earlier draw for this case was rejected.
    """

    lattice: Lattice
    displacements: Floats
    size: float
    rigid: Floats
    kind: str
    front: Floats
    scenario: Scenario
    scale: float
    failures: tuple[str, ...]

    def warp(self, points: Floats) -> Floats:
        """Where points of the model are now."""
        return points + self.lattice.displace(self.displacements, points)


class Simulator:
    """Deforms one solid. It is small enough to send to other processes, and threads may share it.

    Args:
        solid: The organ, such as `organ.solid`.
        spacing: Of the finite element lattice, in mm. By default about 10 for a liver.
        anatomy: The liver's, such as `organ.anatomy`. Only the anatomical kinds of scenario need it.

    Example:
        >>> case = Simulator(organ.solid, anatomy=organ.anatomy).deform(0, Recipe("retraction"))
    """

    def __init__(self, solid: Solid, spacing: float | None = None, anatomy: Anatomy | None = None) -> None:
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
        self._anatomy = anatomy
        self._solver = Solver(self.lattice)
        self._largest = np.ceil(solid.volume ** (1 / 3) / 4)

    @one_blas_thread()
    def deform(self, seed: Seed = None, recipe: Recipe | None = None) -> Deformation:
        """Draw a scenario and solve it. One that fails is noted, and replaced by another of the same kind and size.

        Args:
            seed: A number or a numpy generator.
            recipe: Which deformations to draw.

        Returns:
            The organ in equilibrium.

        Raises:
            SolveError: If twenty scenarios in a row fail.
        """
        rng, recipe = np.random.default_rng(seed), recipe or Recipe()
        if recipe.needs_anatomy:
            checked_anatomy(self._anatomy)
        if recipe.size and recipe.size[1] > self._largest:
            raise NavlibError(
                f"A mean deformation of {recipe.size[1]:g} mm would tear this organ apart."
                f" Ask for at most {self._largest:.0f} mm; an operation gives 3 to 8."
            )
        kind = str(rng.choice(recipe.kinds))
        side = checked_anatomy(self._anatomy).directions @ FRONT if kind in ANATOMICAL else recipe.front
        front = random_direction(rng) if side is None else tilted(rng, np.asarray(side, float), 0, 30)
        window = recipe.size and _window(rng, *recipe.size)
        failures: list[str] = []
        while len(failures) < MAX_ATTEMPTS:
            scenario = self._scenario(kind, front, window[0] if window else 5.0, rng)
            goal = Goal(*window, scenario.max_scale) if window else None
            try:
                statics = self._solver.solve(scenario.body, scenario.loads, TOLERANCE_MM, goal)
            except SolveError as error:
                failures.append(error.reason)
                continue
            moves = statics.displacements
            size, rigid = self._solver.fine.measure(moves)
            return Deformation(self.lattice, moves, size, rigid, kind, front, scenario, statics.scale, tuple(failures))
        reasons = ", ".join(sorted(set(failures)))
        raise SolveError(reasons, f"so did all {MAX_ATTEMPTS} {kind} scenarios tried; ask for smaller deformations.")

    def _scenario(self, kind: str, front: Floats, size: float, rng: np.random.Generator) -> Scenario:
        if kind in KINDS:
            return KINDS[kind](RandomScenarios(self.lattice, *self._surface, front, size, rng))
        operation = Operation(Liver(Tissue.of(self.lattice), *self._surface, checked_anatomy(self._anatomy)), size, rng)
        return Scenario(operation.body(self.lattice), ANATOMICAL[kind](operation))


def _window(rng: np.random.Generator, low: float, high: float) -> tuple[float, float]:
    """The sizes that one case may have: within 5% of a uniform draw, and within the range unless that is a point."""
    margin = max(0.01 * low - (high - low), 0) / 2
    goal = rng.uniform(low, high)
    return max(low - margin, 0.95 * goal), min(high + margin, 1.05 * goal)
