"""Move the deformable fit towards a completion, unless the capture contradicts the move."""

import numpy as np

from navlib import ops
from navlib.registration.completing import Completion
from navlib.registration.fitting import fit_deformable
from navlib.registration.optimiser import optimise
from navlib.registration.problem import Problem
from navlib.registration.result import Registration
from navlib.registration.settings import Level
from navlib.registration.state import TWIST, State
from navlib.registration.terms.completion import CompletedPairsTerm, CompletedSurfaceTerm
from navlib.registration.terms.surface import LEAST_MISFIT_MM, surface_report

PAIRS = 400
COMPLETED_POINTS = 3_000
ERROR_RATIO = 1.5  # a completion is followed in full while its errors are within this factor of the fit's
TOLERATED_MISFIT_MM = 0.3
KEPT_INLIERS = 0.9
LONGEST_MOVE = 2.0  # in expected errors of the fit


def refit(problem: Problem, fitted: Registration, completion: Completion) -> Registration | None:
    """The result with the completion taken in, or None if the capture overrules it."""
    sample = slice(None, None, len(completion.points) // PAIRS + 1)
    if completion.origins is None:
        state = _fit_surface(problem, fitted, completion)
    elif np.allclose(fitted.warp(completion.origins[sample]), completion.points[sample], 0, 1e-6):
        return fitted
    else:
        state = _follow_pairs(problem, fitted, completion)
    return None if _contradicts_capture(problem, fitted, state) else fitted.with_transform(state.transform(), problem)


def _fit_surface(problem: Problem, fitted: Registration, completion: Completion) -> State:
    """Fit the capture and the completed points together. What these miss the capture by is added to their errors."""
    posterior, stride = fitted.posterior, len(completion.points) // COMPLETED_POINTS + 1
    gaps = ops.knn(problem.capture.keypoints, completion.points, 1)[0]
    spacing = np.sqrt(problem.organ.solid.area / len(completion.points))
    errors = np.hypot(completion.errors, max(np.median(gaps) - spacing / 2 - posterior.spread, 0)).clip(LEAST_MISFIT_MM)
    term = CompletedSurfaceTerm(completion.points[::stride], errors[::stride], posterior.seen)
    return fit_deformable(problem, posterior.state, term).state


def _follow_pairs(problem: Problem, fitted: Registration, completion: Completion) -> State:
    """Move to the completed points: all the way if they are as sure as the fit, and part of the way if not."""
    assert completion.origins is not None
    fit, root, level = fitted.posterior.state.freed(None), fitted.posterior.root, Level(problem.settings.kernel_scale)
    chosen = ops.farthest_points(completion.origins, min(PAIRS, len(completion.origins)))
    origins = completion.origins[chosen]
    variance = fitted.covariance(origins).trace(axis1=1, axis2=2).mean()
    share = min(ERROR_RATIO**2 * variance / np.mean(completion.errors[chosen] ** 2 + 1e-12), 1.0)
    goals = share * completion.points[chosen] + (1 - share) * fit.warp(origins)[0]
    (step,) = optimise([CompletedPairsTerm(origins, goals)], fit, [level]).equations.step
    # The completer knows the surface alone, so whatever the other terms would notice of its step is taken back.
    shape = slice(TWIST + fit.free_modes)
    parts = [
        part
        for term in problem.other_terms
        if np.ndim((part := term.linearise(fit, level)).information) and part.overstatement
    ]
    noticed = sum((np.asarray(p.information)[0, shape, shape] @ step / (p.overstatement or 1) for p in parts), 0 * step)
    return fit.stepped((step - root @ (noticed @ root))[None])


def _contradicts_capture(problem: Problem, fitted: Registration, completed: State) -> bool:
    before, level = fitted.diagnostics, Level(problem.settings.kernel_scale)
    after = surface_report({"surface": problem.surface.linearise(completed.freed(0), level)})
    moves = np.linalg.norm(completed.probes() - fitted.posterior.state.probes(), axis=2)
    return bool(
        after.misfit[0] > before.misfit + TOLERATED_MISFIT_MM
        or after.inliers.mean() < KEPT_INLIERS * before.inliers
        or moves.mean() > LONGEST_MOVE * before.expected_error
    )
