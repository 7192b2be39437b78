"""Match a shape to the standard liver, in any pose and either hand."""

from dataclasses import dataclass
from functools import cache
from itertools import permutations, product

import numpy as np

from navlib import ops
from navlib.arrays import Floats
from navlib.simulation import phantom
from navlib.simulation.fields import Grid
from navlib.simulation.sampling import unit

SIZE_MM = 110.0  # every shape is scaled to the volume of a cube with this side
PITCH_MM = 4.0
NORMAL_BLUR_MM, CURVATURE_BLUR_MM = 5.0, 14.0
POINT_COUNT = 400
NORMAL_MM = 25.0  # a radian between two normals counts as this distance
FULLNESS_MM = 100.0  # and so does the whole range of fullness
STIFFNESS = 0.3  # the cost of stretching the template, against that of missing the shape by as much
SEARCH = ((96, 100, 5), (12, 200, 5), (4, 400, 5))  # poses kept, points and steps in each round


@dataclass(frozen=True, eq=False)
class Outline:
    """Evenly spread surface points of a shape, centred and at the standard size."""

    points: Floats
    normals: Floats
    fullness: Floats  # the share of tissue around each point: low on an edge, high in a hollow
    centre: Floats
    scale: float  # the shape's millimetres in one of the standard size


@dataclass(frozen=True, eq=False)
class Match:
    """The affine map that takes the standard liver's outline closest to a shape's."""

    linear: Floats
    shift: Floats
    misfit: float  # root mean square, in millimetres at the standard size

    @property
    def directions(self) -> Floats:
        return nearest_orthogonal(self.linear)


def nearest_orthogonal(matrices: Floats) -> Floats:
    left, _, right = np.linalg.svd(matrices)
    return left @ right


def outline_of(occupancy: Floats, origin: Floats, spacing: float) -> Outline:
    from scipy import ndimage

    scale = spacing * float(occupancy.sum()) ** (1 / 3) / SIZE_MM
    step = max(round(PITCH_MM * scale / spacing), 1)
    coarse = np.pad(ndimage.uniform_filter(occupancy, step)[::step, ::step, ::step], 2)
    pitch = step * spacing / scale
    inside = coarse > 0.5
    cells = np.argwhere(inside & ~ndimage.binary_erosion(inside))
    cells = cells[np.resize(ops.farthest_points(cells.astype(float), min(POINT_COUNT, len(cells))), POINT_COUNT)]
    at = tuple(cells.T)
    slopes = np.gradient(ndimage.gaussian_filter(coarse, NORMAL_BLUR_MM / pitch, mode="constant"))
    fullness = ndimage.gaussian_filter(coarse, CURVATURE_BLUR_MM / pitch, mode="constant", truncate=2.5)[at]
    middle = np.array(ndimage.center_of_mass(coarse))
    normals = -unit(np.column_stack([slope[at] for slope in slopes]).astype(float))
    return Outline(pitch * (cells - middle), normals, fullness, origin + step * spacing * (middle - 2), scale)


@cache
def standard_outline() -> Outline:
    grid = Grid(PITCH_MM, phantom.LOW, phantom.HIGH)
    return outline_of(np.clip(0.5 - phantom.standard_liver(grid) / PITCH_MM, 0, 1), grid.low, PITCH_MM)


def match_template(shape: Outline) -> list[Match]:
    """The best matches, best first."""
    template = standard_outline()
    swaps = np.array([np.eye(3)[list(o)] * s for o in permutations(range(3)) for s in product((1, -1), repeat=3)])
    linear = _principal_axes(shape.points) @ swaps @ _principal_axes(template.points).T
    shift = np.zeros((len(linear), 3))
    for kept, count, steps in SEARCH:
        linear, shift = linear[:kept], shift[:kept]
        for _ in range(steps):
            linear, shift, cost = _step(template, shape, count, linear, shift)
        order = np.argsort(cost)
        linear, shift, cost = linear[order], shift[order], cost[order]
    return [Match(*each) for each in zip(linear, shift, np.sqrt(cost).tolist(), strict=True)]


def _principal_axes(points: Floats) -> Floats:
    return np.linalg.eigh(np.cov(points.T))[1]


def _step(
    template: Outline, shape: Outline, count: int, linear: Floats, shift: Floats
) -> tuple[Floats, Floats, Floats]:
    """Pair each point of either outline with the most alike of the other, and fit the maps to the pairs."""
    source, target = template.points[:count], shape.points[:count]
    moved = np.empty((len(linear), count, 7), np.float32)
    moved[..., :3] = source @ linear.mT + shift[:, None]
    moved[..., 3:6] = NORMAL_MM * unit(template.normals[:count] @ np.linalg.inv(linear))
    moved[..., 6] = FULLNESS_MM * template.fullness[:count]
    fixed = np.column_stack([target, NORMAL_MM * shape.normals[:count], FULLNESS_MM * shape.fullness[:count]])
    fixed = fixed.astype(np.float32)
    squared = moved @ (-2 * fixed.T)
    squared += np.vecdot(moved, moved)[..., None]
    squared += np.vecdot(fixed, fixed)
    cost = (squared.min(axis=2).mean(axis=1) + squared.min(axis=1).mean(axis=1)) / 2
    own = np.broadcast_to(np.arange(count), (len(linear), count))
    starts, ends = source[np.hstack([own, squared.argmin(axis=1)])], target[np.hstack([squared.argmin(axis=2), own])]
    start, end = starts.mean(axis=1), ends.mean(axis=1)
    starts, ends = starts - start[:, None], ends - end[:, None]
    spread, cross = starts.mT @ starts / (2 * count), ends.mT @ starts / (2 * count)
    rigid = nearest_orthogonal(cross)
    penalty = STIFFNESS * source.var(axis=0).mean()
    linear = (cross + penalty * rigid) @ np.linalg.inv(spread + penalty * np.eye(3))
    cost = cost + penalty * np.square(linear - rigid).sum(axis=(1, 2))
    return linear, end - np.vecdot(linear, start[:, None]), cost
