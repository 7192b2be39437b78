"""A warp's inverse on a regular grid, and images resampled through it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from navlib import poses
from navlib._runtime.threads import split_range
from navlib.arrays import Floats, Indices
from navlib.simulation.lattice import CORNERS, shape_functions, weighted_rows
from navlib.transform.newton import inlined, kernel, newton_shift, trilinear, vector_at
from navlib.transform.warp import Warp

SPACINGS_MM = (2.0, 1.5, 1.15, 0.9)
AIM_MM = 0.085  # at the points that judge a grid, so that it is within 0.1 mm between them too
SLACK_MM = 0.05
FOLD_MM = 0.5  # a point that is missed by more shares its place with another, and no grid serves both
JUDGING = 5  # one point in so many judges a grid, and does not shape it
MARGIN_MM = 12.0
SEED_MM = 4.0
KNOT_MM = 6.0
BEND_MM = 0.06  # a second difference between knots, which leaves an error of about half of it at worst
_SOLVED = 5e-4  # in cells of the lattice: about 0.005 mm
_ROWS = 32  # traced at a time, which stay in the processor's cache
_VOXEL_TYPES = ("u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8")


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

    def even_out(self, points: Floats, shifts: Floats) -> None:
        """The warp has creases, which linear interpolation rounds off to one side. Share that error between both."""
        misses = shifts - self.at(points)
        sizes = np.linalg.norm(misses, axis=1)
        creased = (sizes > SLACK_MM / 2) & (sizes < FOLD_MM)
        cells, places = np.divmod((points[creased] - self.origin)[:, ::-1] / self.spacing, 1)
        corners = np.ravel_multi_index(tuple((cells.astype(int)[:, None] + CORNERS).T), self.shifts.shape[:3]).T
        nodes, columns = np.unique(corners, return_inverse=True)
        weights = weighted_rows(shape_functions(places), columns.reshape(-1, 8), len(nodes))
        misses, changes = misses[creased], np.zeros((len(nodes), 3))
        for _ in range(40):
            left = misses - weights @ changes
            excess = 1 - SLACK_MM / np.linalg.norm(left, axis=1, keepdims=True).clip(SLACK_MM)
            changes += weights.T @ (left * excess) / (weights.T @ (excess > 0) + 1e-3)
        self.shifts[np.unravel_index(nodes, self.shifts.shape[:3])] += changes


class Inverter:
    """Inverts one warp in bulk. In a fold, which has no inverse, the nearest tissue wins, and nothing fails."""

    def __init__(self, warp: Warp) -> None:
        self._warp, self._forward = warp, warp.cell_field.astype(np.float32)
        grid = warp.lattice.origin + warp.lattice.spacing * np.indices(warp.lattice.shape).T.reshape(-1, 3)
        self._moved_grid, self._moved_tissue = warp.deform(grid), warp.deform(warp.tissue)

    def field(self, points: Floats) -> InverseField:
        """Around the organ, on a grid that is fine enough for a dense sample of the model."""
        moved, judging = self._warp.deform(points), np.arange(len(points)) % JUDGING == 0
        for spacing in SPACINGS_MM:
            field = self._solved(self._moved_tissue, spacing)
            field.even_out(moved[~judging], (points - moved)[~judging])
            errors = np.linalg.norm(moved[judging] + field.at(moved[judging]) - points[judging], axis=1)
            if errors.max() < AIM_MM:
                break
        return field

    def resample(self, voxels: Any, source: Floats, out: Any, target: Floats, labels: bool) -> None:
        """Fill `out` from `voxels`, both (z, y, x, layer). The matrices take their indices to model and patient."""
        from scipy import ndimage

        lattice, seeds = self._warp.lattice, self._solved(self._moved_grid, SEED_MM)
        cells = poses.compose(lattice.spacing * np.eye(3), lattice.origin)
        to_cells = np.linalg.inv(self._warp.pose @ cells) @ target
        to_seeds = np.linalg.inv(poses.compose(seeds.spacing * np.eye(3), seeds.origin)) @ cells
        shifts = seeds.shifts / np.float32(lattice.spacing)
        far = np.ones(shifts.shape[:3], bool)
        far[tuple(np.rint((self._moved_tissue - seeds.origin) / seeds.spacing).astype(int).T[::-1])] = False
        near = ndimage.distance_transform_edt(far, seeds.spacing) < MARGIN_MM
        trace = shifts, near, self._forward, np.stack([to_cells, to_seeds, np.linalg.inv(source) @ cells])
        step = max(int(KNOT_MM / np.linalg.norm(target[:3, 0])), 1)
        straight = BEND_MM / np.linalg.norm(source[:3, :3], axis=0)
        split_range(_resample, len(out), out, voxels, trace, step, straight, labels)

    def _solved(self, around: Floats, spacing: float) -> InverseField:
        lattice, origin = self._warp.lattice, around.min(axis=0) - MARGIN_MM
        shape = np.ceil((np.ptp(around, axis=0) + 2 * MARGIN_MM) / spacing).astype(int)[::-1] + 1
        known = (self._warp.tissue - self._moved_tissue) / lattice.spacing
        shifts = _seeds((self._moved_tissue - origin) / spacing, known, shape, round(SEED_MM / spacing))
        start, step = (origin - lattice.origin) / lattice.spacing, spacing / lattice.spacing
        split_range(_solve, len(shifts), shifts, self._forward, start, step)
        shifts *= lattice.spacing
        return InverseField(origin, spacing, shifts)


def _seeds(places: Floats, shifts: Floats, shape: Indices, step: int) -> Floats:
    """The shift of the nearest tissue, at every grid point."""
    from scipy import ndimage

    nearest = np.full(shape // step + 2, -1, np.int32)
    nearest[tuple(np.rint(places[:, ::-1] / step).astype(int).T)] = np.arange(len(places))
    nearest = nearest[tuple(ndimage.distance_transform_edt(nearest < 0, return_distances=False, return_indices=True))]
    return shifts.astype(np.float32)[nearest[np.ix_(*((np.arange(side) + step // 2) // step for side in shape))]]


@kernel
def _solve(first: int, last: int, shifts: Floats, forward: Floats, start: Floats, step: float) -> None:
    for k in range(first, last):
        for j in range(shifts.shape[1]):
            for i in range(shifts.shape[2]):
                x, y, z = start[0] + step * i, start[1] + step * j, start[2] + step * k
                seed = (np.float64(shifts[k, j, i, 0]), np.float64(shifts[k, j, i, 1]), np.float64(shifts[k, j, i, 2]))
                shifts[k, j, i, 0], shifts[k, j, i, 1], shifts[k, j, i, 2] = newton_shift(
                    forward, x, y, z, seed, _SOLVED
                )


@inlined
def _affine(m: Floats, n: int, x: float, y: float, z: float) -> tuple[float, float, float]:
    return (
        m[n, 0, 0] * x + m[n, 0, 1] * y + m[n, 0, 2] * z + m[n, 0, 3],
        m[n, 1, 0] * x + m[n, 1, 1] * y + m[n, 1, 2] * z + m[n, 1, 3],
        m[n, 2, 0] * x + m[n, 2, 1] * y + m[n, 2, 2] * z + m[n, 2, 3],
    )


@inlined
def _nearest(place: float) -> Any:
    return np.uint64(int(place + 0.5))


@inlined
def _holds(values: Any, x: float, y: float, z: float) -> bool:
    return -0.5 < x < values.shape[2] - 0.5 and -0.5 < y < values.shape[1] - 0.5 and -0.5 < z < values.shape[0] - 0.5


@inlined
def _traced(
    seeds: Floats, near: Any, forward: Floats, matrices: Floats, i: int, j: int, k: int
) -> tuple[tuple[float, float, float], bool]:
    """The model's voxel that an output voxel shows, and whether it is near enough to tissue to be solved for."""
    x, y, z = _affine(matrices, 0, i, j, k)
    a, b, c = _affine(matrices, 1, x, y, z)
    shift = vector_at(seeds, a, b, c)
    solved = _holds(seeds, a, b, c) and near[_nearest(c), _nearest(b), _nearest(a)]
    if solved:
        shift = newton_shift(forward, x, y, z, shift, _SOLVED)
    return _affine(matrices, 2, x + shift[0], y + shift[1], z + shift[2]), solved


