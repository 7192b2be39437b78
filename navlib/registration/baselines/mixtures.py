"""probreg's methods, in the model's frame.

Its own loops begin with a variance as wide as the organ, which forgets the start and drags a partial view to the
model's middle. So its E and M steps are called here, from a narrow one.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from probreg import bcpd, cpd, filterreg
from probreg.transformation import RigidTransformation
from scipy.spatial.distance import cdist
from threadpoolctl import ThreadpoolController

from navlib import ops, poses
from navlib.arrays import Floats
from navlib.model.organ import Organ
from navlib.registration.baselines.filling import few_points
from navlib.registration.capture import Capture
from navlib.registration.completing import Completion
from navlib.transform.warp import Warp

UNIT_MM = 100.0  # probreg's outlier terms suppose a shape about 1 across
LEAST_CENTRES = 30
LEAST_TOUCHING = 10
LEAST_SIGMA_MM = 1.0

_openmp = ThreadpoolController().select(user_api="openmp")


@dataclass(frozen=True)
class Settings:
    points: int  # of the cloud
    centres: int  # of the mixture, on the model
    near_mm: float  # how far from the cloud they may lie
    steps: int
    sigma_mm: float  # of each centre's Gaussian, at first
    outliers: float
    width_mm: float = 0.0  # of the displacement's Gaussian kernel
    freedom_mm: float = 0.0  # the displacement's prior deviation


class Method(NamedTuple):
    move_nodes: Callable[[Organ, Floats, Settings], Floats]  # where the lattice's nodes go, to meet the points
    partial: Settings
    completed: Settings


def refine(name: str, organ: Organ, capture: Capture, start: Floats, completion: Completion | None) -> Warp:
    """The start itself, if it leaves the cloud too far from the model for any Gaussian to reach."""
    method, nodes = METHODS[name], organ.lattice.nodes
    settings = method.partial if completion is None else method.completed
    points = poses.apply_inverse(start, few_points(capture, completion, settings.points))
    distances = ops.knn(points, organ.samples.points.astype(float), 1)[0]
    if np.sum(distances < 2 * settings.sigma_mm) < LEAST_TOUCHING:
        return Warp.of(organ, start)
    moved = method.move_nodes(organ, points, settings)
    tissue = np.bincount(organ.lattice.cells.ravel(), organ.lattice.fill.ravel())
    rigid = poses.best_fit(nodes, moved, tissue / tissue.sum())
    return Warp.of(organ, start @ rigid, poses.apply_inverse(rigid, moved) - nodes if settings.freedom_mm else None)


def rigid_cpd(organ: Organ, points: Floats, settings: Settings) -> Floats:
    nodes, centres, cloud, variance = _scaled(organ, points, settings)
    method, moved = cpd.RigidCPD(centres, update_scale=False), centres
    for _ in range(settings.steps):
        shares = method.expectation_step(moved, cloud, variance, 0.0, settings.outliers)
        motion = method.maximization_step(cloud, shares).transformation
        moved = motion.transform(centres)
        # Without scaling, probreg's own variance lacks a factor of 2 in its cross term, and never shrinks.
        variance = _variance(moved, cloud, shares)
    return _in_mm(organ, motion.transform(nodes))


def nonrigid_cpd(organ: Organ, points: Floats, settings: Settings) -> Floats:
    nodes, centres, cloud, variance = _scaled(organ, points, settings)
    method = cpd.NonRigidCPD(centres, (settings.width_mm / UNIT_MM) ** 2, (UNIT_MM / settings.freedom_mm) ** 2)
    moved = centres
    for _ in range(settings.steps):
        shares = method.expectation_step(moved, cloud, variance, 0.0, settings.outliers)
        field = method.maximization_step(cloud, shares, variance).transformation
        moved = field.transform(centres)
        variance = _variance(moved, cloud, shares)
    return _in_mm(organ, nodes + _kernel(nodes, centres, settings) @ field.w)


def bayesian_cpd(organ: Organ, points: Floats, settings: Settings) -> Floats:
    nodes, centres, cloud, variance = _scaled(organ, points, settings)
    method = bcpd.CombinedBCPD(centres, (UNIT_MM / settings.freedom_mm) ** 2)
    # probreg's own kernel has no width to set, and is inverted in single precision.
    method.gmat_inv = np.linalg.inv(_kernel(centres, centres, settings) + 1e-6 * np.eye(len(centres)))
    motion, moved, spread = RigidTransformation(), centres, np.zeros((len(centres), len(centres)))
    for _ in range(settings.steps):
        with np.errstate(all="ignore"):  # it divides by zero at a centre that explains no point
            shares = method.expectation_step(moved, cloud, 1.0, 1 / len(centres), spread, variance, settings.outliers)
        shares = shares._replace(x_hat=np.where(np.isfinite(shares.x_hat), shares.x_hat, moved))
        # The M step squares the variance that it is given, and always rescales. Millimetres are known.
        step = method.maximization_step(cloud, motion, shares, np.sqrt(variance))
        pose = poses.best_fit(step.u_hat, shares.x_hat, shares.nu / shares.n_p)
        motion, spread = RigidTransformation(pose[:3, :3], pose[:3, 3]), step.sigma_mat
        moved, variance = motion.transform(step.u_hat), max(step.sigma2, (LEAST_SIGMA_MM / UNIT_MM) ** 2)
    weights = method.gmat_inv @ (step.u_hat - centres)
    return _in_mm(organ, motion.transform(nodes + _kernel(nodes, centres, settings) @ weights))


def filter_reg(organ: Organ, points: Floats, settings: Settings) -> Floats:
    """Here the mixture is the side that stays still, so the cloud moves onto the model, point to plane."""
    nodes, _, cloud, variance = _scaled(organ, points, settings)
    model = (organ.samples.points[: settings.centres] - organ.centre) / UNIT_MM
    normals = organ.samples.normals[: settings.centres].astype(float)
    with _openmp.limit(limits=1):  # probreg sums in float32, in an order that depends on the number of threads
        found = filterreg.registration_filterreg(
            cloud, model, normals, variance, w=settings.outliers, objective_type="pt2pl", maxiter=settings.steps
        )
    return _in_mm(organ, found.transformation.inverse().transform(nodes))


# Chosen for the least target error on simulated livers: see docs/comparison.md.
METHODS = {
    "rigid-cpd": Method(rigid_cpd, Settings(600, 1500, 10, 10, 3, 0.9), Settings(1000, 1000, 30, 15, 5, 0.5)),
    "cpd": Method(
        nonrigid_cpd, Settings(600, 1000, 8, 10, 2.5, 0.5, 70, 2), Settings(1500, 700, 30, 14, 6, 0.1, 90, 4.5)
    ),
    "bcpd": Method(bayesian_cpd, Settings(600, 450, 8, 8, 4, 0.1, 70, 2), Settings(900, 400, 30, 10, 6, 0.01, 80, 5)),
    "filterreg": Method(filter_reg, Settings(600, 10_000, 0, 15, 2.2, 0.1), Settings(1500, 5000, 0, 30, 3, 0.1)),
}


def _scaled(organ: Organ, points: Floats, settings: Settings) -> tuple[Floats, Floats, Floats, float]:
    """Nodes, centres, cloud and first variance. The centres are spent where the cloud is, and the rest follows."""
    samples = organ.samples.points.astype(float)
    distances = ops.knn(samples, points, 1)[0][:, 0]
    near = samples[distances <= max(settings.near_mm, np.sort(distances)[LEAST_CENTRES])][: settings.centres]
    nodes, centres, cloud = ((part - organ.centre) / UNIT_MM for part in (organ.lattice.nodes, near, points))
    return nodes, centres, cloud, (settings.sigma_mm / UNIT_MM) ** 2


def _in_mm(organ: Organ, points: Floats) -> Floats:
    return points * UNIT_MM + organ.centre


def _kernel(points: Floats, centres: Floats, settings: Settings) -> Floats:
    return np.exp(-cdist(points, centres, "sqeuclidean") / (2 * (settings.width_mm / UNIT_MM) ** 2))


def _variance(moved: Floats, cloud: Floats, shares: Any) -> float:
    """The mean squared distance along an axis between points and the centres that explain them."""
    squares = shares.pt1 @ np.vecdot(cloud, cloud) - 2 * np.vdot(shares.px, moved) + shares.p1 @ np.vecdot(moved, moved)
    return float(max(squares / (3 * shares.n_p), (LEAST_SIGMA_MM / UNIT_MM) ** 2))
