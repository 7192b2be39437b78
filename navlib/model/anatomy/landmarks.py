"""The ridge and the falciform ligament, as vertices in order. Lengths and places are of the standard frame."""

from itertools import product

import numpy as np

from navlib.arrays import Floats, Indices
from navlib.model.anatomy.surface import StandardSurface, best_in_each
from navlib.simulation.sampling import unit

# Bearings are degrees to the left of straight ahead, seen from a vertical line near the vena cava.
PIVOT = (0.0, 30.0)
SECTOR_DEGREES = 4.0
RIDGE_DEGREES = (-45.0, 30.0)  # the part of the edge that a laparoscope sees
TRACED_DEGREES = (-55.0, 45.0)
END_COUNT = 150  # the vertices nearest to each of those bearings, at any of which the path may end
LEAST_REACH_MM, COST_OF_SHORT_CUT = 55.0, 100.0  # keep the path from passing close to the pivot, or behind it
# The logarithm of what a step along the surface costs grows by these.
COST_OF_BLUNTNESS = 14.0
COST_PER_MM_BEHIND = 0.03  # behind the foremost point of its sector
EDGE_TILT = np.radians(20.0)  # the ridge's normal points down, and this much outwards

# The ligament's foot is the place on the ridge with the highest score: a notch with a fissure behind it.
FOOT_MM, FOOT_SPREAD_MM = 12.0, 19.0  # how far to the left it usually is
HIGHEST_FOOT_MM = 20.0
NOTCH_WIDTH_MM, FISSURE_WIDTH_MM = 12.0, 3.0
SCORE_PER_MM_OF_NOTCH, SCORE_OF_FISSURE = 0.3, 25.0
FISSURE_BEHIND_MM, FISSURE_ABOVE_MM = (5.0, 45.0), 40.0  # where to look for it, from the ridge
STEP_MM = 2.0
# It climbs the front, round an axis that runs from right to left through the liver.
CLIMB_AXIS, CLIMB_RADIUS_MM = (-10.0, -10.0), 70.0
SLOPE, SLOPE_SPREAD, OFFSET_SPREAD_MM = 0.2, 0.13, 3.0  # to the left, going up; and from the notch
SCORE_OF_GROOVE = 60.0
REACH_MM, RUNG_MM = 45.0, 3.0
START_MM, LEAST_LENGTH_MM, TOP_DEGREES = 5.0, 40.0, 42.0


def bearings(points: Floats) -> Floats:
    return np.degrees(np.arctan2(points[:, 0] - PIVOT[0], PIVOT[1] - points[:, 1]))


