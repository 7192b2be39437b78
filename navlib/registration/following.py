"""Fit one frame of a stream, starting from the frame before, under a prior on motion.

Ligaments hold some of the hidden surface. Each hidden place is tied to where it was by a heavy-tailed spring, so the
places that are held stay and the rest let go: a view that shows little cannot make the organ drift. The shape also
changes little from one frame to the next.
"""

from dataclasses import dataclass, replace

import numpy as np

from navlib.arrays import Floats
from navlib.model.organ import Organ
from navlib.registration.capture import Capture
from navlib.registration.evidence import Evidence, weigh
from navlib.registration.fit import (
    FULL,
    FULL_REACH_MM,
    Fit,
    Ranking,
    advance,
    fit_rigid,
    learn_loads,
    seen_regions,
    with_prior,
)
from navlib.registration.hints import pair_equations
from navlib.registration.hypotheses import Hypotheses
from navlib.registration.prior import LoadPrior, invert

ANCHOR_COUNT = 100
ANCHOR_WORTH = 0.06  # each place's share of one independent observation
ANCHOR_MM = 1.0
ANCHOR_DOUBT_MM = 2.0  # which places are held is a guess, so the covariance counts them as less firm
RELEASE_MM = 8.0
RIVAL_POINTS = 100.0  # what a frame counts for
REFUTED = 15.0
FRAME_CHANGE_MM = 3.0
LOAD_RENEWAL = 0.05  # of each patch's prior variance a frame, since a push may begin anywhere
DETAIL = replace(FULL, correlation=2.5)
STEADY_REACHES: tuple[float, ...] = (FULL_REACH_MM,) * 2
JUMP_REACHES = (16.0, 13.0, 10.0, 8.0, 6.0, 5.0, 4.0, 3.0, *STEADY_REACHES * 2)


@dataclass(frozen=True, eq=False)
class Anchor:
    """Where some places on the surface were, in the patient's frame, and that record's own variance along an axis."""

    places: Floats
    variance: float

    @classmethod
    def at(cls, organ: Organ, hypothesis: Hypotheses, expected_error: float) -> "Anchor":
        return cls(_places(organ, hypothesis), expected_error**2 / 3)

    def holds(self, organ: Organ, hypothesis: Hypotheses) -> bool:
        """False once the whole organ, or the sensor's frame, has moved."""
        moves = np.linalg.norm(_places(organ, hypothesis) - self.places, axis=1)
        return bool(np.sort(moves)[ANCHOR_COUNT // 10] < RELEASE_MM)


def follow(organ: Organ, capture: Capture, last: Fit, anchor: Anchor) -> Fit:
    hypothesis, reaches = last.hypothesis, STEADY_REACHES
    evidence = weigh(organ, capture, hypothesis, DETAIL, FULL_REACH_MM)
    prior = last.prior.renewed(seen_regions(evidence), LOAD_RENEWAL)
    inertia = np.r_[np.zeros(6), 1 / (FRAME_CHANGE_MM**2 * organ.modes.total_variances)]
    if jumped := _has_jumped(last.evidence, evidence):
        reaches, inertia = JUMP_REACHES, 0 * inertia

    for count, reach in enumerate(reaches):
        if count or jumped:
            evidence = weigh(organ, capture, hypothesis, DETAIL, reach)
        free = with_prior(organ.modes, hypothesis, evidence, prior.precision, prior.mean)
        information, gradient = _anchored(prior, hypothesis, anchor, (ANCHOR_MM * reach / FULL_REACH_MM) ** 2, *free)
        change = np.r_[np.zeros(6), hypothesis.weights[0] - last.hypothesis.weights[0]]
        step = np.linalg.solve(information + np.diag(inertia), gradient - inertia * change)[None]
        if count:
            # Without the inertia, which would count the last frame's view a second time.
            known = _anchored(prior, hypothesis, anchor, ANCHOR_DOUBT_MM**2 + anchor.variance, *free)[0]
            prior = learn_loads(prior, hypothesis, step, invert(known))
        hypothesis = advance(organ, hypothesis, evidence, step)
    return Fit(hypothesis, evidence, prior, known)


def challenge(organ: Organ, capture: Capture, fit: Fit, rival: Hypotheses) -> Ranking:
    """Rank the fit against the idea that an earlier shape has only moved as a whole, unless the frame refutes it.

    A small view cannot tell that from a lobe that bends, and the springs always choose the lobe.
    """
    rival, evidence = fit_rigid(organ, capture, rival, steps=3)
    spread = float(fit.evidence.spread[0])
    cost = RIVAL_POINTS * float(evidence.mismatch(spread)[0] - fit.evidence.mismatch(spread)[0])
    if cost > REFUTED:
        return Ranking.alone(fit.hypothesis)
    return Ranking(fit.hypothesis.joined(rival), np.array([0, max(cost, 0)]))


def _has_jumped(before: Evidence, now: Evidence) -> bool:
    return bool(now.misfit[0] > 2 * before.misfit[0] + 1.5 or now.inliers < before.inliers - 0.1)


def _anchored(
    prior: LoadPrior, hypothesis: Hypotheses, anchor: Anchor, variance: float, information: Floats, gradient: Floats
) -> tuple[Floats, Floats]:
    """The normal equations with the springs added."""
    organ = prior.organ
    placed = _places(organ, hypothesis)
    precisions = ANCHOR_WORTH * prior.hidden[:ANCHOR_COUNT] / (variance + np.sum((anchor.places - placed) ** 2, axis=1))
    modes = organ.region_modes[:ANCHOR_COUNT]
    stiffness, pull = pair_equations(organ, hypothesis, modes, placed[None], anchor.places, precisions[None])
    return information[0] + stiffness[0], gradient[0] + pull[0]


def _places(organ: Organ, hypothesis: Hypotheses) -> Floats:
    return hypothesis.place(organ.samples.points[:ANCHOR_COUNT], organ.region_modes[:ANCHOR_COUNT])[0]
