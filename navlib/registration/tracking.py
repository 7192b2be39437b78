"""Follow a deforming organ through a stream of captures, notice when it is lost, and find it again."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from navlib import io
from navlib.arrays import Floats
from navlib.errors import NavlibError
from navlib.io.files import FilePath
from navlib.registration import poses
from navlib.registration.capture import MIN_POINTS, Capture, check_usable, thin
from navlib.registration.fit import FULL, Fit, Ranking, fit_elastic, seen_regions
from navlib.registration.following import Anchor, follow
from navlib.registration.hypotheses import Hypotheses
from navlib.registration.inputs import checked_pose
from navlib.registration.locating import locate
from navlib.registration.organ import Organ, checked_organ
from navlib.registration.prior import LoadPrior
from navlib.registration.result import Registration
from navlib.registration.trust import RIVAL_MM, misfit_reason
from navlib.registration.uncertainty import Uncertainty
from navlib.simulation.blas import one_blas_thread

if TYPE_CHECKING:
    import pyvista as pv

FRAME_POINTS = 2_000
LEAP_MM = 10.0  # of the surface seen, from one frame to the next

_EMPTY = "The frame shows too few points, so this is the last known position. Clear the view of the organ."
_LOST = "Tracking is lost, so this is the last known position. "
_UNSURE = "The organ or the sensor has leapt, and this view cannot confirm where to. Show more of the organ."


class Tracker:
    """Feed it frames in order, from one thread.

    `start` is a trusted registration, or a 4x4 pose of the undeformed organ that is known to be right.
    Without either, the tracker searches each frame until it finds the organ.
    """

    _fit: Fit

    @one_blas_thread()
    def __init__(self, organ: Organ, start: Registration | ArrayLike | None = None) -> None:
        self.organ = checked_organ(organ)
        self._anchor: Anchor | None = None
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
    def update(
        self, frame: "FilePath | ArrayLike | pv.DataSet", *, units: str | None = None, space: str | None = None
    ) -> Registration:
        """The organ in this frame. An empty, occluded or lost frame gives the last known position, untrusted."""
        points = _sample(io.read_cloud(frame, units=units, space=space))
        if len(points) < MIN_POINTS:
            return replace(self._last, reason=_EMPTY)
        check_usable(points, "The frame")
        if self._anchor is None:
            found = locate(self.organ, Capture(points))
            return self._restart(found) if found.trusted else found

        followed = self._judge(follow(self.organ, Capture(points), self._fit, self._anchor))
        held = self._anchor.holds(self.organ, followed.uncertainty.reported)
        if (doubt := misfit_reason(followed.diagnostics)) or self._has_leapt(followed.uncertainty.fit):
            found = locate(self.organ, Capture(points, initial=self._last.rigid))
            elsewhere = self._apart(found.uncertainty.reported, followed.uncertainty.reported).mean() > RIVAL_MM
            if found.trusted and (doubt or elsewhere or not held):
                return self._restart(found)
            if doubt or not held or (elsewhere and found.diagnostics.misfit < followed.diagnostics.misfit):
                return replace(self._last, reason=_LOST + (doubt or _UNSURE))
        if not held:
            self._anchor = Anchor.at(self.organ, followed.uncertainty.reported, followed.diagnostics.expected_error)
        self._last, self._fit = followed, followed.uncertainty.fit
        return followed

    def _restart(self, found: Registration) -> Registration:
        """From here on, the loads to explain are those that are added to this shape."""
        fit = found.uncertainty.fit
        (response,), _ = self.organ.modes.straighten(fit.hypothesis.weights)
        prior = replace(LoadPrior.for_view(self.organ, seen_regions(fit.evidence)), mean=response)
        self._last, self._fit = found, replace(fit, prior=prior)
        self._anchor = Anchor.at(self.organ, fit.hypothesis, found.diagnostics.expected_error)
        return found

    def _at_rest(self, pose: Floats) -> Registration:
        """Fitting the organ to itself gives a first state, and warms up all that the first frame needs."""
        hypothesis = Hypotheses.undeformed(pose[None]).with_modes(FULL.modes)
        fit = fit_elastic(self.organ, Capture(poses.apply(pose, self.organ.samples.points[:500])), hypothesis)
        prior = LoadPrior.for_view(self.organ, np.zeros(FULL.regions, bool))
        self._fit = replace(fit, hypothesis=hypothesis, prior=prior)
        return self._judge(self._fit)

    def _judge(self, fit: Fit) -> Registration:
        uncertainty = Uncertainty(self.organ, fit, Ranking(fit.hypothesis, np.zeros(1)), fit.hypothesis)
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
