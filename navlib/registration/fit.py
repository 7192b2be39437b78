"""Gauss-Newton on pose and deformation together: a contest of many rough fits, then one in full."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from navlib import poses
from navlib._runtime.threads import thread_map
from navlib.arrays import Floats, Mask
from navlib.model.modes import MODE_COUNT, TYPICAL_MM, Modes
from navlib.model.organ import Organ
from navlib.model.samples import REGION_COUNT
from navlib.registration.capture import Capture
from navlib.registration.evidence import Detail, Evidence, weigh
from navlib.registration.hypotheses import Hypotheses
from navlib.registration.prior import LoadPrior, invert
from navlib.registration.search import distinct


@dataclass(frozen=True)
class Round:
    detail: Detail
    reaches: tuple[float, ...]  # one for each step, in mm
    independent_points: float  # what a capture of ample area counts for against the prior
    survivors: int


CONTEST = (
    Round(Detail(500, 18, 128, 2.0), (10.0, 8.0, 7.0), 150, 16),
    Round(Detail(500, 18, 160, 2.0), (6.0, 5.0, 4.0), 150, 5),
    Round(Detail(1200, 60, 600, 2.0), (6.0, 5.0, 4.0, 3.0, 3.0), 400, 5),
)
FULL = Detail(REGION_COUNT, MODE_COUNT, None, 3.0)
FULL_STEPS = 9
FULL_REACH_MM = 2.5
STEP_PRECISION = np.repeat([0.3, 20.0], 3) ** -2.0  # of a twist: it bounds a step along a surface that can slide
SAME_MM = 8.0
AMPLE_AREA_MM2 = 20_000.0
MODEL_SIZE_ERROR = 0.005  # a segmentation is half a millimetre off in a hundred


@dataclass(frozen=True, eq=False)
class Fit:
    """One hypothesis fitted in full, with what its last step saw and assumed."""

    hypothesis: Hypotheses
    evidence: Evidence
    prior: LoadPrior
    information: Floats  # of the posterior, on a twist and the weights
    oversize: float = 0.0


@dataclass(frozen=True, eq=False)
class Ranking:
    """Distinct rough fits, best first, and their negative log posteriors."""

    hypotheses: Hypotheses
    costs: Floats

    @classmethod
    def alone(cls, hypothesis: Hypotheses) -> "Ranking":
        return cls(hypothesis, np.zeros(1))

    @property
    def best(self) -> Hypotheses:
        return self.hypotheses[:1]


def contest(organ: Organ, capture: Capture, starts: Floats) -> Ranking:
    """Deform each start a little and rank them. A deformed organ's true pose seldom fits best rigidly."""
    hypotheses = Hypotheses.undeformed(starts)
    worth = min(capture.area / AMPLE_AREA_MM2, 1.0)
    for round_ in CONTEST:
        hypotheses, evidence, prior_costs = _fit_roughly(organ, capture, round_, hypotheses)
        costs = worth * round_.independent_points * evidence.mismatch(evidence.spread.min()) + prior_costs
        order = np.argsort(costs, kind="stable")
        order = order[distinct(hypotheses[order].place(organ.probes, organ.probe_modes), SAME_MM, round_.survivors)]
        hypotheses, costs = hypotheses[order], costs[order]
    return Ranking(hypotheses, costs)


def _fit_roughly(
    organ: Organ, capture: Capture, round_: Round, hypotheses: Hypotheses
) -> tuple[Hypotheses, Evidence, Floats]:
    """The fits, what their last step saw, and what the prior and the hints charge for each."""
    precision = 1 / (TYPICAL_MM**2 * organ.modes.total_variances[: round_.detail.modes])
    fitted = hypotheses.with_modes(round_.detail.modes)
    for reach in round_.reaches:
        hypotheses, evidence = fitted, weigh(organ, capture, fitted, round_.detail, reach)
        information, gradient = with_prior(organ.modes, hypotheses, evidence, np.diag(precision))
        fitted = advance(organ, hypotheses, evidence, np.linalg.solve(information, gradient[..., None])[..., 0])
    responses, _ = organ.modes.straighten(hypotheses.weights)
    return fitted, evidence, responses**2 @ precision / 2 + evidence.hints.costs


