"""Invert a trilinear displacement field u by Newton's method. Fields are (z, y, x, 3), and lengths are in cells."""

from typing import Any

import numpy as np
from numba import njit

from navlib._runtime import compiling
from navlib.arrays import Floats

kernel = compiling.kernel(fastmath=True, error_model="numpy")
inlined = njit(fastmath=True, error_model="numpy", forceinline=True)


@inlined
def _cell(place: float, size: int) -> tuple[Any, float]:
    place = min(max(place, 0.0), size - 1.0)
    index = min(int(place), size - 2)
    return np.uint64(index), place - index


@inlined
def trilinear(values: Any, x: float, y: float, z: float, layer: int) -> float:
    (i, a), (j, b), (k, c) = _cell(x, values.shape[2]), _cell(y, values.shape[1]), _cell(z, values.shape[0])
    one = np.uint64(1)  # unsigned indices need no test for wrapping round
    total = 0.0
    for plane, share in ((k, 1 - c), (k + one, c)):
        near = (1 - a) * values[plane, j, i, layer] + a * values[plane, j, i + one, layer]
        far = (1 - a) * values[plane, j + one, i, layer] + a * values[plane, j + one, i + one, layer]
        total += share * (near + b * (far - near))
    return total


@inlined
def vector_at(field: Floats, x: float, y: float, z: float) -> tuple[float, float, float]:
    return trilinear(field, x, y, z, 0), trilinear(field, x, y, z, 1), trilinear(field, x, y, z, 2)


@inlined
def _volume(a: Any, b: Any, c: Any) -> float:
    return a[0] * (b[1] * c[2] - b[2] * c[1]) - a[1] * (b[0] * c[2] - b[2] * c[0]) + a[2] * (b[0] * c[1] - b[1] * c[0])


@inlined
def _with_slopes(values: Floats, x: float, y: float, z: float, layer: int) -> tuple[float, Any]:
    """`trilinear` and its gradient."""
    (i, a), (j, b), (k, c) = _cell(x, values.shape[2]), _cell(y, values.shape[1]), _cell(z, values.shape[0])
    one = np.uint64(1)
    value = along_x = along_y = along_z = 0.0
    for plane, share, sign in ((k, 1 - c, -1.0), (k + one, c, 1.0)):
        near, far = values[plane, j, i, layer], values[plane, j + one, i, layer]
        near_rise, far_rise = values[plane, j, i + one, layer] - near, values[plane, j + one, i + one, layer] - far
        rise = far - near + a * (far_rise - near_rise)
        level = near + a * near_rise + b * rise
        value, along_z = value + share * level, along_z + sign * level
        along_x, along_y = along_x + share * (near_rise + b * (far_rise - near_rise)), along_y + share * rise
    within = 0 < x < values.shape[2] - 1, 0 < y < values.shape[1] - 1, 0 < z < values.shape[0] - 1
    return value, (along_x * within[0], along_y * within[1], along_z * within[2])


@inlined
def newton_shift(
    forward: Floats, x: float, y: float, z: float, shift: Any, tolerance: float
) -> tuple[float, float, float]:
    """Solve s + u(y + s) = 0 for the shift s of the point y, from a guess. A step that overshoots is halved."""
    least, length, way = 1e30, 1.0, (0.0, 0.0, 0.0)
    for _ in range(25):
        u, v, w = shift[0] - length * way[0], shift[1] - length * way[1], shift[2] - length * way[2]
        p, dp = _with_slopes(forward, x + u, y + v, z + w, 0)
        q, dq = _with_slopes(forward, x + u, y + v, z + w, 1)
        r, dr = _with_slopes(forward, x + u, y + v, z + w, 2)
        miss = (u + p, v + q, w + r)
        size = miss[0] ** 2 + miss[1] ** 2 + miss[2] ** 2
        if size >= least:
            length /= 2
            continue
        shift, least, length, way = (u, v, w), size, 1.0, miss
        if size < tolerance**2:
            break
        a, b, c = (dp[0] + 1, dq[0], dr[0]), (dp[1], dq[1] + 1, dr[1]), (dp[2], dq[2], dr[2] + 1)
        scale = _volume(a, b, c)
        if abs(scale) > 1e-3:
            way = _volume(miss, b, c) / scale, _volume(a, miss, c) / scale, _volume(a, b, miss) / scale
    return shift


@kernel
def solve_points(forward: Floats, points: Floats, shifts: Floats, tolerance: float) -> None:
    """Improve each point's shift in place."""
    for i in range(len(points)):
        guess = shifts[i, 0], shifts[i, 1], shifts[i, 2]
        shifts[i, 0], shifts[i, 1], shifts[i, 2] = newton_shift(
            forward, points[i, 0], points[i, 1], points[i, 2], guess, tolerance
        )
