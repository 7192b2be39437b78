"""Follow a deforming organ through a stream of captures, notice when it is lost, and find it again."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from navlib import io, poses
from navlib._runtime.blas import one_blas_thread
from navlib.arrays import Floats
from navlib.errors import NavlibError
from navlib.io.arguments import checked_pose
from navlib.io.clouds import Source
from navlib.model.organ import Organ, checked_organ
from navlib.registration.capture import MIN_POINTS, Capture, check_usable, thin
from navlib.registration.fit import FULL, Fit, Ranking, fit_elastic, seen_regions
from navlib.registration.following import Anchor, challenge, follow
from navlib.registration.hypotheses import Hypotheses
from navlib.registration.locating import locate
from navlib.registration.prior import LoadPrior
from navlib.registration.result import Registration
from navlib.registration.trust import MIN_SEEN, RIVAL_MM, misfit_reason, seen_share
from navlib.registration.uncertainty import Uncertainty

FRAME_POINTS = 2_000
LEAP_MM = 10.0  # of the surface seen, from one frame to the next

_EMPTY = "The frame shows too few points, so this is the last known position. Clear the view of the organ."
_NOT_FOUND = "The organ has not been found yet, so this position means nothing. Show a fifth of it or more."
_LOST = "Tracking is lost, so this is the last known position. "
_UNSURE = "The organ or the sensor has leapt, and this view cannot confirm where to. Show more of the organ."


class Tracker:
    """Feed it frames in order, from one thread.

    `start` is a trusted registration, or a 4x4 pose of the undeformed organ that is known to be right.
    Without either, the tracker searches each frame until it finds the organ.
    """

    _fit: Fit
    _rival: Hypotheses  # an earlier shape, followed rigidly while the view is small

    @one_blas_thread()
    def __init__(self, organ: Organ, start: Registration | ArrayLike | None = None) -> None:
        self.organ = checked_organ(organ)
        self._anchor: Anchor | None = None
        self._units_confirmed = False
        if isinstance(start, Registration):
            if not np.array_equal(start.organ.lattice.nodes, organ.lattice.nodes):
                raise NavlibError("The registration is of another organ. Start from one of this organ, or from none.")
            self._last = start
            if start.trusted:
                self._restart(start)
        else:
            self._last = self._at_rest(np.eye(4) if start is None else checked_pose(start, "starting pose"))
            if start is not None:
                self._anchor = Anchor.at(organ, self._fit.hypothesis, 0.0)

    @one_blas_thread()
    def update(self, frame: Source, *, units: str | None = None, space: str | None = None) -> Registration:
        """The organ in this frame. An empty, occluded or lost frame gives the last known position, untrusted."""
        cloud, sensor = io.read_capture(frame, units=units, space=space)
        points = _sample(cloud)
        if len(points) < MIN_POINTS:
            return replace(self._last, reason=_EMPTY if self._anchor else _NOT_FOUND, given=None)
        return replace(self._find(points, sensor), given=Capture(points, sensor))

    def _find(self, points: Floats, sensor: Floats | None) -> Registration:
        if not self._units_confirmed:  # later, a tiny blob is only an occluded frame
            check_usable(points, "The frame")
            self._units_confirmed = True
        if self._anchor is None:
            found = locate(self.organ, Capture(points, sensor), persist=False)
            return self._restart(found) if found.trusted else found

        capture = Capture(points)
        fit = follow(self.organ, capture, self._fit, self._anchor)
        small = seen_share(self.organ, fit.evidence) < MIN_SEEN
        ranking = challenge(self.organ, capture, fit, self._rival) if small else Ranking.alone(fit.hypothesis)
        followed = self._judge(fit, ranking)
        held = self._anchor.holds(self.organ, fit.hypothesis)
        if (doubt := misfit_reason(followed.diagnostics)) or self._has_leapt(fit):
            found = locate(self.organ, Capture(points, sensor, initial=self._last.rigid))
            elsewhere = self._apart(found.uncertainty.fit.hypothesis, fit.hypothesis).mean() > RIVAL_MM
            if found.trusted and (doubt or elsewhere or not held):
                return self._restart(found)
            if doubt or not held or (elsewhere and found.diagnostics.misfit < followed.diagnostics.misfit):
                return replace(self._last, reason=_LOST + (doubt or _UNSURE))
        if not held:
            self._anchor = Anchor.at(self.organ, fit.hypothesis, followed.diagnostics.expected_error)
        self._last, self._fit, self._rival = followed, fit, ranking.hypotheses[-1:]
        return followed

    def _restart(self, found: Registration) -> Registration:
        """From here on, the loads to explain are those that are added to this shape."""
        fit = replace(found.uncertainty.fit, hypothesis=found.uncertainty.hypothesis)
        (response,), _ = self.organ.modes.straighten(fit.hypothesis.weights)
        prior = replace(LoadPrior.for_view(self.organ, seen_regions(fit.evidence)), mean=response)
        self._last, self._fit, self._rival = found, replace(fit, prior=prior), fit.hypothesis
        self._anchor = Anchor.at(self.organ, fit.hypothesis, found.diagnostics.expected_error)
        return found

    def _at_rest(self, pose: Floats) -> Registration:
        """Fitting the organ to itself gives a first state, and warms up all that the first frame needs."""
        hypothesis = Hypotheses.undeformed(pose[None]).with_modes(FULL.modes)
        fit = fit_elastic(self.organ, Capture(poses.apply(pose, self.organ.samples.points[:500])), hypothesis)
        prior = LoadPrior.for_view(self.organ, np.zeros(FULL.regions, bool))
        self._fit, self._rival = replace(fit, hypothesis=hypothesis, prior=prior), hypothesis
        return self._judge(self._fit, Ranking.alone(hypothesis))

    def _judge(self, fit: Fit, ranking: Ranking) -> Registration:
        uncertainty = Uncertainty(self.organ, fit, ranking)
        return Registration.judged(uncertainty, np.empty((0, 2, 3)), anchored=True)

    def _has_leapt(self, fit: Fit) -> bool:
        seen = seen_regions(fit.evidence)[:200]
        return not seen.any() or bool(self._apart(fit.hypothesis, self._fit.hypothesis)[seen].mean() > LEAP_MM)

    def _apart(self, first: Hypotheses, second: Hypotheses) -> Floats:
        points, modes = self.organ.samples.points[:200], self.organ.region_modes[:200]
        return np.linalg.norm(first.place(points, modes)[0] - second.place(points, modes)[0], axis=1)


def _sample(cloud: Floats) -> Floats:
    """Sorting a whole depth frame would take half of the time that there is, so draw from it first."""
    if len(cloud) > 10 * FRAME_POINTS:
        cloud = cloud.take(np.random.default_rng(0).integers(len(cloud), size=10 * FRAME_POINTS), axis=0)
    return thin(cloud, FRAME_POINTS)