@inlined
def _trace_row(row: Floats, trace: Any, j: int, k: int, step: int, straight: Floats) -> None:
    """Trace every few voxels, and those between them only where tissue bends the row by more than `straight`."""
    seeds, near, forward, matrices = trace
    for i in range(0, len(row), step):
        (row[i, 0], row[i, 1], row[i, 2]), row[i, 3] = _traced(seeds, near, forward, matrices, i, j, k)
    for start in range(0, len(row) - 1, step):
        bent = False
        if row[start, 3] and row[start + step, 3]:
            for knot in (max(start, step), min(start + step, len(row) - 1 - step)):
                for n in range(3):
                    bent |= abs(row[knot - step, n] - 2 * row[knot, n] + row[knot + step, n]) > straight[n]
        if bent:
            for i in range(start + 1, start + step):
                row[i, 0], row[i, 1], row[i, 2] = _traced(seeds, near, forward, matrices, i, j, k)[0]
            continue
        first, last = np.uint64(start), np.uint64(start + step)
        x, y, z = row[first, 0], row[first, 1], row[first, 2]
        dx, dy, dz = (row[last, 0] - x) / step, (row[last, 1] - y) / step, (row[last, 2] - z) / step
        for at in range(first + np.uint64(1), last):
            x, y, z = x + dx, y + dy, z + dz
            row[at, 0], row[at, 1], row[at, 2] = x, y, z


