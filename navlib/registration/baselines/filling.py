"""One cloud from a capture and its completion, for methods that take no weights."""

import numpy as np

from navlib import ops
from navlib.arrays import Floats
from navlib.registration.capture import Capture
from navlib.registration.completing import Completion

GAP_MM = 6.0  # surface this close to the capture was seen
HALF_WEIGHT_MM = 10.0  # the error at which a completed point counts half as much as an observed one
LEAST_SEEN = 0.05  # a completion that misses the capture must not get an unbounded weight


def target_points(capture: Capture, completion: Completion | None) -> Floats:
    """The observed points as they are, then completed ones where nothing was seen.

    An exact completion is drawn as densely as the capture, and a doubtful one more thinly. Points repeat where the
    completion has too few for that.
    """
    return _filled(capture.points, *_weighed(capture, completion))


def few_points(capture: Capture, completion: Completion | None, count: int) -> Floats:
    """The same in about `count` points at most, with the capture's even, denoised keypoints in its place."""
    points, shares = _weighed(capture, completion)
    return _filled(capture.keypoints[: round(count / (1 + shares.sum()))], points, shares)


def _weighed(capture: Capture, completion: Completion | None) -> tuple[Floats, Floats]:
    """The completed points in farthest-point order, and what each weighs if the whole capture weighs 1."""
    if completion is None:
        return np.empty((0, 3)), np.empty(0)
    order = ops.farthest_points(completion.points, len(completion.points))
    points, errors = completion.points[order], completion.errors[order]
    seen = ops.knn(points, capture.points, 1)[0][:, 0] < np.hypot(GAP_MM, errors / 2)
    weights = ~seen / (1 + (errors / HALF_WEIGHT_MM) ** 2)
    return points, weights / max(seen.sum(), LEAST_SEEN * len(points))


def _filled(observed: Floats, points: Floats, shares: Floats) -> Floats:
    # Rounding up the early points of a farthest-point order keeps a thin sample even.
    copies = np.ceil(len(observed) * shares - np.linspace(0, 1, len(points), endpoint=False)).astype(int)
    return np.vstack([observed, np.repeat(points, copies, axis=0)])
