"""Thousands of quick rigid fits against a grid of the organ's nearest tangent planes."""

import numpy as np

from navlib._runtime import compiling
from navlib.arrays import Floats, Indices

kernel = compiling.kernel(fastmath=True, error_model="numpy")


@kernel
def coarse_icp(
    first: int,
    stop: int,
    rotations: Floats,
    shifts: Floats,
    costs: Floats,
    points: Floats,
    grid: Indices,
    spacing: float,
    planes: Floats,
    scales: Floats,
) -> None:
    """Take robust point-to-plane steps from each start, in place, and record the cost at which it ends."""
    size = points.shape[1]
    rows = np.empty((7, size), np.float32)  # the Jacobian's six columns, then the residual
    weights = np.empty(size, np.float32)
    voxels = np.empty(size, np.uint32)
    moved = np.empty((3, size), np.float32)
    system = np.empty((6, 7))
    one, per_mm, nearest = np.float32(1), np.float32(1 / spacing), grid.ravel()
    for h in range(first, stop):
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
                system[j, j] += size * (0.44 * spacing**2 if j < 3 else 0.003)  # damping, for captures that can slide
            _solve(system)
            _turn(rotation, system[0, 6], system[1, 6], system[2, 6])
            for axis in range(3):
                shift[axis] += system[3 + axis, 6]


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
