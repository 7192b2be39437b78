"""Simulate a patient's organ, rehearse its registration, train the anchored completer, and validate it."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from navlib import poses
from navlib._runtime.blas import one_blas_thread
from navlib.arrays import Floats
from navlib.completion.anatomical.completer import expectations_of
from navlib.completion.anatomical.responses import KINDS, simulate_responses
from navlib.completion.anchored.completer import FORMAT, AnchoredCompleter, Validation, to_arrays
from navlib.completion.anchored.moments import Moments
from navlib.completion.anchored.network import Body
from navlib.completion.anchored.reading import Reading, read_fit
from navlib.completion.anchored.rehearsal import Rehearsals
from navlib.completion.data.shapes import fingerprint
from navlib.completion.extra import require_extra
from navlib.errors import NavlibError
from navlib.io.files import FilePath
from navlib.io.resuming import cached_map
from navlib.model.modes import PATCH_COUNT
from navlib.model.organ import Organ, checked_organ
from navlib.registration.answers import answer
from navlib.simulation.dataset import CASES, HEADER
from navlib.simulation.generation import simulate
from navlib.simulation.scenarios import SURGICAL
from navlib.simulation.simulator import Recipe

SEED = 7001
CELLS = 600  # a quarter of the default's time, and what is learned does not need the detail
SIZES_MM = (2.0, 9.0)
CHUNK = 50  # rehearsals in each file, and the most that a kill loses
LIVER_KINDS = (*3 * ["anatomical"], *SURGICAL)  # one load in six is at random, so that the unforeseen stays possible
LINEAR_SOLVES = 2  # for each finite element simulation
MINUTES = 5.0
MINUTE_LIMITS = (0.1, 100.0)
PER_MINUTE = (240, 340, 200)  # simulations, rehearsals and steps that two cores do, together with the validation


@dataclass(frozen=True)
class Effort:
    """How much `learn` learns from.

    Args:
        simulations: Finite element deformations of the organ, 20 to 100,000. A fifth is held out for validation.
        rehearsals: Captures of those that are fitted and learned from, up to 50,000.
        steps: Of training.

    Example:
        >>> organ = learn(organ, "work", Effort(simulations=4000))
    """

    simulations: int = 2000
    rehearsals: int = 4000
    steps: int = 1200

    def __post_init__(self) -> None:
        if not (20 <= self.simulations <= 100_000 and 1 <= self.rehearsals <= 50_000 and self.steps >= 1):
            raise NavlibError("Give 20 to 100,000 simulations, 1 to 50,000 rehearsals, and 1 or more steps.")

    @classmethod
    def for_minutes(cls, minutes: float) -> "Effort":
        """The counts that take two cores about this long. They are the same on every machine, and so is the result.

        Args:
            minutes: The budget, from 0.1 to 100.

        Example:
            >>> organ = learn(organ, "work", Effort.for_minutes(15))
        """
        least, most = MINUTE_LIMITS
        if not least <= minutes <= most:
            raise NavlibError(f"A budget of {minutes} minutes is out of range. Give {least:g} to {most:g}.")
        return cls(*(round(minutes * rate) for rate in PER_MINUTE))


USUAL = Effort.for_minutes(MINUTES)


def learn(organ: Organ, folder: FilePath, effort: Effort = USUAL) -> Organ:
    """Train an anchored completer on simulations of one patient's organ, and validate it.

    A liver's refines its anatomical completer, and is validated against that.

    Args:
        organ: The prepared pre-operative model.
        folder: Where the work is kept, so that the same call goes on after a stop.
        effort: How much to learn from. By default what two cores do in 5 minutes.

    Returns:
        The organ with its completer, which `register` uses if the validation showed a gain.

    Example:
        >>> learn(navlib.prepare("liver.stl"), "work").save("patient.organ")
    """
    require_extra()
    from navlib.completion.anchored.training import train

    solid, folder = checked_organ(organ).solid, Path(folder).expanduser()
    largest = min(SIZES_MM[1], solid.volume ** (1 / 3) / 10)
    liver, spacing = expectations_of(organ) is not None, (solid.volume / CELLS) ** (1 / 3)
    recipe = Recipe(LIVER_KINDS if liver else SURGICAL, (largest * SIZES_MM[0] / SIZES_MM[1], largest))
    dataset = simulate(
        solid,
        folder / "simulations",
        effort.simulations,
        seed=SEED,
        recipe=recipe,
        spacing=spacing,
        anatomy=organ.anatomy,
    )
    folder /= f"{_basis_mark(organ)}-{len(dataset)}-{effort.rehearsals}"
    held_out = np.concatenate([dataset.split("validation"), dataset.split("test")])
    taught = Rehearsals(organ, dataset, dataset.split("train"), (SEED, 0))

    moments = Moments.without_kinds(taught.spread())
    if liver:
        # Solves of their own: a kind's covariance would fit the few simulations that it came from too well.
        responses = simulate_responses(organ, LINEAR_SOLVES * len(dataset), SEED)
        moments = Moments(moments.spread, *map(np.array, zip(*map(responses.moments, KINDS), strict=True)))
    example = partial(_example, taught, moments)
    *parts, misses = _collect("Rehearsing", example, effort.rehearsals, folder)
    jacobians = np.concatenate([poses.twist_jacobians(taught.marks - organ.centre), taught.modes], axis=2)
    folder /= f"{effort.steps}-steps"
    weights = train(Body.of(organ, moments), Reading(*parts), misses, jacobians, effort.steps, folder / "training.npz")

    untested = replace(organ, learned=to_arrays(organ, moments, weights, Validation(0, 0.0, 0.0, 0.0)))
    trial = partial(_trial, Rehearsals(organ, dataset, held_out, (SEED, 1)), AnchoredCompleter(untested))
    without, with_completer = _collect("Validating", trial, len(held_out), folder)
    gains = without - with_completer
    least_gain = gains.mean() - 2 * gains.std(ddof=1) / np.sqrt(len(gains))
    validation = Validation(len(gains), without.mean(), with_completer.mean(), least_gain)
    return replace(organ, learned=to_arrays(organ, moments, weights, validation))


def discard_work(folder: Path) -> None:
    """Remove what `learn` wrote, and nothing that the user keeps beside it."""
    steps = [f"[0-9]*-*-*/**/{name}.npz" for name in ("rehearsing-*", "training", "validating-*")]
    # The header goes after its cases, which without it would be taken for somebody else's.
    for pattern in (*steps, f"simulations/{CASES}/[0-9]*.npz", f"simulations/{HEADER}", "**/.navlib-*/*.npz"):
        for path in list(folder.glob(pattern)):
            path.unlink()
    for inner in sorted(folder.glob("**/"), reverse=True):
        with suppress(OSError):
            inner.rmdir()


def _basis_mark(organ: Organ) -> int:
    """Rehearsals are in terms of the modes, which another machine may order or sign otherwise."""
    return fingerprint(organ.modes.responses, str(FORMAT.version))


def _example(rehearsals: Rehearsals, moments: Moments, number: int) -> tuple[Floats, ...]:
    """A reading, and how far each mark is from where the fit put it, in the model's frame."""
    rehearsal = rehearsals[number]
    problem, fitted = rehearsal.fit(expectations_of(rehearsals.organ))
    misses = ((rehearsal.truth - fitted.warp(rehearsals.marks)) @ fitted.rigid[:3, :3]).astype(np.float32)
    return *read_fit(fitted.posterior, problem.capture, moments), misses


def _trial(rehearsals: Rehearsals, completer: AnchoredCompleter, number: int) -> tuple[Floats, ...]:
    """The error without and with the completer, by the very calls that `register` makes."""
    rehearsal = rehearsals[number]
    problem, fitted = rehearsal.fit(expectations_of(rehearsals.organ))
    completion = completer.completion(fitted, problem.capture.points)
    completed = answer(problem, "elastic", fitted, completion)
    misses = (result.warp(rehearsals.marks) - rehearsal.truth for result in (fitted, completed))
    return tuple(np.linalg.norm(miss[PATCH_COUNT:], axis=1).mean() for miss in misses)


@one_blas_thread()
def _collect(task: str, work: Callable[[int], tuple[Floats, ...]], count: int, folder: Path) -> list[Floats]:
    return cached_map(task, work, count, CHUNK, lambda numbers: folder / f"{task.lower()}-{numbers.start}.npz")
