"""Find the poses in which a capture could lie on the organ, with no start."""

from dataclasses import dataclass

import numpy as np

from navlib import poses
from navlib._runtime.threads import split_range
from navlib.arrays import Floats, Indices
from navlib.model.organ import Organ
from navlib.model.samples import frames_around
from navlib.registration.capture import Capture
from navlib.registration.settling import settle


@dataclass(frozen=True)
class Effort:
    places: int
    anchors: int
    rounds: tuple[tuple[int, tuple[float, ...], int], ...]  # points, the robust scale of each step in mm, starts kept
    found: int


QUICK = Effort(240, 4, ((32, (20, 14, 10), 1200), (64, (10, 8, 6), 400), (128, (6, 6, 5), 300)), 48)
# Rigid steps drag a much deformed capture away from its true place, so this leaves the settling to the elastic fits.
THOROUGH = Effort(600, 12, ((64, (25,), 1200),), 300)
SPINS = 9
ANCHOR_RADIUS_MM = 25.0
DISTINCT_MM = 12.0
# What it costs to contradict a hint, as a share of the points that might have fitted.
SENSOR_PENALTY = 0.1
LANDMARK_PENALTY = 0.3


def search(organ: Organ, capture: Capture, effort: Effort) -> Floats:
    """The poses that the hints suggest, then distinct rigid fits, best first. Model to patient."""
    samples, own_frame = organ.samples, _own_frame(capture.outline)
    points = poses.apply_inverse(own_frame, capture.outline)
    rotations, shifts, outwards = _starts(organ, points, effort)
    penalties = np.zeros(len(shifts))
    if capture.sensor is not None:
        penalties[outwards @ poses.apply_inverse(own_frame, capture.sensor[None])[0] < 0] = SENSOR_PENALTY
    shifts -= samples.grid_origin

    def to_patient() -> Floats:
        return own_frame @ poses.compose(rotations.mT, -((shifts + samples.grid_origin)[:, None] @ rotations)[:, 0])

    for size, scales, keep in effort.rounds:
        columns = np.ascontiguousarray(points[:size].T, np.float32)
        costs = np.empty(len(shifts), np.float32)
        problem = columns, samples.grid, samples.planes, np.array(scales, np.float32)
        split_range(settle, len(costs), rotations, shifts, costs, *problem, grain=150)
        costs += size * penalties
        if len(capture.landmarks):
            costs += size * _landmark_penalties(to_patient(), capture.landmarks[:8])
        best = np.argsort(costs, kind="stable")[:keep]
        rotations, shifts, penalties = rotations[best], shifts[best], penalties[best]
    found = to_patient()
    found = found[distinct(poses.apply_inverse(found, capture.outline[:8]), DISTINCT_MM, effort.found)]
    return np.concatenate([capture.hinted_poses(), found])


def distinct(placements: Floats, apart: float, count: int) -> Indices:
    """The first `count` placements of the same points that lie `apart` mm RMS from all chosen before."""
    flat = placements.reshape(len(placements), -1) / np.sqrt(placements.shape[1])
    squares = np.vecdot(flat, flat)
    far = squares[:, None] + squares - 2 * flat @ flat.T > apart**2
    chosen: list[int] = []
    free = np.ones(len(flat), bool)
    while free.any() and len(chosen) < count:
        chosen.append(int(free.argmax()))
        free &= far[chosen[-1]]
    return np.array(chosen)


def _own_frame(points: Floats) -> Floats:
    """Axes that move with the points. Working in them, even the search's rounding is the same in every pose."""
    rotation = poses.best_fit(np.eye(3), np.resize(points, (3, 3)))[:3, :3]
    return poses.compose(rotation, points.mean(axis=0))


def _landmark_penalties(to_patient: Floats, landmarks: Floats) -> Floats:
    squared = np.sum((poses.apply(to_patient, landmarks[:, 0]) - landmarks[:, 1]) ** 2, axis=2)
    return LANDMARK_PENALTY * np.mean(squared / (squared + 30**2), axis=1)


def _starts(organ: Organ, points: Floats, effort: Effort) -> tuple[Floats, Floats, Floats]:
    """Lay a flat, central spot of the capture on each place of the organ, at each spin and either way up.

    Return rotations and shifts, capture to model, and the side of the capture that each takes for the outside.
    """
    central = points[:60][
        np.argsort(np.linalg.norm(points[:60] - np.median(points, axis=0), axis=1))[: 12 + effort.anchors]
    ]
    near = np.linalg.norm(points - central[:, None], axis=2) < ANCHOR_RADIUS_MM
    spots = near @ points / near.sum(axis=1, keepdims=True)
    offsets = (points - spots[:, None]) * near[..., None]
    variances, axes = np.linalg.eigh(offsets.mT @ offsets)
    # Several spots take turns, because any one of them may lie on an instrument.
    flattest = np.argsort((variances[:, 0] + 1) / (variances[:, 1] + 1))[: effort.anchors]
    spots, normals = spots[flattest], axes[flattest, :, 0]
    across = axes[flattest, :, 2]
    spot_frames = np.stack([across, np.cross(normals, across), normals], axis=1)

    twists = np.zeros((SPINS, 6))
    twists[:, 2] = np.arange(SPINS) * 2 * np.pi / SPINS
    spins = poses.turned(twists, np.zeros(3))[:, :3, :3]
    spins = np.concatenate([spins, spins * [1, -1, -1]])
    turn = np.arange(effort.places) % len(spots)
    place_frames = frames_around(organ.samples.normals[: effort.places].astype(float))
    rotations = place_frames.mT[:, None] @ (spins @ spot_frames[:, None])[turn]
    shifts = organ.samples.points[: effort.places, None] - (rotations @ spots[turn, None, :, None])[..., 0]
    outwards = normals[turn, None] * spins[:, 2, 2, None]
    return rotations.reshape(-1, 3, 3), shifts.reshape(-1, 3), outwards.reshape(-1, 3)