@kernel
def _trace_rows(rows: Floats, trace: Any, top: int, k: int, step: int, straight: Floats) -> None:
    for j in range(len(rows)):
        _trace_row(rows[j], trace, top + j, k, step, straight)


@kernel
def _fill_rows(out: Any, voxels: Any, rows: Floats, labels: bool, whole: bool) -> None:
    """Apart from the tracing, which is slow to compile, since there is one of these for each type of voxel."""
    for j in range(len(out)):
        for layer in range(out.shape[2]):
            for i in range(out.shape[1]):
                x, y, z = rows[j, i, 0], rows[j, i, 1], rows[j, i, 2]
                if not _holds(voxels, x, y, z):
                    continue
                if labels:
                    out[j, i, layer] = voxels[_nearest(z), _nearest(y), _nearest(x), layer]
                else:
                    value = trilinear(voxels, x, y, z, layer)
                    out[j, i, layer] = np.floor(value + 0.5) if whole else value


def _resample(
    first: int, last: int, out: Any, voxels: Any, trace: Any, step: int, straight: Floats, labels: bool
) -> None:
    voxels = voxels.view()
    voxels.flags.writeable = False  # as SimpleITK's are
    rows = np.empty((_ROWS, (out.shape[2] // step + 2) * step + 1, 4))
    for k in range(first, last):
        for top in range(0, out.shape[1], _ROWS):
            block = out[k, top : top + _ROWS]
            _trace_rows(rows[: len(block)], trace, top, k, step, straight)
            _fill_rows(block, voxels, rows, labels, out.dtype.kind != "f")


def compile_kernels() -> None:
    field = np.zeros((2, 2, 2, 3), np.float32)
    _solve(0, 1, field.copy(), field, np.zeros(3), 1.0)
    trace = field, np.zeros((2, 2, 2), bool), field, np.stack(3 * [np.eye(4)])
    for kind in _VOXEL_TYPES:
        _resample(0, 1, np.zeros((1, 1, 1, 1), kind), np.zeros((2, 2, 2, 1), kind), trace, 1, np.ones(3), False)
