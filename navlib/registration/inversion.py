"""A warp's inverse on a regular grid, and images resampled through it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import njit

from navlib import poses
from navlib.arrays import Floats, Indices
from navlib.ops.threads import split_range
from navlib.registration.warp import Warp

COARSEST_MM, FINEST_MM = 2.0, 0.7
AIM_MM = 0.09  # the warp has creases, which a grid's linear interpolation rounds off
SURFACE_SHARE = 0.999  # the sharpest lie at thin rims, and would need a grid of gigabytes
MARGIN_MM = 12.0
SEED_MM = 4.0
_SOLVED = 5e-4  # in cells of the lattice: about 0.005 mm


@dataclass(frozen=True, eq=False)
class InverseField:
    """The patient's point pose(y) came from the model's y + shift(y)."""

    origin: Floats
    spacing: float
    shifts: Floats  # (z, y, x, 3), as ITK stores them

    def at(self, points: Floats) -> Floats:
        from scipy import ndimage

        places = ((points - self.origin) / self.spacing).T[::-1]
        return np.column_stack([ndimage.map_coordinates(self.shifts[..., n], places, order=1) for n in range(3)])


class Inverter:
    """Inverts one warp in bulk. In a fold, which has no inverse, the nearest tissue wins, and nothing fails."""

    def __init__(self, warp: Warp) -> None:
        self._warp, lattice = warp, warp.lattice
        grid = lattice.origin + lattice.spacing * np.indices(lattice.shape).T
        self._moved_grid, self._moved_tissue = self._deform(grid.reshape(-1, 3)), self._deform(warp.tissue)
        moves = (self._moved_grid.reshape(grid.shape) - grid) / lattice.spacing
        self._forward = np.ascontiguousarray(moves, np.float32)

    def field(self, inner: Floats, surface: Floats) -> InverseField:
        """Around the organ, on a grid that is fine enough for these points of the model."""
        points, spacing = np.vstack([inner, surface]), COARSEST_MM
        moved = self._deform(points)
        while True:
            field = self._solved(self._moved_tissue, spacing)
            errors = np.linalg.norm(moved + field.at(moved) - points, axis=1)
            error = float(max(errors[: len(inner)].max(), np.quantile(errors[len(inner) :], SURFACE_SHARE)))
            if error < AIM_MM or spacing == FINEST_MM:
                return field
            spacing = max(0.9 * spacing * AIM_MM / error, FINEST_MM)

    def resample(self, voxels: Any, source: Floats, out: Any, target: Floats, labels: bool) -> None:
        """Fill `out` from `voxels`, both (z, y, x, layer). The matrices take their indices to model and patient."""
        lattice, seeds = self._warp.lattice, self._solved(self._moved_grid, COARSEST_MM)
        cells = poses.compose(lattice.spacing * np.eye(3), lattice.origin)
        to_cells = np.linalg.inv(self._warp.pose @ cells) @ target
        to_seeds = np.linalg.inv(poses.compose(seeds.spacing * np.eye(3), seeds.origin)) @ cells
        shifts, whole = seeds.shifts / np.float32(lattice.spacing), out.dtype.kind != "f"
        matrices = to_cells, to_seeds, np.linalg.inv(source) @ cells
        split_range(_resample, len(out), out, voxels, shifts, self._forward, *matrices, labels, whole)

    def _solved(self, around: Floats, spacing: float) -> InverseField:
        lattice, origin = self._warp.lattice, around.min(axis=0) - MARGIN_MM
        shape = np.ceil((np.ptp(around, axis=0) + 2 * MARGIN_MM) / spacing).astype(int)[::-1] + 1
        known = (self._warp.tissue - self._moved_tissue) / lattice.spacing
        shifts = _seeds((self._moved_tissue - origin) / spacing, known, shape, round(SEED_MM / spacing))
        start, step = (origin - lattice.origin) / lattice.spacing, spacing / lattice.spacing
        split_range(_solve, len(shifts), shifts, self._forward, start, step)
        shifts *= lattice.spacing
        return InverseField(origin, spacing, shifts)

    def _deform(self, points: Floats) -> Floats:
        return poses.apply_inverse(self._warp.pose, self._warp.forward(points))


def _seeds(places: Floats, shifts: Floats, shape: Indices, step: int) -> Floats:
    """The shift of the nearest tissue, at every grid point."""
    from scipy import ndimage

    nearest = np.full(shape // step + 2, -1, np.int32)
    nearest[tuple(np.rint(places[:, ::-1] / step).astype(int).T)] = np.arange(len(places))
    nearest = nearest[tuple(ndimage.distance_transform_edt(nearest < 0, return_distances=False, return_indices=True))]
    return shifts.astype(np.float32)[nearest[np.ix_(*((np.arange(side) + step // 2) // step for side in shape))]]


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
def _improved(forward: Floats, x: float, y: float, z: float, shift: Any) -> tuple[float, float, float]:
    """A point's shift by Newton's method, in the lattice's cells. A step that overshoots is halved."""
    least, length, way = 1e30, 1.0, (0.0, 0.0, 0.0)
    for _ in range(25):
        u, v, w = shift[0] - length * way[0], shift[1] - length * way[1], shift[2] - length * way[2]
        moved = _vector(forward, x + u, y + v, z + w)
        miss = (u + moved[0], v + moved[1], w + moved[2])
        size = miss[0] ** 2 + miss[1] ** 2 + miss[2] ** 2
        if size >= least:
            length /= 2
            continue
        shift, least, length = (u, v, w), size, 1.0
        if size < _SOLVED**2:
            break
        way = _newton_step(forward, x + u, y + v, z + w, miss)
    return shift


