"""Global registration: find the rigid poses in which a capture could lie on the organ, with no start."""

import numpy as np

from navlib import poses
from navlib._runtime.threads import split_range
from navlib.arrays import Floats, Indices
from navlib.model.organ import Organ
from navlib.model.samples import frames_around
from navlib.registration.coarse_icp import coarse_icp
from navlib.registration.optimiser import checked_values
from navlib.registration.problem import Problem
from navlib.registration.settings import Level, Search
from navlib.registration.state import State
from navlib.registration.terms.surface import FACING

SPINS = 9
SPOT_CANDIDATES, SPARE_SPOTS = 60, 12  # keypoints, of which the most central and then the flattest are the spots
COMPARED_POINTS = 8
LIKELY_DENSITY = 2
SPOT_RADIUS_MM = 25.0
DISTINCT_MM = 12.0
# The other terms' cost c counts as the loss of MOST_PENALTY c / (c + HALF_PENALTY_COST) of the points.
MOST_PENALTY = 0.3
HALF_PENALTY_COST = 80.0


def search_poses(problem: Problem, search: Search) -> Floats:
    """Distinct rigid fits, best first, as (k, 4, 4) poses from the model to the patient."""
    organ, samples, keypoints = problem.organ, problem.organ.samples, problem.capture.keypoints
    own_frame = _own_frame(keypoints)
    points = poses.apply_inverse(own_frame, keypoints)
    rotations, shifts, outwards = _starts(organ, points, _seeds(problem, search.seeds), search.spots)
    shifts -= samples.grid_origin

    def to_patient() -> Floats:
        return own_frame @ poses.compose(rotations.mT, -((shifts + samples.grid_origin)[:, None] @ rotations)[:, 0])

    for round_ in search.rounds:
        size = round_.level.keypoints or len(points)
        columns, costs = np.ascontiguousarray(points[:size].T, np.float32), np.empty(len(shifts), np.float32)
        fixed = columns, samples.grid, samples.grid_spacing, samples.planes, np.array(round_.kernel_scales, np.float32)
        split_range(coarse_icp, len(costs), rotations, shifts, costs, *fixed, grain=150)
        if problem.other_terms:
            state = State(
                organ, to_patient(), np.zeros((len(costs), 0)), {FACING: np.vecdot(rotations, outwards[:, None])}
            )
            level = Level(kernel_scale=round_.kernel_scales[-1], modes=0, keypoints=size)
            other = np.zeros(len(costs)) + sum(
                checked_values(term, "cost", term.search_cost(state, level), costs.shape)
                for term in problem.other_terms
            )
            costs += size * MOST_PENALTY * (1 - HALF_PENALTY_COST / (other - other.min() + HALF_PENALTY_COST))
        best = np.argsort(costs, kind="stable")[: round_.survivors]
        rotations, shifts, outwards = rotations[best], shifts[best], outwards[best]
    found = to_patient()
    return found[
        distinct(poses.apply_inverse(found, keypoints[:COMPARED_POINTS]), organ.scale * DISTINCT_MM, search.poses)
    ]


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


def _seeds(problem: Problem, count: int) -> Indices:
    """Even samples of the surface, and more of them where it is likely to be seen."""
    if problem.expectations is None:
        return np.arange(count)
    likely = problem.expectations.visibility[count : LIKELY_DENSITY * count] > problem.expectations.visibility.mean()
    return np.r_[:count, count + np.flatnonzero(likely)]


def _starts(organ: Organ, points: Floats, seeds: Indices, spot_count: int) -> tuple[Floats, Floats, Floats]:
    """Lay a flat, central spot of the capture on each seed point of the organ, at each spin and either way up.

    Return rotations and shifts, capture to model, and the side of the capture that each takes for the outside.
    """
    central = points[:SPOT_CANDIDATES][
        np.argsort(np.linalg.norm(points[:SPOT_CANDIDATES] - np.median(points, axis=0), axis=1))[
            : SPARE_SPOTS + spot_count
        ]
    ]
    near = np.linalg.norm(points - central[:, None], axis=2) < organ.scale * SPOT_RADIUS_MM
    spots = near @ points / near.sum(axis=1, keepdims=True)
    offsets = (points - spots[:, None]) * near[..., None]
    variances, axes = np.linalg.eigh(offsets.mT @ offsets)
    # Several spots take turns, because any one of them may lie on an instrument.
    flattest = np.argsort((variances[:, 0] + organ.scale**2) / (variances[:, 1] + organ.scale**2))[:spot_count]
    spots, normals = spots[flattest], axes[flattest, :, 0]
    across = axes[flattest, :, 2]
    spot_frames = np.stack([across, np.cross(normals, across), normals], axis=1)

    twists = np.zeros((SPINS, 6))
    twists[:, 2] = np.arange(SPINS) * 2 * np.pi / SPINS
    spins = poses.turned(twists, np.zeros(3))[:, :3, :3]
    spins = np.concatenate([spins, spins * [1, -1, -1]])
    turn = np.arange(len(seeds)) % len(spots)
    seed_frames = frames_around(organ.samples.normals[seeds].astype(float))
    rotations = seed_frames.mT[:, None] @ (spins @ spot_frames[:, None])[turn]
    shifts = organ.samples.points[seeds, None] - (rotations @ spots[turn, None, :, None])[..., 0]
    outwards = normals[turn, None] * spins[:, 2, 2, None]
    return rotations.reshape(-1, 3, 3), shifts.reshape(-1, 3), outwards.reshape(-1, 3)
