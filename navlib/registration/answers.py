"""From the deformable fit of the capture to the answer that was asked for: with a completion, or by another method."""

from dataclasses import replace
from typing import Protocol, runtime_checkable

from navlib._runtime.blas import one_blas_thread
from navlib.arrays import Floats
from navlib.errors import NavlibError
from navlib.model.expectations import Expectations
from navlib.model.organ import Organ
from navlib.registration import baselines
from navlib.registration.completing import Completion
from navlib.registration.fitting import fit_rigid
from navlib.registration.problem import Problem
from navlib.registration.refitting import refit
from navlib.registration.result import Registration
from navlib.registration.state import State
from navlib.registration.trust import for_gaps
from navlib.transform.warp import Warp

METHODS = ("elastic", "rigid", *baselines.METHODS)


@runtime_checkable
class Completer(Protocol):
    def completion(self, result: Registration, cloud: Floats) -> Completion:
        """Complete a capture, given its elastic fit, trusted or not."""


def expected_by(completer: Completer | None, organ: Organ) -> Expectations | None:
    """What is known before the fit: the organ's expectations, unless the completer has a method that gives others."""
    if completer is None:
        return None
    return completer.expectations(organ) if hasattr(completer, "expectations") else organ.expectations


@one_blas_thread()  # or a completer's last digits would depend on what other threads are doing
def complete(
    problem: Problem, method: str, fitted: Registration, completer: Completer | None, name: str
) -> Registration:
    completion = completer.completion(fitted, problem.capture.points) if completer else None
    return answer(problem, method, fitted, completion, name)


def check_method(method: str) -> None:
    if method not in METHODS:
        raise NavlibError(f"Unknown method {method!r}. Use one of: {', '.join(METHODS)}.")
    baselines.check_available(method)


@one_blas_thread()
def answer(
    problem: Problem, method: str, fitted: Registration, completion: Completion | None, completer: str = "none"
) -> Registration:
    """The fit's covariance grows by its gap to the answer, so no guess or other method makes a result surer."""
    result = fitted
    if method != "elastic":
        stricter = replace(problem, given_settings=for_gaps(problem.given_settings))
        result = fitted.with_transform(_other_method(problem, method, fitted, completion), stricter)
    elif completion is not None:
        if (refitted := refit(problem, fitted, completion)) is None:
            completion, completer = None, f"none: the capture overruled {completer}"
        else:
            result = refitted
    return replace(result, completion=completion, method=method, completer=completer)


def _other_method(problem: Problem, method: str, fitted: Registration, completion: Completion | None) -> Warp:
    organ, capture, fit = problem.organ, problem.capture, fitted.posterior.state
    if method != "rigid":
        return baselines.run(method, organ, capture, fitted.rigid, completion)
    start = State(organ, fit.poses, fit.weights[:, :0], fit.blocks)
    if completion is not None:  # seen from every side, so from no sensor
        whole = replace(
            capture, points=baselines.target_points(capture, completion), sensor=None, cameras=(None,), views=None
        )
        problem, start = replace(problem, capture=whole), replace(start, blocks={})
    return fit_rigid(problem, start, problem.settings.fit_steps).state.transform()
