"""Follow a deforming organ through a stream of captures, notice when it is lost, and find it again."""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from navlib import poses
from navlib._runtime.blas import one_blas_thread
from navlib.arrays import Floats
from navlib.completion.choosing import choose_completer, completer_name
from navlib.errors import NavlibError
from navlib.io.arguments import checked_pose
from navlib.io.clouds import Source, View, read_views
from navlib.io.files import FilePath
from navlib.model.organ import Organ, checked_organ
from navlib.registration.answers import Completer, complete, expected_by
from navlib.registration.capture import MIN_POINTS, Capture, check_usable
from navlib.registration.diagnostics import RIVAL_MM, seen_share
from navlib.registration.fitting import Ranking, fit_deformable
from navlib.registration.following import Track, follow, rank_against_rigid_motion, scale_drift
from navlib.registration.method import solve
from navlib.registration.prior import LoadPrior
from navlib.registration.problem import Problem, checked_terms
from navlib.registration.result import Registration
from navlib.registration.settings import Settings, checked_settings
from navlib.registration.state import State
from navlib.registration.term import Term
from navlib.registration.terms.surface import surface_report
from navlib.registration.terms.temporal import Springs
from navlib.registration.trust import SMALL_VIEW, for_gaps, misfit_reason, sensor_reason, suspicion

FRAME_POINTS = 2_000
COMPARED_POINTS = 200
LEAP_MM = 10.0  # of the surface seen, from one frame to the next
RESIZED = 0.5  # the change in `oversize` since the start with which a new registration confirms a drift
# The organ counts as found after one clear fit, or after a few that are mostly sound. Both are shares of the limit.
CLEAR_SUSPICION, USUAL_SUSPICION = 0.65, 0.9
SEARCH_MEMORY, CONFIRMATIONS = 8, 3

_UNCONFIRMED = "The organ is not confirmed yet. Hold the view, or show more of it, and check the patient's model."
_EMPTY = "The frame shows too few points, so this is the last known position. Clear the view of the organ."
_NOT_FOUND = "The organ has not been found yet, so this position means nothing. Show a fifth of it or more."
_LOST = "Tracking is lost, so this is the last known position. "
_UNSURE = "The organ or the sensor has leapt, and this view cannot confirm where to. Show more of the organ."


