"""Match a shape to the standard liver, in any pose and of either hand.

The template is the built-in phantom, so positions in the "standard frame" are the phantom's: millimetres in LPS.
"""

from dataclasses import dataclass
from functools import cache
from itertools import permutations, product

import numpy as np

from navlib import ops
from navlib.arrays import Floats
from navlib.simulation import phantom
from navlib.simulation.fields import Grid, carve
from navlib.simulation.sampling import unit

SIZE_MM = 110.0  # shapes are compared at the volume of a cube with this side
PITCH_MM = 4.0
NORMAL_BLUR_MM = 9.0
FULLNESS_BLUR_MM = 14.0
NORMAL_MM = 50.0  # a radian between two normals counts as this distance
FULLNESS_MM = 100.0  # and so does the whole range of fullness
STIFFNESS = 0.3  # the cost of stretching the template, against that of missing the shape by as much
POINT_COUNT = 400
# For each hand: the poses that enter a round, the points compared, and the steps taken.
ROUNDS = ((24, 100, 6), (8, 200, 4), (3, POINT_COUNT, 4))
# Most left lobes are thinner than the phantom's. Its underside is raised, from nothing at the middle to its tip.
THINNING_PER_MM = 1 / 200
THINNED_FROM_MM, THINNED_BELOW_MM = -15.0, 40.0
SHORT_LOBE_MM = 40.0  # where the second template ends on the left
SHORT_LOBE_HANDICAP_MM = 1.5  # added to its misfit: it is rarer, and more like other organs


@dataclass(frozen=True, eq=False)
class Outline:
    """Evenly spread surface points of a shape, centred and scaled to `SIZE_MM`."""

    points: Floats
    normals: Floats
    fullness: Floats  # the share of tissue around each point: low on an edge, high in a hollow
    centre: Floats
    scale: float  # the shape's own size over `SIZE_MM`


@dataclass(frozen=True, eq=False)
class Match:
    """An affine map from the standard frame to the model's, and how well it lays the template on the shape."""

    linear: Floats
    shift: Floats
    misfit: float  # root mean square, in millimetres at `SIZE_MM`

    @property
    def mirrored(self) -> bool:
        return bool(np.linalg.det(self.linear) < 0)

    @property
    def directions(self) -> Floats:
        """The template's left, back and up in the model's frame, as columns."""
        return _nearest_orthogonal(self.linear)

    def to_model(self, points: Floats) -> Floats:
        return points @ self.linear.T + self.shift

    def to_standard(self, points: Floats) -> Floats:
        return (points - self.shift) @ np.linalg.inv(self.linear).T


def outline_of(occupancy: Floats, origin: Floats, spacing: float) -> Outline:
    from scipy import ndimage

    scale = spacing * float(occupancy.sum()) ** (1 / 3) / SIZE_MM
    step, border = max(round(PITCH_MM * scale / spacing), 1), 2
    coarse = np.pad(ndimage.uniform_filter(occupancy, step)[::step, ::step, ::step], border)
    pitch = step * spacing / scale
    inside = coarse > coarse.max() / 2
    cells = np.argwhere(inside & ~ndimage.binary_erosion(inside))
    cells = cells[np.resize(ops.farthest_points(cells.astype(float), min(POINT_COUNT, len(cells))), POINT_COUNT)]
    slopes = np.gradient(ndimage.gaussian_filter(coarse, NORMAL_BLUR_MM / pitch, mode="constant"))
    normals = -unit(np.column_stack([slope[*cells.T] for slope in slopes]).astype(float))
    fullness = ndimage.gaussian_filter(coarse, FULLNESS_BLUR_MM / pitch, mode="constant", truncate=2.5)[*cells.T]
    middle = np.array(ndimage.center_of_mass(coarse))
    # A filter of even width is half a voxel off centre.
    centre = origin + spacing * (step * (middle - border) - (step % 2 == 0) / 2)
    return Outline(pitch * (cells - middle), normals, fullness, centre, scale)