@njit(cache=True, nogil=True, fastmath=True)
def _solve(first: int, last: int, shifts: Floats, forward: Floats, start: Floats, step: float) -> None:
    for k in range(first, last):
        for j in range(shifts.shape[1]):
            for i in range(shifts.shape[2]):
                x, y, z = start[0] + step * i, start[1] + step * j, start[2] + step * k
                seed = (np.float64(shifts[k, j, i, 0]), np.float64(shifts[k, j, i, 1]), np.float64(shifts[k, j, i, 2]))
                shifts[k, j, i, 0], shifts[k, j, i, 1], shifts[k, j, i, 2] = _improved(forward, x, y, z, seed)


@njit(inline="always")
def _affine(m: Floats, x: float, y: float, z: float) -> tuple[float, float, float]:
    return (
        m[0, 0] * x + m[0, 1] * y + m[0, 2] * z + m[0, 3],
        m[1, 0] * x + m[1, 1] * y + m[1, 2] * z + m[1, 3],
        m[2, 0] * x + m[2, 1] * y + m[2, 2] * z + m[2, 3],
    )


@njit(inline="always")
def _holds(values: Any, x: float, y: float, z: float) -> bool:
    return -0.5 < x < values.shape[2] - 0.5 and -0.5 < y < values.shape[1] - 0.5 and -0.5 < z < values.shape[0] - 0.5


@njit(cache=True, nogil=True, fastmath=True)
def _resample(
    first: int,
    last: int,
    out: Any,
    voxels: Any,
    seeds: Floats,
    forward: Floats,
    to_cells: Floats,
    to_seeds: Floats,
    to_voxels: Floats,
    labels: bool,
    whole: bool,
) -> None:
    """Each voxel near the organ is solved for itself. Farther out, the warp is that at the edge of its lattice."""
    for k in range(first, last):
        for j in range(out.shape[1]):
            for i in range(out.shape[2]):
                x, y, z = _affine(to_cells, i, j, k)
                a, b, c = _affine(to_seeds, x, y, z)
                shift = _vector(seeds, a, b, c)
                if _holds(seeds, a, b, c):
                    shift = _improved(forward, x, y, z, shift)
                x, y, z = _affine(to_voxels, x + shift[0], y + shift[1], z + shift[2])
                if not _holds(voxels, x, y, z):
                    continue
                for layer in range(out.shape[3]):
                    if labels:
                        out[k, j, i, layer] = voxels[int(z + 0.5), int(y + 0.5), int(x + 0.5), layer]
                    else:
                        value = _linear(voxels, x, y, z, layer)
                        out[k, j, i, layer] = np.floor(value + 0.5) if whole else value
