"""The whole method, from a capture in any pose to a deformable registration with its verdict."""

import numpy as np

from navlib._runtime.blas import one_blas_thread
from navlib.errors import NavlibError
from navlib.io.arguments import checked_pose
from navlib.registration.fitting import fit_as_ranges, fit_deformable, follow_lobe, rank
from navlib.registration.problem import Problem
from navlib.registration.result import Registration
from navlib.registration.search import search_poses
from navlib.registration.terms.calibration import BOWING
from navlib.registration.trust import pose_in_doubt

TIGHT = 0.65  # of the expected error that is trusted: a depth image that fits so well holds no ranges


@one_blas_thread()
def solve(problem: Problem) -> Registration:
    """Search, rank, fit and judge. Without `initial`, an untrusted result in a doubtful pose gets the next search."""
    searches = problem.settings.searches[: None if problem.capture.initial is None else 1]
    proposed = np.reshape(
        [
            checked_pose(pose, f"pose that the term {term.name!r} proposes")
            for term in problem.terms
            for pose in term.propose()
        ],
        (-1, 4, 4),
    )
    earlier = proposed[:0]
    if not (searches or len(proposed)):
        raise NavlibError("The settings have no search, so give a start: `initial`, or three or more `landmarks`.")
    for search in searches or (None,):
        found = search_poses(problem, search) if search else proposed[:0]
        ranking = rank(problem, np.concatenate([earlier, proposed, found]))
        solution = follow_lobe(problem, fit_deformable(problem, ranking.best))
        result = Registration.of(problem, solution, ranking)
        if result.trusted or not pose_in_doubt(result.diagnostics, problem.settings):
            break
        earlier = ranking.states.poses
    tight = result.trusted and result.diagnostics.expected_error < TIGHT * problem.settings.max_expected_error
    if (
        BOWING in problem.surface.sensor.priors
        and not tight
        and (other := fit_as_ranges(problem, solution, ranking.states.poses))
    ):
        return Registration.of(problem, *other)
    return result