def fit_elastic(
    organ: Organ,
    capture: Capture,
    hypothesis: Hypotheses,
    supplement: Callable[[Evidence, Hypotheses], Evidence] = lambda evidence, _: evidence,
) -> Fit:
    """Fit every mode, learning on the way where the organ is pushed and how hard."""

    def look(at: Hypotheses, last: bool = False) -> Evidence:
        return supplement(weigh(organ, capture, at, FULL, FULL_REACH_MM, sized=last), at)

    hypothesis = hypothesis.with_modes(FULL.modes)
    evidence = look(hypothesis)
    prior = LoadPrior.for_view(organ, seen_regions(evidence))
    for remaining in reversed(range(FULL_STEPS)):
        information, gradient = with_prior(organ.modes, hypothesis, evidence, prior.precision)
        covariance = invert(information[0])
        step = gradient @ covariance
        learn = partial(_next_prior, prior, hypothesis, step, covariance)
        hypothesis = advance(organ, hypothesis, evidence, step)
        if remaining:
            jobs: list[Callable[[], Any]] = [learn, partial(look, hypothesis, last=remaining == 1)]
            prior, evidence = thread_map(lambda job: job(), jobs)
    return Fit(hypothesis, evidence, prior, information[0], _oversize(evidence, step[0], covariance))


def _oversize(evidence: Evidence, step: Floats, covariance: Floats) -> float:
    """Rao's score test of the organ's size: by how many deviations the capture asks for more, after this step."""
    row, (own, pull) = np.split(evidence.dilation, [-2])
    precision = max(own - row @ covariance @ row, 1.0)
    return float((pull - row @ step) / precision / np.sqrt(1 / precision + MODEL_SIZE_ERROR**2))


def fit_rigid(
    organ: Organ, capture: Capture, hypothesis: Hypotheses, steps: int = FULL_STEPS
) -> tuple[Hypotheses, Evidence]:
    """Robust point-to-plane ICP of the hypothesis's shape as it is."""
    detail = Detail(REGION_COUNT, 0, None, FULL.correlation)
    for _ in range(steps):
        evidence = weigh(organ, capture, hypothesis, detail, FULL_REACH_MM)
        step = evidence.gradient @ invert(evidence.information[0] + np.diag(STEP_PRECISION))
        hypothesis = advance(organ, hypothesis, evidence, np.hstack([step, 0 * hypothesis.weights]))
    return hypothesis, evidence


def with_prior(
    modes: Modes, hypotheses: Hypotheses, evidence: Evidence, precision: Floats, mean: Floats | float = 0.0
) -> tuple[Floats, Floats]:
    """The posterior's normal equations, given the prior of the linear response z."""
    responses, bends = modes.straighten(hypotheses.weights)
    k = bends.shape[2]
    information, gradient = evidence.information.copy(), evidence.gradient.copy()
    information[:, range(6), range(6)] += STEP_PRECISION
    # (I - B)' P (I - B), where B has only k columns.
    block, mixed, pulls = information[:, 6:, 6:], precision @ bends, (responses - mean) @ precision
    block += precision
    block[:, :, :k] -= mixed
    block[:, :k] -= mixed.mT
    block[:, :k, :k] += bends.mT @ mixed
    gradient[:, 6:] -= pulls
    gradient[:, 6 : 6 + k] += (pulls[:, None] @ bends)[:, 0]
    return information, gradient


def advance(organ: Organ, hypotheses: Hypotheses, evidence: Evidence, steps: Floats) -> Hypotheses:
    turned = hypotheses.poses @ poses.turned(steps[:, :6], organ.centre)
    return Hypotheses(turned, hypotheses.weights + steps[:, 6:], evidence.views)


def learn_loads(prior: LoadPrior, hypothesis: Hypotheses, step: Floats, covariance: Floats) -> LoadPrior:
    """Update the prior from the posterior of a step, carried from the weights q to the linear response z."""
    (response,), (bend,) = prior.organ.modes.straighten(hypothesis.weights)
    k = bend.shape[1]
    half = covariance[6:, 6:] - bend @ covariance[6 : 6 + k, 6:]
    return prior.updated(response + step[0, 6:] - bend @ step[0, 6 : 6 + k], half - half[:, :k] @ bend.T)


def _next_prior(prior: LoadPrior, hypothesis: Hypotheses, step: Floats, covariance: Floats) -> LoadPrior:
    prior = learn_loads(prior, hypothesis, step, covariance)
    _ = prior.precision  # now, while the other core matches points
    return prior


def seen_regions(evidence: Evidence) -> Mask:
    return np.bincount(evidence.regions[0], evidence.beliefs[0], REGION_COUNT) > 0.5
