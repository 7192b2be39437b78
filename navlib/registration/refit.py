"""The elastic fit again, with a completion beside the capture. The capture always has the last word."""

from dataclasses import replace

import numpy as np

from navlib import ops, poses
from navlib.arrays import Floats, Mask
from navlib.model.organ import Organ
from navlib.model.samples import REGION_COUNT
from navlib.registration import matching
from navlib.registration.capture import Capture
from navlib.registration.completing import Completion
from navlib.registration.evidence import FAR_MM, LEAST_MISFIT_MM, Evidence, weigh
from navlib.registration.fit import FULL, FULL_REACH_MM, advance, fit_elastic, seen_regions
from navlib.registration.hints import pair_equations
from navlib.registration.hypotheses import Hypotheses
from navlib.registration.uncertainty import Uncertainty

PAIRS = 400
AS_SURE = 1.5  # two estimates of an error that differ by less than this factor do not rank them
GUESSED_POINTS = 3_000
CORRELATION = 10.0  # the square root of how many regions share one error: the hidden side counts as a dozen points
GUESS_REACH_MM = 8.0
TOLERATED_MISFIT_MM = 0.3
LONGEST_MOVE = 2.0  # in expected errors of the fit


def refit(uncertainty: Uncertainty, capture: Capture, completion: Completion) -> Hypotheses | None:
    """The organ as the capture and the completion have it, or None if they disagree."""
    organ, fit = uncertainty.organ, uncertainty.fit
    if completion.origins is None:
        seen = seen_regions(fit.evidence)
        completion = replace(completion, errors=np.hypot(completion.errors, _miss(uncertainty, capture, completion)))
        refitted = fit_elastic(
            organ, capture, fit.hypothesis, lambda evidence, at: _with_guess(organ, evidence, at, completion, seen)
        ).hypothesis
    else:
        refitted = _follow_pairs(uncertainty, completion.origins, completion)
    return None if _contradicts(uncertainty, capture, refitted) else refitted


def _contradicts(uncertainty: Uncertainty, capture: Capture, refitted: Hypotheses) -> bool:
    organ, fit = uncertainty.organ, uncertainty.fit
    before, after = fit.evidence, weigh(organ, capture, refitted, FULL, FULL_REACH_MM)
    moves = refitted.place(organ.probes, organ.probe_modes) - fit.hypothesis.place(organ.probes, organ.probe_modes)
    return bool(
        after.misfit[0] > before.misfit[0] + TOLERATED_MISFIT_MM
        or after.inliers < 0.9 * before.inliers
        or np.linalg.norm(moves, axis=2).mean() > LONGEST_MOVE * uncertainty.expected_error
    )


def _miss(uncertainty: Uncertainty, capture: Capture, completion: Completion) -> float:
    """How far the completion is from the capture, beyond noise and spacing. It is no better where nothing was seen."""
    gaps = ops.knn(capture.outline, completion.points, 1)[0]
    spacing = np.sqrt(uncertainty.organ.solid.area / len(completion.points))
    return max(float(np.median(gaps) - spacing / 2 - uncertainty.fit.evidence.spread[0]), 0.0)


def _follow_pairs(uncertainty: Uncertainty, origins: Floats, completion: Completion) -> Hypotheses:
    """Such a completion builds on the fit, so it is no second opinion: it replaces the fit unless it is less sure."""
    organ, fit = uncertainty.organ, uncertainty.fit
    chosen = ops.farthest_points(origins, min(PAIRS, len(origins)))
    origins, modes = origins[chosen], organ.modes_at(origins[chosen])
    fitted = fit.hypothesis.place(origins, modes)
    variances = uncertainty.covariance(origins).trace(axis1=1, axis2=2)
    share = min(AS_SURE**2 * variances.mean() / np.mean(completion.errors[chosen] ** 2 + 1e-12), 1.0)
    goals = fitted + share * (completion.points[chosen] - fitted)
    (information,), (gradient,) = pair_equations(organ, fit.hypothesis, modes, fitted, goals, np.ones((1, len(chosen))))
    step = np.linalg.solve(information + 0.1 * np.eye(len(gradient)), gradient)
    # Landmarks are observed too, so whatever they would notice of the step is taken back.
    step -= uncertainty.root @ (np.dot(np.squeeze(fit.evidence.hints.information), step) @ uncertainty.root)
    return advance(organ, fit.hypothesis, fit.evidence, step[None])


def _with_guess(organ: Organ, evidence: Evidence, at: Hypotheses, completion: Completion, seen: Mask) -> Evidence:
    """Add one equation for each unseen region that holds completed points, however many it holds."""
    samples, stride = organ.samples, len(completion.points) // GUESSED_POINTS + 1
    local = poses.apply_inverse(at.poses, completion.points[::stride]).astype(np.float32)
    errors = np.maximum(completion.errors[::stride], LEAST_MISFIT_MM)
    from_any_side = np.full((1, 3), FAR_MM, np.float32), np.zeros(1, np.float32)
    surface = samples.frames, samples.nodes, samples.weights, samples.nearby, REGION_COUNT
    regions, normals, residuals, gaps = matching.match(
        local, organ.modes.displacements(at.weights), *from_any_side, *surface
    )
    precisions = ~seen[regions] * (CORRELATION * errors * (1 + gaps / (GUESS_REACH_MM + errors) ** 2)) ** -2.0
    arms = local - organ.centre.astype(np.float32)
    (jacobian,), (means,), (totals,), (rows,) = matching.pool(
        arms, regions, normals, residuals, precisions.astype(np.float32), organ.region_modes, FULL.modes
    )
    weighted = jacobian.T * (totals / np.bincount(rows))
    return replace(
        evidence, information=evidence.information + weighted @ jacobian, gradient=evidence.gradient + weighted @ means
    )