def match_template(shape: Outline) -> list[Match]:
    """The best few matches of each hand, searched from every way to pair the two shapes' principal axes."""
    pairings = [
        np.eye(3)[list(order)] * signs for order in permutations(range(3)) for signs in product((1, -1), repeat=3)
    ]
    matches = []
    for template, handicap in zip(_templates(), (0.0, SHORT_LOBE_HANDICAP_MM), strict=True):
        starts = _principal_axes(shape) @ np.array(pairings) @ _principal_axes(template).T
        for hand in (1, -1):
            matches += _search(template, shape, starts[hand * np.linalg.det(starts) > 0], handicap)
    return matches


@cache
def _templates() -> list[Outline]:
    """The whole liver, and one whose left lateral section is small or has been resected."""
    grid = Grid(PITCH_MM, phantom.LOW, phantom.HIGH)
    liver = phantom.standard_liver(grid)
    places = np.stack(np.broadcast_arrays(*grid.xyz), axis=-1).reshape(-1, 3)
    places[:, 2] -= (
        THINNING_PER_MM * (places[:, 0] - THINNED_FROM_MM).clip(0) * (THINNED_BELOW_MM - places[:, 2]).clip(0)
    )
    fields = grid.sample(liver, places).reshape(grid.shape), carve(liver, SHORT_LOBE_MM - grid.xyz[0], fillet=10)
    return [outline_of(np.clip(0.5 - field / PITCH_MM, 0, 1), grid.low, PITCH_MM) for field in fields]


def _search(template: Outline, shape: Outline, linear: Floats, handicap: float) -> list[Match]:
    shift = np.zeros_like(linear[:, 0])
    for kept, count, steps in ROUNDS:
        linear, shift = linear[:kept], shift[:kept]
        for _ in range(steps):
            linear, shift, cost = _step(template, shape, count, linear, shift)
        order = np.argsort(cost)
        linear, shift, cost = linear[order], shift[order], cost[order]
    linear = linear * shape.scale / template.scale
    shift = shape.centre + shape.scale * shift - linear @ template.centre
    return [Match(*each) for each in zip(linear, shift, (np.sqrt(cost) + handicap).tolist(), strict=True)]


def _step(template: Outline, shape: Outline, count: int, linear: Floats, shift: Floats) -> tuple[Floats, ...]:
    """Pair each point of either outline with the most alike of the other, and fit a stack of maps to the pairs.

    Each map (A, t) minimises mean |A x + t - y|^2 + k |A - R|^2, where R is the pairs' best rotation or reflection.
    """
    source, target = template.points[:count], shape.points[:count]
    normals = unit(template.normals[:count] @ np.linalg.inv(linear))
    moved = _features(source @ linear.mT + shift[:, None], normals, template.fullness[:count])
    fixed = _features(target, shape.normals[:count], shape.fullness[:count])
    squared = moved @ (-2 * fixed.T)
    squared += np.vecdot(moved, moved)[..., None]
    squared += np.vecdot(fixed, fixed)
    unlike = (squared.min(axis=2).mean(axis=1) + squared.min(axis=1).mean(axis=1)) / 2

    each = np.broadcast_to(np.arange(count), (len(linear), count))
    starts, ends = source[np.hstack([each, squared.argmin(axis=1)])], target[np.hstack([squared.argmin(axis=2), each])]
    start, end = starts.mean(axis=1, keepdims=True), ends.mean(axis=1, keepdims=True)
    spread, cross = ((points.mT @ (starts - start)) / (2 * count) for points in (starts - start, ends - end))
    rigid, stiffness = _nearest_orthogonal(cross), STIFFNESS * source.var(axis=0).mean()
    linear = (cross + stiffness * rigid) @ np.linalg.inv(spread + stiffness * np.eye(3))
    return linear, (end - start @ linear.mT)[:, 0], unlike + stiffness * np.square(linear - rigid).sum(axis=(1, 2))


def _features(points: Floats, normals: Floats, fullness: Floats) -> Floats:
    fullness = np.broadcast_to(fullness[:, None], (*points.shape[:-1], 1))
    return np.concatenate([points, NORMAL_MM * normals, FULLNESS_MM * fullness], axis=-1, dtype=np.float32)


def _principal_axes(outline: Outline) -> Floats:
    return np.linalg.eigh(np.cov(outline.points.T))[1]


def _nearest_orthogonal(matrices: Floats) -> Floats:
    left, _, right = np.linalg.svd(matrices)
    return left @ right
