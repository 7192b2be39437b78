"""Run methods on one case, and compare them with the truth."""

from collections.abc import Callable, Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cache
from time import perf_counter
from typing import NamedTuple, TypeVar

import numpy as np

from navlib import ops
from navlib.arrays import Floats
from navlib.errors import NavlibError
from navlib.evaluation.metrics import target_registration_error
from navlib.evaluation.registration.cases import Trial
from navlib.evaluation.registration.methods import Method, MethodInput, moved_by
from navlib.model.organ import Organ
from navlib.registration.answers import Completer, answer, expected_by
from navlib.registration.capture import Capture
from navlib.registration.completing import Completion
from navlib.registration.method import solve
from navlib.registration.problem import Problem
from navlib.registration.result import Registration

SEEN_MM = 20.0  # a target this close to the captured surface is in the seen region
TRUE_SURFACE_MM = 0.5
CHI2_95_3D = 7.815
OVERRULED = "The completion contradicts the capture."

Value = TypeVar("Value")


@dataclass(frozen=True)
class Score:
    """Of one method and completer on one case. A region without targets has no error."""

    error_mm: float  # the mean over the targets
    worst_mm: float
    seen_mm: float | None
    hidden_mm: float | None
    trusted: bool | None  # a user's method gives no verdict, and no covariance
    coverage: float | None
    seconds: float  # of a whole call to `navlib.register`, and moving the targets
    method_seconds: float  # the part after navlib's own fit and the completion
    estimated_visible: float
    estimated_noise: float
    refusal: str = ""  # why the completer gave nothing, so that the method ran without
    fre_mm: float | None = None  # the mean over the landmarks


@dataclass(frozen=True, eq=False)
class TrueSurface:
    """The ceiling: a completer that knows the surface, but not which point of the model lies where."""

    points: Floats

    def completion(self, result: Registration, cloud: Floats) -> Completion:
        return Completion(self.points, np.full(len(self.points), TRUE_SURFACE_MM))


class Example(NamedTuple):
    """One case, in the patient's frame."""

    caption: str
    capture: Floats
    fitted: Floats  # the surface where the fit without completion put it
    truth: Floats | None  # the true surface
    completions: dict[str, Completion]


def score(
    organ: Organ, trial: Trial, jobs: Mapping[str, tuple[Completer | None, Mapping[str, Method]]]
) -> Iterator[tuple[str, str, Score]]:
    """The steps of `navlib.register` for each completer and its methods. Shared steps run once, and count for all."""
    capture = trial.capture  # the fit takes a copy without what it has cached, which would not be timed
    fit = cache(lambda expectations: _timed(solve, Problem(organ, replace(capture), expectations=expectations)))
    seen = ops.knn(trial.truth, capture.keypoints, 1)[0][:, 0] < SEEN_MM
    for name, (completer, methods) in jobs.items():
        problem = Problem(organ, capture, expectations=expected_by(completer, organ))
        fitted, fit_seconds = fit(problem.expectations)
        (completion, refusal), seconds = _timed(_complete, completer, fitted, capture.points)
        if refusal:
            problem, (fitted, fit_seconds) = replace(problem, expectations=None), fit(None)
        for label, method in methods.items():
            if isinstance(method, str):
                result, own_seconds = _timed(answer, problem, method, fitted, completion)
                warp = result.warp
            else:
                result, (warp, own_seconds) = None, _timed(method, _method_input(fitted, capture, completion))
            moved, warp_seconds = _timed(moved_by, label, warp, trial.targets)
            errors = np.linalg.norm(moved - trial.truth, axis=1)
            model, patient = capture.landmarks.swapaxes(0, 1)
            figures = Score(
                error_mm=float(errors.mean()),
                worst_mm=float(errors.max()),
                seen_mm=float(errors[seen].mean()) if seen.any() else None,
                hidden_mm=None if seen.all() else float(errors[~seen].mean()),
                trusted=result.trusted if result is not None else None,
                coverage=coverage(result, trial.targets, trial.truth) if result is not None else None,
                seconds=fit_seconds + seconds + own_seconds + warp_seconds,
                method_seconds=own_seconds + warp_seconds,
                estimated_visible=fitted.diagnostics.seen,
                estimated_noise=fitted.diagnostics.noise,
                refusal=OVERRULED if completion and result is not None and not result.completion else refusal,
                fre_mm=target_registration_error(moved_by(label, warp, model), patient) if len(model) else None,
            )
            yield name, label, figures


def _method_input(fitted: Registration, capture: Capture, completion: Completion | None) -> MethodInput:
    """Copies, so that a method which works in place cannot change what the next one gets."""
    start = fitted.rigid if capture.initial is None else capture.initial
    parts = capture.points, capture.landmarks, capture.initial, capture.sensor, start, completion
    return MethodInput(fitted.organ, *deepcopy(parts))


def example(organ: Organ, trial: Trial, completers: Mapping[str, Completer | None], caption: str) -> Example:
    """A case with the completions that it was scored with."""
    fit = cache(lambda expectations: solve(Problem(organ, trial.capture, expectations=expectations)))
    fitted, points = fit(None), trial.capture.points
    made = {name: _complete(each, fit(expected_by(each, organ)), points)[0] for name, each in completers.items()}
    completions = {name: completion for name, completion in made.items() if completion}
    return Example(caption, points, fitted.warp(organ.samples.points), trial.surface, completions)


def coverage(result: Registration, targets: Floats, truth: Floats) -> float:
    """The share of targets inside their 95% ellipsoids."""
    errors = result.warp(targets) - truth
    squares = np.vecdot(errors, np.linalg.solve(result.covariance(targets), errors[..., None])[..., 0])
    return float(np.mean(squares < CHI2_95_3D))


def _complete(completer: Completer | None, fitted: Registration, cloud: Floats) -> tuple[Completion | None, str]:
    """A network refuses a capture unlike those it knows. That is a finding, and no reason to end the study."""
    try:
        return completer.completion(fitted, cloud) if completer else None, ""
    except NavlibError as error:
        return None, str(error)


def _timed(call: Callable[..., Value], *arguments: object) -> tuple[Value, float]:
    start = perf_counter()
    return call(*arguments), perf_counter() - start
