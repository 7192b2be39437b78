"""Find the poses in which a capture could lie on the organ, with no start."""

import numpy as np

from navlib.arrays import Floats, Indices
from navlib.registration import poses
from navlib.registration.capture import Capture
from navlib.registration.matching import kernel
from navlib.registration.organ import Organ
from navlib.registration.samples import GRID_MM, frames_around

PLACES = 240
SPINS = 9
ANCHORS = 4
ANCHOR_RADIUS_MM = 25.0
# (points, robust scale in mm of each step, starts kept)
ROUNDS = ((32, (20.0, 14.0, 10.0), 1200), (64, (10.0, 8.0, 6.0), 400), (128, (6.0, 6.0, 5.0), 300))
DISTINCT_MM = 12.0
FOUND = 48


def search(organ: Organ, capture: Capture) -> Floats:
    """The poses that the hints suggest, then distinct rigid fits, best first. Model to patient."""
    samples, middle = organ.samples, capture.outline.mean(axis=0)
    points, normals = capture.outline - middle, samples.normals
    planes = np.column_stack([normals, np.vecdot(normals, samples.points - samples.grid_origin)]).astype(np.float32)
    rotations, shifts = _starts(organ, points, None if capture.sensor is None else capture.sensor - middle)
    shifts -= samples.grid_origin

    def to_patient() -> Floats:
        return poses.compose(rotations.mT, middle - ((shifts + samples.grid_origin)[:, None] @ rotations)[:, 0])

    for size, scales, keep in ROUNDS:
        columns = np.ascontiguousarray(points[:size].T, np.float32)
        costs = _settle(rotations, shifts, columns, samples.grid, planes, np.array(scales, np.float32))
        if len(capture.landmarks):
            placed = poses.apply(to_patient(), capture.landmarks[:8, 0])
            costs -= 0.3 * size * np.mean(1 / (1 + np.sum((placed - capture.landmarks[:8, 1]) ** 2, 2) / 30**2), 1)
        best = np.argsort(costs, kind="stable")[:keep]
        rotations, shifts = rotations[best], shifts[best]
    found = to_patient()
    found = found[distinct(poses.apply_inverse(found, capture.outline[:8]), DISTINCT_MM, FOUND)]
    return np.concatenate([capture.hinted_poses(), found])


def distinct(placements: Floats, apart: float, count: int) -> Indices:
    """The first `count` placements of the same points that lie `apart` mm RMS from all chosen before."""
    flat = placements.reshape(len(placements), -1) / np.sqrt(placements.shape[1])
    squares = np.vecdot(flat, flat)
    far = squares[:, None] + squares - 2 * flat @ flat.T > apart**2
    chosen, free = [], np.ones(len(flat), bool)
    while free.any() and len(chosen) < count:
        chosen.append(free.argmax())
        free &= far[chosen[-1]]
    return np.array(chosen)


def _starts(organ: Organ, points: Floats, sensor: Floats | None) -> tuple[Floats, Floats]:
    """Lay a flat, central spot of the capture on each place of the organ, at each spin and either way up."""
    central = points[:60][np.argsort(np.linalg.norm(points[:60] - np.median(points, axis=0), axis=1))[:16]]
    near = np.linalg.norm(points - central[:, None], axis=2) < ANCHOR_RADIUS_MM
    spots = near @ points / near.sum(axis=1, keepdims=True)
    offsets = (points - spots[:, None]) * near[..., None]
    variances, axes = np.linalg.eigh(offsets.mT @ offsets)
    # Several spots take turns, because any one of them may lie on an instrument.
    flattest = np.argsort((variances[:, 0] + 1) / (variances[:, 1] + 1))[:ANCHORS]
    spots, normals = spots[flattest], axes[flattest, :, 0]
    # Signs come from the points themselves, so that the starts move with the capture.
    normals *= np.where(np.vecdot(normals, spots if sensor is None else sensor - spots) < 0, -1, 1)[:, None]
    across = axes[flattest, :, 2]
    across *= np.where(np.vecdot(across, points[1] - spots) < 0, -1, 1)[:, None]
    spot_frames = np.stack([across, np.cross(normals, across), normals], axis=1)

    twists = np.zeros((SPINS, 6))
    twists[:, 2] = np.arange(SPINS) * 2 * np.pi / SPINS
    spins = poses.turned(twists, np.zeros(3))[:, :3, :3]
    if sensor is None:
        spins = np.concatenate([spins, spins * [1, -1, -1]])
    turn = np.arange(PLACES) % len(spots)
    place_frames = frames_around(organ.samples.normals[:PLACES].astype(float))
    rotations = place_frames.mT[:, None] @ spins @ spot_frames[turn, None]
    shifts = organ.samples.points[:PLACES, None] - (rotations @ spots[turn, None, :, None])[..., 0]
    return rotations.reshape(-1, 3, 3), shifts.reshape(-1, 3)