class Tracker:
    """Follows the organ from one intra-operative frame to the next, at video rate. Feed it from one thread.

    Args:
        organ: What `prepare` returned.
        start: A trusted registration, or a 4x4 pose of the undeformed organ that is known to be right. Without
            either, the tracker searches each frame until it finds the organ.
        completer: As for `register`. It helps to find the organ, and to foresee how it will deform.
        settings: As for `register`.

    Example:
        >>> tracker = navlib.Tracker(organ, result)
        >>> result = tracker.update(cloud)
    """

    @one_blas_thread()
    def __init__(
        self,
        organ: Organ,
        start: Registration | ArrayLike | None = None,
        *,
        completer: Completer | FilePath | None = "auto",
        settings: Settings = Settings(),
    ) -> None:
        self.organ, self._settings = checked_organ(organ), checked_settings(settings)
        self._completer = choose_completer(completer, organ, "elastic")
        self._name, self._expectations = completer_name(completer, self._completer), expected_by(self._completer, organ)
        self._track: Track | None = None
        self._units_confirmed = False
        # Two steps leave some misfit after a quick motion, which the next frame takes up.
        self._frame_settings = replace(for_gaps(settings), max_broad_misfit=2 * settings.max_broad_misfit)
        self._suspicions: deque[float] = deque(maxlen=SEARCH_MEMORY)
        if not settings.searches and (start is None or (isinstance(start, Registration) and not start.trusted)):
            raise NavlibError("The settings have no search, so the tracker needs a trusted `start`.")
        if isinstance(start, Registration):
            if not np.array_equal(start.organ.lattice.nodes, organ.lattice.nodes):
                raise NavlibError("The registration is of another organ. Start from one of this organ, or from none.")
            self._last = start
            if start.trusted:
                self._restart(start)
        else:
            self._start_at_rest(np.eye(4) if start is None else checked_pose(start, "starting pose"), start is not None)

    @one_blas_thread()
    def update(
        self, frame: Source, *, units: str | None = None, space: str | None = None, terms: Sequence[Term] = ()
    ) -> Registration:
        """The organ in this frame. An empty, occluded or lost frame gives the last known position, untrusted.

        Args:
            frame: Any capture that `register` takes.
            units: Of the frame, if it does not state them: "mm", "cm" or "m".
            space: Of the frame, if it does not state it: "LPS" or "RAS".
            terms: Evidence of your own for this frame.
        """
        capture = Capture.of_views(_drawn(read_views(frame, units=units, space=space)), FRAME_POINTS)
        if len(capture.points) < MIN_POINTS:
            return replace(self._last, reason=_EMPTY if self._track else _NOT_FOUND, given=None)
        if not self._units_confirmed:  # later, a tiny blob is only an occluded frame
            check_usable(capture.points, "The frame")
            self._units_confirmed = True
        problem = Problem(self.organ, capture, self._settings, checked_terms(terms), self._expectations)
        return replace(self._follow(problem, self._track) if self._track else self._search(problem), given=capture)

    def _search(self, problem: Problem) -> Registration:
        """With the first search alone, since the next frame brings another chance."""
        found = solve(replace(problem, given_settings=replace(self._settings, searches=self._settings.searches[:1])))
        self._suspicions.append(suspicion(found.diagnostics, problem.settings) / problem.settings.max_suspicion)
        if not found.trusted:
            return found
        # Given frame after frame, another patient's organ would pass once by chance.
        usual = np.median(self._suspicions) if len(self._suspicions) >= CONFIRMATIONS else np.inf
        if self._suspicions[-1] < CLEAR_SUSPICION or usual < USUAL_SUSPICION:
            return self._found_again(problem, found)
        return replace(found, reason=_UNCONFIRMED)

    def _follow(self, problem: Problem, track: Track) -> Registration:
        # The pose is known from the last frame, so the prior on views adds nothing.
        local = replace(problem, expectations=None, given_settings=self._frame_settings)
        solution, scale = follow(local, track), self.organ.scale
        state, seen = solution.state, surface_report(solution.linearisations).seen
        small = seen_share(self.organ, seen) < SMALL_VIEW
        ranking = rank_against_rigid_motion(local, solution, track.rival) if small else Ranking.alone(state)
        drift, shift = scale_drift(solution, track)
        followed = Registration.of(local, solution, ranking, track.widening, shift)
        oversize = max(followed.diagnostics.oversize, drift, key=abs)
        figures = replace(followed.diagnostics, oversize=oversize)
        doubt = misfit_reason(figures, local.settings) or sensor_reason(figures, local.settings)
        moves = _apart(state, track.state)[seen[:COMPARED_POINTS]]
        if doubt or not len(moves) or moves.mean() > scale * LEAP_MM:
            found = solve(replace(problem, capture=replace(problem.capture, initial=self._last.rigid)))
            held, elsewhere = track.springs.hold(state), _apart(found.posterior.state, state).mean() > scale * RIVAL_MM
            # A frame that has changed size is not the one that was registered, unless its scale can be corrected.
            drifted = problem.capture.viewpoint is None and abs(figures.oversize) > local.settings.max_oversize
            resized = drifted and np.sign(figures.oversize) * (found.diagnostics.oversize - track.oversize) > RESIZED
            if found.trusted and not resized and (doubt or elsewhere or not held):
                return self._found_again(problem, found)
            if doubt or not held or (elsewhere and found.diagnostics.misfit < figures.misfit):
                return replace(self._last, reason=_LOST + (doubt or _UNSURE))
        self._track = track.after(solution, ranking.states[-1:], figures)
        self._last = replace(
            followed, diagnostics=figures, completer="anatomical" if track.prior.expectations else "none"
        )
        return self._last

    def _found_again(self, problem: Problem, fitted: Registration) -> Registration:
        found = complete(problem, "elastic", fitted, self._completer, self._name)
        return self._restart(found if found.trusted else fitted)

    def _restart(self, found: Registration) -> Registration:
        self._last, self._track = found, Track.starting_at(found, self._settings, self._expectations)
        return found

    def _start_at_rest(self, pose: Floats, known: bool) -> None:
        """Fitting the organ to itself gives a first result, and warms up all that the first frame needs."""
        organ, rest = self.organ, State.undeformed(self.organ, pose[None]).freed(None)
        problem = Problem(organ, Capture(poses.apply(pose, organ.samples.points[:500])), self._settings)
        self._last = Registration.of(problem, replace(fit_deformable(problem, rest), state=rest), Ranking.alone(rest))
        if known:
            prior = LoadPrior.for_view(organ, problem.settings, np.zeros(organ.samples.region_count, bool))
            self._track = replace(
                Track.starting_at(self._last, self._settings, None),
                prior=prior,
                first_prior=prior,
                registered=False,
                springs=Springs.tied(rest, 0),
            )


def _apart(first: State, second: State) -> Floats:
    return np.linalg.norm(first.region_centres(COMPARED_POINTS) - second.region_centres(COMPARED_POINTS), axis=2)[0]


def _drawn(views: list[View]) -> list[View]:
    """Sorting a whole depth frame would take half of the time that there is, so draw from it first."""
    rng, total = np.random.default_rng(0), sum(len(view.points) for view in views)
    if total <= 10 * FRAME_POINTS:
        return views
    draws = [rng.integers(len(view.points) or 1, size=10 * FRAME_POINTS * len(view.points) // total) for view in views]
    return [view._replace(points=view.points.take(draw, axis=0)) for view, draw in zip(views, draws, strict=True)]
