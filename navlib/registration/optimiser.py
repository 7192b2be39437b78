"""Gauss-Newton on a sum of terms: the one optimiser of the ranking, the fit, completion and tracking."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from navlib._runtime.threads import thread_map
from navlib.arrays import Floats
from navlib.errors import NavlibError
from navlib.registration.settings import Level
from navlib.registration.state import TWIST, State
from navlib.registration.term import Linearisation, NormalEquations, Term

# A prior of 0.3 radians and 20 mm on each step's twist. It bounds a step along a surface that can slide.
TWIST_PRECISION = np.repeat([0.3, 20.0], 3) ** -2.0


@dataclass(frozen=True, eq=False)
class Solution:
    """The state after the last step, and what that step was made from. Terms and linearisations go by name."""

    state: State
    equations: NormalEquations
    terms: Mapping[str, Term]
    linearisations: Mapping[str, Linearisation]


def optimise(
    terms: Sequence[Term], state: State, levels: Sequence[Level], known: Mapping[str, Linearisation] | None = None
) -> Solution:
    """Take one step at each level. `known` holds terms that the caller has linearised for the first step already."""
    equations = None
    for level in levels:
        state = state.freed(level.modes)
        if level.learn and equations:  # one core matches points while the other updates the prior, which comes last
            halves = thread_map(partial(_relinearise, equations, state, level), [terms[:-1], terms[-1:]])
            terms, parts = zip(*halves[0], *halves[1], strict=True)
        else:
            parts = tuple((known or {}).get(term.name) or term.linearise(state, level) for term in terms)
        equations, known = assemble(terms, parts, state, level), None
        state = state.stepped(equations.step, equations.columns)
        state = replace(state, blocks={**state.blocks, **{k: v for part in parts for k, v in part.estimates.items()}})
    assert equations
    names = [term.name for term in terms]
    return Solution(state, equations, dict(zip(names, terms, strict=True)), dict(zip(names, parts, strict=True)))


def _relinearise(
    equations: NormalEquations, state: State, level: Level, terms: Sequence[Term]
) -> list[tuple[Term, Linearisation]]:
    return [(updated := term.updated(equations), updated.linearise(state, level)) for term in terms]


def assemble(terms: Sequence[Term], parts: Sequence[Linearisation], state: State, level: Level) -> NormalEquations:
    """Sum the terms' equations, and add a zero-mean Gaussian prior for each block that a term brings."""
    shared, unit = TWIST + state.free_modes, parts[0].overstatement or 1.0
    blocks = [term.unknowns(level) for term in terms]
    priors, columns, size = [item for own in blocks for item in own.items()], {}, shared
    for name, deviations in priors:
        if name in columns or any(name in part.estimates for part in parts):
            raise NavlibError(f"Two terms have a block named {name!r}. Give yours another name.")
        columns[name] = slice(size, size := size + np.size(deviations))
    information, gradient, cost = np.zeros((len(state), size, size)), np.zeros((len(state), size)), np.zeros(len(state))
    damping: Floats | None = None

    for term, part, own in zip(terms, parts, blocks, strict=True):
        weight = unit / (part.overstatement or unit)
        rows = np.r_[(slice(shared), *(columns[name] for name in own))] if own else np.arange(shared)
        _check(term, part, own, len(state), len(rows))
        # Slices are many times quicker than an index, and serve unless another term's block lies between.
        row, square = (slice(len(rows)),) * 2 if rows[-1] < len(rows) else (rows, rows[:, None])
        information[:, square, row] += weight * part.information
        gradient[:, row] += weight * part.gradient
        cost += part.cost
        if part.damping is not None:
            damping = np.zeros_like(information) if damping is None else damping
            damping[:, square, row] += weight * part.damping

    diagonal = np.einsum("nii->ni", information)
    diagonal[:, :TWIST] += TWIST_PRECISION / np.repeat([1, state.organ.scale**2], 3)
    for name, deviations in priors:
        values, precisions = state.block(name, len(deviations)), np.asarray(deviations, float) ** -2
        diagonal[:, columns[name]] += unit * precisions
        gradient[:, columns[name]] -= unit * precisions * values
        cost += values**2 @ precisions / 2
    return NormalEquations(state, information, gradient, damping, cost, unit, columns)


def checked_values(term: Term, name: str, values: Floats | float, shape: tuple[int, ...]) -> Floats | float:
    """A user's term may get its shapes wrong, and numpy would broadcast some such slips without a word."""
    if (actual := np.shape(values)) != shape and (actual or (values and len(shape) > 1)):
        raise NavlibError(f"The term {term.name!r} gave its {name} the shape {actual}. Give {shape}, or 0.")
    if not np.isfinite(np.add.reduce(values, None) if actual else values):
        raise NavlibError(f"The term {term.name!r} gave NaN or infinity in its {name}.")
    return values


def _check(term: Term, part: Linearisation, own: Mapping[str, Floats], count: int, size: int) -> None:
    square = count, size, size
    for name, shape in (("information", square), ("gradient", square[:2]), ("cost", square[:1]), ("damping", square)):
        if (values := getattr(part, name)) is not None:
            checked_values(term, name, values, shape)
    if part.report and not np.shape(part.report.residuals)[:-1] == np.shape(part.report.inliers)[:-1] == (count,):
        raise NavlibError(f"The term {term.name!r} gave a report without a row for each hypothesis. Give ({count}, k).")
    if part.overstatement is not None and not part.overstatement > 0:
        raise NavlibError(f"The term {term.name!r} gave an overstatement of {part.overstatement}. Give 1 or more.")
    for name, deviations in own.items():
        if np.ndim(deviations) != 1 or not np.min(deviations) > 0:
            raise NavlibError(f"The term {term.name!r} gave {name!r} no row of positive standard deviations.")
