"""What the anchored network is told: the capture's measurements of the deformation, and where the fit put loads."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from navlib.arrays import Floats
from navlib.completion.anchored.moments import Moments
from navlib.model.modes import PATCH_COUNT, TYPICAL_MM
from navlib.model.organ import Organ
from navlib.model.samples import frames_around
from navlib.registration.capture import Capture
from navlib.registration.optimiser import TWIST_PRECISION, assemble
from navlib.registration.posterior import Posterior
from navlib.registration.prior import LoadPrior, gaussian_prior
from navlib.registration.problem import Problem
from navlib.registration.settings import Level, Settings
from navlib.registration.state import TWIST, State
from navlib.registration.term import Term, invert
from navlib.registration.terms.surface import FACING, SurfaceReport, surface_report
from navlib.simulation.sampling import unit

MEASUREMENTS = 80
PATCH_FEATURES = 14
NEIGHBOURHOOD_MM = 25.0


class Reading(NamedTuple):
    """The fit's likelihood as independent measurements of the linear response z, whatever the pose."""

    response: Floats  # (modes,) the fit's z
    rows: Floats  # (measurements, modes); over the simulations, each row times z has a variance of 1
    values: Floats  # what the capture says of each row times z
    log_precisions: Floats
    quality: Floats  # (3,) logarithms of the capture's noise, misfit and size
    variances: Floats  # (patches,) of the fit's loads
    patches: Floats  # (patches, PATCH_FEATURES)
    facing: Floats  # (patches, 3) the direction of view, in the axes of each patch's load
    bend: Floats  # (modes, k) a change dz of the response changes the weights by dz + bend dz[:k]
    sliding: Floats  # (6, modes) the twist that keeps the organ on the capture as the weights change
    evidence: Floats  # (kinds, 2) for each kind of anatomical load


def read_fit(posterior: Posterior, capture: Capture, moments: Moments) -> Reading:
    organ, spread = posterior.state.organ, moments.spread
    information, gradient, report = _likelihood(posterior.state.freed(None), capture, moments)
    (response,), (bend,) = organ.modes.linear_response(posterior.state.weights)
    k = bend.shape[1]
    bend = bend @ np.linalg.inv(np.eye(k) - bend[:k])
    sliding = -np.linalg.solve(information[:6, :6] + np.diag(TWIST_PRECISION), information[:6, 6:])
    weights = spread + bend @ spread[:k]
    steps = np.vstack([sliding @ weights, weights])
    precisions, axes = np.linalg.eigh(steps.T @ information @ steps)
    precisions, axes = precisions[-MEASUREMENTS:].clip(1e-3), axes[:, -MEASUREMENTS:]
    rows = np.linalg.solve(spread.T, axes).T
    values = rows @ response + gradient @ steps @ axes / precisions
    quality = np.log([report.noise[0] + 0.1, report.misfit[0] / 0.3, (report.inlier_weights.sum() + 1) / 2000])
    loads, evidence = _describe_loads(organ, posterior, response, moments), moments.evidence(rows, values, precisions)
    parts = response, rows, values, np.log(precisions), quality, *loads, bend, sliding, evidence
    return Reading(*(part.astype(np.float32) for part in parts))


def _likelihood(state: State, capture: Capture, moments: Moments) -> tuple[Floats, Floats, SurfaceReport]:
    """The surface's information and gradient on the twist and the weights.

    A liver's network may revise the sensor's own errors, so they are marginalised. Any other takes them as fitted.
    """
    problem = Problem(state.organ, capture)
    surface, level = problem.surface, Level(problem.settings.kernel_scale)
    part, shape = surface.linearise(state, level), TWIST + state.free_modes
    if not len(moments.means):
        return (
            np.asarray(part.information)[0, :shape, :shape],
            np.asarray(part.gradient)[0, :shape],
            surface_report({"surface": part}),
        )
    # A result does not record how large the fit took those errors to be, so that is estimated again.
    prior = gaussian_prior(state, invert(moments.spread @ moments.spread.T))
    surface = surface.updated(assemble([surface, Term()], [part, prior], state, level))
    equations = assemble([surface], [part], state, level)
    (information,), (gradient,) = equations.information, equations.gradient
    information[:TWIST, :TWIST] -= np.diag(TWIST_PRECISION)
    absorbed = np.linalg.solve(information[shape:, shape:], information[shape:, :shape]).T
    return (
        information[:shape, :shape] - absorbed @ information[shape:, :shape],
        gradient[:shape] - absorbed @ gradient[shape:],
        surface_report({"surface": part}),
    )


def neighbourhoods(organ: Organ) -> Floats:
    """(patches, patches) the weights of each patch's local mean."""
    centres = organ.samples.points[:PATCH_COUNT]
    weights = np.exp(-0.5 * cdist(centres, centres, "sqeuclidean") / NEIGHBOURHOOD_MM**2)
    return weights / weights.sum(axis=1, keepdims=True)


def _describe_loads(
    organ: Organ, posterior: Posterior, response: Floats, moments: Moments
) -> tuple[Floats, Floats, Floats]:
    """No feature depends on the model's axes, so what is learned of one patch serves them all."""
    points, normals = organ.samples.points[:PATCH_COUNT], organ.samples.normals[:PATCH_COUNT]
    view, seen = unit(posterior.state.blocks[FACING][0]), posterior.seen
    prior = replace(
        LoadPrior.for_view(organ, Settings(), seen), variances=posterior.load_variances, size=posterior.load_size
    )
    variances = prior.variances * (prior.size / TYPICAL_MM) ** 2
    facing = frames_around(normals) @ view
    precision = prior.precision
    if len(moments.means):  # The fit's loads explain only what the anatomy's do not.
        precision = invert(invert(precision) + moments.spread @ moments.spread.T / 2)
    pulls = (precision @ response @ organ.modes.response_matrix).reshape(-1, 3) * TYPICAL_MM
    moves = organ.region_modes[:PATCH_COUNT] @ posterior.state.weights[0] / 10
    gaps = cdist(points, organ.samples.points[: len(seen)][seen]).min(axis=1, initial=200)
    features = [
        np.log(variances + 1e-3) / 2,
        np.log(neighbourhoods(organ) @ variances + 1e-3) / 2,
        prior.hidden,
        gaps / 50,
        np.minimum(gaps, 30) / 15,
        facing[:, 2],
        (points - organ.centre) @ view / 50,
        np.arcsinh(pulls[:, 2]),
        np.arcsinh(np.vecdot(pulls, facing)),
        np.arcsinh(np.linalg.norm(pulls, axis=1)),
        np.vecdot(moves, normals),
        moves @ view,
        np.linalg.norm(moves, axis=1),
        np.full(PATCH_COUNT, np.log(np.linalg.norm(response) / TYPICAL_MM + 0.1)),
    ]
    return variances, np.column_stack(features), facing