def trace_edge(surface: StandardSurface) -> Indices:
    """The lower front edge, right to left: the cheapest path over vertices that are sharp, foremost and face down."""
    from scipy.sparse import csgraph, csr_array

    points, bearing = surface.points, bearings(surface.points)
    arms = (points - [*PIVOT, 0]) * [1, 1, 0]
    reach, sector = np.linalg.norm(arms, axis=1), np.unique(bearing // SECTOR_DEGREES, return_inverse=True)[1]
    behind = reach[best_in_each(sector, reach)][sector] - reach
    facing = np.vecdot(surface.normals, np.sin(EDGE_TILT) * unit(arms) - [0, 0, np.cos(EDGE_TILT)])
    cost = np.exp(COST_OF_BLUNTNESS * surface.hollowness + COST_PER_MM_BEHIND * behind - facing)
    aside = (reach < LEAST_REACH_MM) | (points[:, 1] > PIVOT[1])
    cost[aside] *= COST_OF_SHORT_CUT

    tails, heads = surface.solid.faces.ravel(), np.roll(surface.solid.faces, 1, axis=1).ravel()
    lengths = np.linalg.norm(points[tails] - points[heads], axis=1)
    graph = csr_array((lengths * (cost[tails] + cost[heads]), (tails, heads)), shape=(len(points), len(points)))
    right, left = (np.argsort(np.where(aside, np.inf, np.abs(bearing - end)))[:END_COUNT] for end in TRACED_DEGREES)
    total, previous, _ = csgraph.dijkstra(graph, indices=left, min_only=True, return_predecessors=True)
    path = [right[total[right].argmin()]]
    while previous[path[-1]] >= 0:
        path.append(previous[path[-1]])
    return np.array(path)


def ridge_of(surface: StandardSurface, edge: Indices) -> Indices:
    bearing = bearings(surface.points[edge])
    first, last = np.argmax(bearing > RIDGE_DEGREES[0]), len(edge) - np.argmax(bearing[::-1] < RIDGE_DEGREES[1])
    return edge[first:last]


def trace_falciform(surface: StandardSurface, edge: Indices) -> Indices:
    """The outermost vertices of a nearly sagittal plane, up from the umbilical notch along any groove."""
    points = surface.points
    foot = _umbilical_notch(surface, points[edge])
    forward, up = CLIMB_AXIS[0] - points[:, 1], points[:, 2] - CLIMB_AXIS[1]
    climbed = CLIMB_RADIUS_MM * np.arctan2(up, forward)
    start = CLIMB_RADIUS_MM * np.arctan2(foot[2] - CLIMB_AXIS[1], CLIMB_RADIUS_MM) + START_MM
    end = max(CLIMB_RADIUS_MM * np.radians(TOP_DEGREES), start + LEAST_LENGTH_MM)
    front = np.flatnonzero((climbed > start) & (climbed < end) & (np.abs(points[:, 0] - foot[0]) < REACH_MM))
    rungs, radii = (climbed[front] // RUNG_MM).astype(int), np.hypot(forward, up)[front]

    def course(offset: float, slope: float) -> Indices:
        aside = np.abs(points[front, 0] - foot[0] - offset - slope * (points[front, 2] - foot[2]))
        band = aside < 2 * STEP_MM
        return front[band][best_in_each(rungs[band], (radii - 2 * aside)[band])]

    def score(offset: float, slope: float) -> float:
        line = course(offset, slope)
        unusual = 0.5 * ((offset / OFFSET_SPREAD_MM) ** 2 + ((slope - SLOPE) / SLOPE_SPREAD) ** 2)
        return SCORE_OF_GROOVE * float(np.median(surface.hollowness[line])) - unusual if len(line) > 1 else -np.inf

    steps = np.linspace(-2, 2, 7)
    return course(*max(product(OFFSET_SPREAD_MM * steps, SLOPE + SLOPE_SPREAD * steps), key=lambda each: score(*each)))


def _umbilical_notch(surface: StandardSurface, edge: Floats) -> Floats:
    from scipy import ndimage

    lefts = np.arange(edge[:, 0].min(), edge[:, 0].max() + STEP_MM, STEP_MM)
    apart = np.abs(edge[:, 0] - lefts[:, None])
    beside = apart <= apart.min(axis=1, keepdims=True).clip(0.75 * STEP_MM)
    places = edge[np.where(beside, edge[:, 2], -np.inf).argmax(axis=1)]
    sharp, smooth = (
        ndimage.gaussian_filter1d(places[:, 2], blur / STEP_MM, mode="nearest") for blur in (STEP_MM, NOTCH_WIDTH_MM)
    )

    x = surface.points[:, 0]
    behind, above = (surface.points[:, axis] - np.interp(x, lefts, places[:, axis]) for axis in (1, 2))
    under = (behind > FISSURE_BEHIND_MM[0]) & (behind < FISSURE_BEHIND_MM[1]) & (above < FISSURE_ABOVE_MM)
    under &= (surface.normals[:, 2] < 0.3) & ((surface.normals[:, 1] > -0.3) | (above < 0))
    weights = np.exp(-0.5 * np.square((x[under] - lefts[:, None]) / FISSURE_WIDTH_MM))
    fissure = weights @ surface.hollowness[under].clip(0) / weights.sum(axis=1).clip(1)

    unusual = 0.5 * np.square((lefts - FOOT_MM) / FOOT_SPREAD_MM)
    score = SCORE_PER_MM_OF_NOTCH * (sharp - smooth) + SCORE_OF_FISSURE * fissure - unusual
    # Where the left lobe is cut short, the edge climbs the cut. That is no notch.
    return places[np.argmax(np.where(places[:, 2] < HIGHEST_FOOT_MM, score, -np.inf))]
