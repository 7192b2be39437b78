"""Which unseen patch of surface would most reduce the targets' error."""

from typing import TypedDict

import numpy as np

from navlib.arrays import Floats
from navlib.registration.posterior import Posterior
from navlib.registration.settings import Level
from navlib.registration.terms.surface import LEAST_MISFIT_MM
from navlib.transform.warp import Warp

RADIUS_MM = 40.0
CANDIDATES = 100
SAMPLES = 500
MOST_TARGETS = 2_000


class NextView(TypedDict):
    """A patch of surface to capture next, in the patient's frame, and the targets' RMS error without and with it."""

    centre: list[float]
    normal: list[float]
    radius: float
    expected_error_now: float
    expected_error_after: float


def next_view(posterior: Posterior, answer: Warp, targets: Floats, own_method: bool) -> NextView | None:
    """Observing rows M of the error's causes takes the variance |F Mᵀ (M Mᵀ + I)^-½|² from targets of factors F."""
    organ = posterior.state.organ
    points, normals = organ.samples.points[:SAMPLES].astype(float), organ.samples.normals[:SAMPLES]
    turned = normals @ posterior.state.poses[0, :3, :3].T
    rows = (turned[:, None] @ posterior.factors(answer, points, organ.region_modes[:SAMPLES]))[:, 0]
    rows /= np.sqrt(Level().correlated_regions) * (posterior.spread + LEAST_MISFIT_MM)
    rows[:, -1] *= own_method  # A view closes the gap to a completion, but none closes that to another method.
    factors = posterior.factors(answer, targets[:: len(targets) // MOST_TARGETS + 1])
    moments, unseen = np.tensordot(factors, factors, ((0, 1), (0, 1))), ~posterior.seen[:SAMPLES]

    best, best_gain, best_part = None, 0.0, np.empty(0)
    for centre in np.flatnonzero(unseen[:CANDIDATES]):
        patch = (np.linalg.norm(points - points[centre], axis=1) < RADIUS_MM) & (normals @ normals[centre] > 0)
        if unseen[patch].mean() > 0.5:
            measured = rows[patch & unseen]
            part = np.linalg.solve(np.linalg.cholesky(measured @ measured.T + np.eye(len(measured))), measured)
            if (gain := float(np.vdot(part @ moments, part))) > best_gain:
                best, best_gain, best_part = centre, gain, part
    if best is None:
        return None
    variances = np.sum(factors**2, axis=(1, 2))
    return NextView(
        centre=answer.forward(points[best, None])[0].tolist(),
        normal=turned[best].tolist(),
        radius=RADIUS_MM,
        expected_error_now=posterior.mean_rms(variances),
        expected_error_after=posterior.mean_rms(variances - np.sum((factors @ best_part.T) ** 2, axis=(1, 2))),
    )
