"""A warp's inverse on a regular grid, and images resampled through it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import njit

from navlib import poses
from navlib.arrays import Floats, Indices
from navlib.ops.threads import split_range
from navlib.registration.warp import Warp

TOLERANCE_MM = 0.07  # of the field's linear interpolation, in tissue
SPACINGS_MM = (2.0, 1.4, 1.0)
MARGIN_MM = 10.0
SEED_STEP = 2


@dataclass(frozen=True, eq=False)
class InverseField:
    """The patient's point pose(y) came from the model's y + shift(y). Beyond the grid, shifts are those of its edge."""

    origin: Floats
    spacing: float
    shifts: Floats  # (z, y, x, 3), as ITK stores them
    pose: Floats


def invert(warp: Warp) -> InverseField:
    """On the coarsest grid that is true to the warp. In a fold, which has no inverse, the nearest tissue wins."""
    lattice = warp.lattice
    grid = lattice.origin + lattice.spacing * np.indices(lattice.shape).T
    moved_grid = poses.apply_inverse(warp.pose, warp.forward(grid.reshape(-1, 3)))
    forward = np.ascontiguousarray((moved_grid.reshape(grid.shape) - grid) / lattice.spacing, np.float32)
    moved = poses.apply_inverse(warp.pose, warp.forward(warp.tissue))
    origin, extent = moved_grid.min(axis=0) - MARGIN_MM, np.ptp(moved_grid, axis=0) + 2 * MARGIN_MM
    for spacing in SPACINGS_MM:
        shape = np.ceil(extent / spacing).astype(int)[::-1] + 1
        places = (moved - origin) / spacing
        shifts = _seeds(places, (warp.tissue - moved) / lattice.spacing, shape)
        start, step = (origin - lattice.origin) / lattice.spacing, spacing / lattice.spacing
        split_range(_solve, len(shifts), shifts, forward, start, step, 1e-3 / lattice.spacing)
        shifts *= lattice.spacing
        errors = np.linalg.norm(moved + _interpolate(shifts, places) - warp.tissue, axis=1)
        if errors[errors < spacing].max(initial=0) < TOLERANCE_MM:  # no grid mends lobes that overlap
            break
    return InverseField(origin, spacing, shifts, warp.pose)


def resample(field: InverseField, voxels: Any, source: Floats, out: Any, target: Floats, labels: bool) -> None:
    """Fill `out` from `voxels`, both (z, y, x, layer). `source` and `target` take their indices to model and patient."""
    unposed = np.linalg.inv(field.pose) @ target
    to_field = (unposed[:3] - np.column_stack([np.zeros((3, 3)), field.origin])) / field.spacing
    to_source = np.linalg.inv(source)
    rounding = 0.5 if out.dtype.kind != "f" else 0.0
    arguments = field.shifts, to_field, (to_source @ unposed)[:3].copy(), to_source[:3, :3].copy(), labels, rounding
    split_range(_resample, len(out), out, voxels, *arguments)


def _seeds(places: Floats, shifts: Floats, shape: Indices) -> Floats:
    """The shift of the nearest tissue, at every grid point."""
    from scipy import ndimage

    nearest = np.full(shape // SEED_STEP + 1, -1, np.int32)
    nearest[tuple(np.rint(places[:, ::-1] / SEED_STEP).astype(int).T)] = np.arange(len(places))
    nearest = nearest[tuple(ndimage.distance_transform_edt(nearest < 0, return_distances=False, return_indices=True))]
    return shifts.astype(np.float32)[nearest[np.ix_(*(np.arange(side) // SEED_STEP for side in shape))]]


def _interpolate(field: Floats, places: Floats) -> Floats:
    from scipy import ndimage

    return np.column_stack([ndimage.map_coordinates(field[..., axis], places.T[::-1], order=1) for axis in range(3)])


@njit(inline="always")
def _cell(place: float, size: int) -> tuple[Any, float]:
    place = min(max(place, 0.0), size - 1.0)
    index = min(int(place), size - 2)
    return np.uint64(index), place - index


@njit(cache=True, nogil=True, fastmath=True)
def _linear(values: Any, x: float, y: float, z: float, layer: int) -> float:
    (i, a), (j, b), (k, c) = _cell(x, values.shape[2]), _cell(y, values.shape[1]), _cell(z, values.shape[0])
    one = np.uint64(1)  # unsigned indices need no test for wrapping round
    total = 0.0
    for plane, share in ((k, 1 - c), (k + one, c)):
        near = (1 - a) * values[plane, j, i, layer] + a * values[plane, j, i + one, layer]
        far = (1 - a) * values[plane, j + one, i, layer] + a * values[plane, j + one, i + one, layer]
        total += share * (near + b * (far - near))
    return total


@njit(cache=True, nogil=True, fastmath=True)
def _vector(field: Floats, x: float, y: float, z: float) -> tuple[float, float, float]:
    return _linear(field, x, y, z, 0), _linear(field, x, y, z, 1), _linear(field, x, y, z, 2)


@njit(inline="always")
def _volume(a: Any, b: Any, c: Any) -> float:
    return a[0] * (b[1] * c[2] - b[2] * c[1]) - a[1] * (b[0] * c[2] - b[2] * c[0]) + a[2] * (b[0] * c[1] - b[1] * c[0])


@njit(cache=True, nogil=True, fastmath=True)
def _newton_step(forward: Floats, x: float, y: float, z: float, miss: Any) -> tuple[float, float, float]:
    here, h = _vector(forward, x, y, z), 1e-3
    p, q, r = _vector(forward, x + h, y, z), _vector(forward, x, y + h, z), _vector(forward, x, y, z + h)
    a = (p[0] - here[0] + h, p[1] - here[1], p[2] - here[2])
    b = (q[0] - here[0], q[1] - here[1] + h, q[2] - here[2])
    c = (r[0] - here[0], r[1] - here[1], r[2] - here[2] + h)
    scale = _volume(a, b, c) / h
    if abs(scale) < 1e-3 * h * h:
        return miss[0], miss[1], miss[2]
    return _volume(miss, b, c) / scale, _volume(a, miss, c) / scale, _volume(a, b, miss) / scale


@njit(cache=True, nogil=True, fastmath=True)
def _solve(first: int, last: int, shifts: Floats, forward: Floats, start: Floats, step: float, enough: float) -> None:
    """Improve each shift by Newton's method, in the lattice's cells. A step that overshoots is halved."""
    for k in range(first, last):
        for j in range(shifts.shape[1]):
            for i in range(shifts.shape[2]):
                x, y, z = start[0] + step * i, start[1] + step * j, start[2] + step * k
                shift, least, length, way = shifts[k, j, i], 1e30, 1.0, (0.0, 0.0, 0.0)
                for _ in range(25):
                    u, v, w = shift[0] - length * way[0], shift[1] - length * way[1], shift[2] - length * way[2]
                    moved = _vector(forward, x + u, y + v, z + w)
                    miss = (u + moved[0], v + moved[1], w + moved[2])
                    size = miss[0] ** 2 + miss[1] ** 2 + miss[2] ** 2
                    if size >= least:
                        length /= 2
                        continue
                    shift[0], shift[1], shift[2], least, length = u, v, w, size, 1.0
                    if size < enough**2:
                        break
                    way = _newton_step(forward, x + u, y + v, z + w, miss)


@njit(inline="always")
def _row(matrix: Floats, row: int, x: float, y: float, z: float) -> float:
    return matrix[row, 0] * x + matrix[row, 1] * y + matrix[row, 2] * z


@njit(inline="always")
def _affine(matrix: Floats, x: float, y: float, z: float) -> tuple[float, float, float]:
    return (
        _row(matrix, 0, x, y, z) + matrix[0, 3],
        _row(matrix, 1, x, y, z) + matrix[1, 3],
        _row(matrix, 2, x, y, z) + matrix[2, 3],
    )


@njit(cache=True, nogil=True, fastmath=True)
def _resample(
    first: int,
    last: int,
    out: Any,
    voxels: Any,
    shifts: Floats,
    to_field: Floats,
    to_source: Floats,
    turn: Floats,
    labels: bool,
    rounding: float,
) -> None:
    depth, height, width, layers = voxels.shape
    for k in range(first, last):
        for j in range(out.shape[1]):
            for i in range(out.shape[2]):
                x, y, z = _affine(to_field, i, j, k)
                u, v, w = _vector(shifts, x, y, z)
                x, y, z = _affine(to_source, i, j, k)
                x, y, z = x + _row(turn, 0, u, v, w), y + _row(turn, 1, u, v, w), z + _row(turn, 2, u, v, w)
                if not (-0.5 < x < width - 0.5 and -0.5 < y < height - 0.5 and -0.5 < z < depth - 0.5):
                    continue
                for layer in range(layers):
                    if labels:
                        out[k, j, i, layer] = voxels[int(z + 0.5), int(y + 0.5), int(x + 0.5), layer]
                    else:
                        value = _linear(voxels, x, y, z, layer)
                        out[k, j, i, layer] = np.floor(value + rounding) if rounding else value
