"""Rigid motions as 4x4 matrices, alone or in stacks."""

import numpy as np

from navlib.arrays import Floats


def compose(rotations: Floats, shifts: Floats) -> Floats:
    poses = np.zeros((*rotations.shape[:-2], 4, 4))
    poses[..., :3, :3], poses[..., :3, 3], poses[..., 3, 3] = rotations, shifts, 1
    return poses


def apply(poses: Floats, points: Floats) -> Floats:
    return points @ poses[..., :3, :3].mT + poses[..., None, :3, 3]


def apply_inverse(poses: Floats, points: Floats) -> Floats:
    return (points - poses[..., None, :3, 3]) @ np.ascontiguousarray(poses[..., :3, :3])


def cross_matrices(vectors: Floats) -> Floats:
    """The matrices of v x ."""
    matrices = np.zeros((*vectors.shape, 3))
    matrices[..., (2, 0, 1), (1, 2, 0)] = vectors
    return matrices - matrices.mT


def turned(twists: Floats, centre: Floats) -> Floats:
    """The motions that twists (a rotation vector, then a shift) make about a centre."""
    angles = np.linalg.norm(twists[..., :3], axis=-1)[..., None, None] + 1e-30
    axes = cross_matrices(twists[..., :3]) / angles
    rotations = np.eye(3) + np.sin(angles) * axes + (1 - np.cos(angles)) * (axes @ axes)
    return compose(rotations, centre + twists[..., 3:] - rotations @ centre)


def twist_jacobians(arms: Floats) -> Floats:
    """(..., 3, 6) how a twist moves the points at these offsets from its centre."""
    return np.concatenate([-cross_matrices(arms), np.broadcast_to(np.eye(3), (*arms.shape, 3))], axis=-1)


def best_fit(source: Floats, target: Floats, shares: Floats | None = None) -> Floats:
    """The rigid motion that takes paired points closest to their partners (Kabsch). Their shares sum to 1."""
    shares = np.full(len(source), 1 / len(source)) if shares is None else shares
    source_centre, target_centre = shares @ source, shares @ target
    left, _, right = np.linalg.svd((target - target_centre).T * shares @ (source - source_centre))
    rotation = left * [1, 1, np.linalg.det(left @ right)] @ right
    return compose(rotation, target_centre - rotation @ source_centre)