@kernel
def _settle(rotations: Floats, shifts: Floats, points: Floats, grid: Indices, planes: Floats, scales: Floats) -> Floats:
    """Take robust point-to-plane steps from each start, in place, and return the costs at which they end."""
    size = points.shape[1]
    costs = np.empty(len(rotations), np.float32)
    rows = np.empty((7, size), np.float32)  # the Jacobian's six columns, then the residual
    weights = np.empty(size, np.float32)
    voxels = np.empty(size, np.uint32)
    moved = np.empty((3, size), np.float32)
    system = np.empty((6, 7))
    one, per_mm, nearest = np.float32(1), np.float32(1 / GRID_MM), grid.ravel()
    for h in range(len(rotations)):
        rotation, shift = rotations[h], shifts[h]
        for step in range(len(scales) + 1):
            sx, sy, sz = np.float32(shift[0]), np.float32(shift[1]), np.float32(shift[2])
            voxels[:] = 0
            for axis in range(3):
                a, b, c = np.float32(rotation[axis, 0]), np.float32(rotation[axis, 1]), np.float32(rotation[axis, 2])
                start, length = np.float32(shift[axis]) * per_mm + np.float32(0.5), np.uint32(grid.shape[axis])
                last = np.float32(length - 1)
                for i in range(size):
                    moved[axis, i] = a * points[0, i] + b * points[1, i] + c * points[2, i]
                    voxel = np.int32(min(max(moved[axis, i] * per_mm + start, np.float32(0)), last))
                    voxels[i] = voxels[i] * length + np.uint32(voxel)
            for i in range(size):
                sample = np.uint16(nearest[voxels[i]])
                for k in range(4):
                    rows[3 + k, i] = planes[sample, k]
            scale = scales[min(step, len(scales) - 1)]
            inverse_square, total = one / (scale * scale), np.float32(0)
            for i in range(size):
                x, y, z, nx, ny, nz = moved[0, i], moved[1, i], moved[2, i], rows[3, i], rows[4, i], rows[5, i]
                rows[0, i], rows[1, i], rows[2, i] = y * nz - z * ny, z * nx - x * nz, x * ny - y * nx
                residual = rows[6, i] - (nx * (x + sx) + ny * (y + sy) + nz * (z + sz))
                rows[6, i] = residual
                weights[i] = one / (one + residual * residual * inverse_square)
                total += weights[i]
            if step == len(scales):
                costs[h] = -total
                break
            for j in range(6):
                for k in range(j, 7):
                    total = np.float32(0)
                    for i in range(size):
                        total += weights[i] * rows[j, i] * rows[k, i]
                    system[j, k] = total
                system[j, j] += size * (4.0 if j < 3 else 0.003)  # damping, for captures that can slide
            _solve(system)
            _turn(rotation, system[0, 6], system[1, 6], system[2, 6])
            for axis in range(3):
                shift[axis] += system[3 + axis, 6]
    return costs


@kernel
def _solve(system: Floats) -> None:
    """Solve a symmetric 6x6 system, given by its upper triangle, into its last column."""
    for j in range(6):
        for k in range(j + 1, 6):
            factor = system[j, k] / system[j, j]
            for column in range(k, 7):
                system[k, column] -= factor * system[j, column]
    for j in range(5, -1, -1):
        for k in range(j + 1, 6):
            system[j, 6] -= system[j, k] * system[k, 6]
        system[j, 6] /= system[j, j]


@kernel
def _turn(rotation: Floats, wx: float, wy: float, wz: float) -> None:
    """Turn each column by the Cayley rotation of a rotation vector."""
    gain = 1 / (1 + (wx * wx + wy * wy + wz * wz) / 4)
    for k in range(3):
        x, y, z = rotation[0, k], rotation[1, k], rotation[2, k]
        cx, cy, cz = wy * z - wz * y, wz * x - wx * z, wx * y - wy * x
        rotation[0, k] += gain * (cx + (wy * cz - wz * cy) / 2)
        rotation[1, k] += gain * (cy + (wz * cx - wx * cz) / 2)
        rotation[2, k] += gain * (cz + (wx * cy - wy * cx) / 2)
