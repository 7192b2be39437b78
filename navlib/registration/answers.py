"""From the deformable fit of the capture to the answer that was asked for: with a completion, or by another method."""

from dataclasses import replace
from typing import Protocol, runtime_checkable

import numpy as np

from navlib import ops
from navlib._runtime.blas import one_blas_thread
from navlib.arrays import Floats
from navlib.errors import NavlibError
from navlib.model.expectations import Expectations
from navlib.model.organ import Organ
from navlib.registration import baselines
from navlib.registration.completing import Completion
from navlib.registration.fitting import fit_deformable, fit_rigid
from navlib.registration.optimiser import optimise
from navlib.registration.problem import Problem
from navlib.registration.result import Registration
from navlib.registration.settings import Level
from navlib.registration.state import TWIST, State
from navlib.registration.terms.completion import CompletedPairsTerm, CompletedSurfaceTerm
from navlib.registration.terms.surface import FACING, LEAST_MISFIT_MM, surface_report
from navlib.transform.warp import Warp

METHODS = ("elastic", "rigid", *baselines.METHODS)
PAIRS = 400
COMPLETED_POINTS = 3_000
AS_SURE = 1.5  # two estimates of an error that differ by less than this factor do not rank them
TOLERATED_MISFIT_MM = 0.3
LONGEST_MOVE = 2.0  # in expected errors of the fit


@runtime_checkable
class Completer(Protocol):
    def completion(self, result: Registration, cloud: Floats) -> Completion:
        """Complete a capture, given the elastic fit of that capture alone, trusted or not."""


def expected_by(completer: Completer | None, organ: Organ) -> Expectations | None:
    """What a completer knows before the fit, if it has the method `expectations(organ)`."""
    return completer.expectations(organ) if completer and hasattr(completer, "expectations") else None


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
        result = fitted.with_transform(_other_method(problem, method, fitted, completion), problem.settings)
    elif completion is not None and not _is_the_fit(fitted, completion):
        refit = _fit_surface if completion.origins is None else _follow_pairs
        if _contradicts_capture(problem, fitted, completed := refit(problem, fitted, completion)):
            completion, completer = None, f"none: the capture overruled {completer}"
        else:
            result = fitted.with_transform(completed.transform(), problem.settings)
    return replace(result, completion=completion, method=method, completer=completer)


def _is_the_fit(fitted: Registration, completion: Completion) -> bool:
    sample = slice(None, None, len(completion.points) // PAIRS + 1)
    return completion.origins is not None and np.allclose(
        fitted.warp(completion.origins[sample]), completion.points[sample], 0, 1e-6
    )


def _other_method(problem: Problem, method: str, fitted: Registration, completion: Completion | None) -> Warp:
    organ, capture, fit = problem.organ, problem.capture, fitted.posterior.state
    if method != "rigid":
        return baselines.run(method, organ, capture, fitted.rigid, completion)
    start = State(organ, fit.poses, fit.weights[:, :0], {FACING: fit.block(FACING, 3)})
    if completion is not None:  # seen from every side, so from no sensor
        whole = replace(
            capture, points=baselines.target_points(capture, completion), sensor=None, cameras=(None,), views=None
        )
        problem, start = replace(problem, capture=whole), replace(start, blocks={})
    return fit_rigid(problem, start, problem.settings.fit_steps).state.transform()


def _fit_surface(problem: Problem, fitted: Registration, completion: Completion) -> State:
    """Where the completion misses the capture by more than noise and spacing, it is no better on the hidden side."""
    posterior, stride = fitted.posterior, len(completion.points) // COMPLETED_POINTS + 1
    gaps = ops.knn(problem.capture.keypoints, completion.points, 1)[0]
    spacing = np.sqrt(problem.organ.solid.area / len(completion.points))
    errors = np.hypot(completion.errors, max(np.median(gaps) - spacing / 2 - posterior.spread, 0)).clip(LEAST_MISFIT_MM)
    term = CompletedSurfaceTerm(completion.points[::stride], errors[::stride], posterior.seen)
    return fit_deformable(problem, posterior.state, term).state


def _follow_pairs(problem: Problem, fitted: Registration, completion: Completion) -> State:
    """Such a completion builds on the fit, so it is no second opinion: it replaces the fit unless it is less sure."""
    assert completion.origins is not None
    fit, root, level = fitted.posterior.state.freed(None), fitted.posterior.root, Level(problem.settings.kernel_scale)
    chosen = ops.farthest_points(completion.origins, min(PAIRS, len(completion.origins)))
    origins = completion.origins[chosen]
    variance = fitted.covariance(origins).trace(axis1=1, axis2=2).mean()
    share = min(AS_SURE**2 * variance / np.mean(completion.errors[chosen] ** 2 + 1e-12), 1.0)
    goals = share * completion.points[chosen] + (1 - share) * fit.warp(origins)[0]
    (step,) = optimise([CompletedPairsTerm(origins, goals)], fit, [level]).equations.step
    # The completer knows the surface alone, so whatever the other terms would notice of its step is taken back.
    shape = slice(TWIST + fit.free_modes)
    parts = [part for term in problem.other_terms if np.ndim((part := term.linearise(fit, level)).information)]
    noticed = sum((np.asarray(p.information)[0, shape, shape] @ step / (p.overstatement or 1) for p in parts), 0 * step)
    return fit.stepped((step - root @ (noticed @ root))[None])


def _contradicts_capture(problem: Problem, fitted: Registration, completed: State) -> bool:
    before, level = fitted.diagnostics, Level(problem.settings.kernel_scale)
    after = surface_report(problem.surface.linearise(completed.freed(0), level))
    moves = np.linalg.norm(completed.probes() - fitted.posterior.state.probes(), axis=2)
    return bool(
        after.misfit[0] > before.misfit + TOLERATED_MISFIT_MM
        or after.inliers.mean() < 0.9 * before.inliers
        or moves.mean() > LONGEST_MOVE * before.expected_error
    )
