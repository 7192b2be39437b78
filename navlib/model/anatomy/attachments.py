"""Where a liver is held, as masks of its vertices. Lengths and places are of the standard frame.

The vena cava leaves a groove. The bare area and the ligaments leave no mark, and are placed where they usually are.
"""

from itertools import pairwise, product

import numpy as np

from navlib.arrays import Floats, Mask
from navlib.model.anatomy.surface import StandardSurface, best_in_each, distances
from navlib.simulation.sampling import unit

CAVA_PLACE, CAVA_SPREAD_MM = (12.0, 28.0, 25.0), 30.0
CAVA_RADIUS_MM, CAVA_HALF_LENGTH_MM = 11.0, 32.0
CAVA_SLOPES = tuple(product((-0.2, 0.0, 0.2), (-0.5, -0.25, 0.0, 0.25)))  # to the left and the back, going up
CORE_BLUR_MM, WALL_BLUR_MM = 5.0, 13.0
COST_OF_FILLED_CORE, COST_OF_STRAYING = 1.3, 0.15
SEARCH_MM, SEARCH_STEP_MM = 48.0, 3.0
CONTACT_MM = 5.0
CAVA_STRAY_MM = 20.0

# The bare area is the cone from inside the right lobe through a base on the cava, the dome's back and an apex.
RIGHT_LOBE = (-30.0, 0.0, 10.0)
DOME_BACK, APEX = (-40.0, 36.0, 64.0), (-72.0, 62.0, 14.0)
BARE_HALF_BASE = (0.0, -4.0, 26.0)
RIGHT_LIGAMENT_MM = 14.0
LEFT_LIGAMENT_SPAN = (0.45, 0.9)  # of the way from the cava to the left lobe's tip
LEFT_LIGAMENT_FACING = (0.0, 0.5, 0.85)
LEFT_LIGAMENT_MM = 7.0


def cava_course(surface: StandardSurface) -> Floats:
    """Points up the axis of the vena cava: the straight, empty tube that has most tissue around it."""
    from scipy import ndimage

    offsets = np.arange(-SEARCH_MM, SEARCH_MM + 1, SEARCH_STEP_MM)
    across = np.stack(np.meshgrid(offsets, offsets, [0.0], indexing="ij"), axis=-1)
    rises = np.column_stack([CAVA_SLOPES, np.ones(len(CAVA_SLOPES))])
    heights = 0.75 * CAVA_HALF_LENGTH_MM * np.linspace(-1, 1, 9)[:, None]
    tissue = surface.tissue_at(CAVA_PLACE + across + heights * rises[:, None, None, None]).mean(axis=-1)
    wall, core = (
        ndimage.gaussian_filter(tissue, blur / SEARCH_STEP_MM, axes=(1, 2)) for blur in (WALL_BLUR_MM, CORE_BLUR_MM)
    )
    straying = np.square(across[:, :, 0] / CAVA_SPREAD_MM).sum(axis=-1)
    score = wall - COST_OF_FILLED_CORE * core - COST_OF_STRAYING * straying
    rise, i, j = np.unravel_index(score.argmax(), score.shape)
    return CAVA_PLACE + across[i, j, 0] + CAVA_HALF_LENGTH_MM * np.linspace(-1, 1, 33)[:, None] * rises[rise]


def touching(surface: StandardSurface, points: Floats, radius: float) -> Mask:
    """The vertices that a tube of this radius round the points touches, or else comes nearest to."""
    gaps = distances(surface.points, points)
    return gaps < max(radius, gaps.min()) + CONTACT_MM


def bare_area(surface: StandardSurface, cava: Mask) -> Mask:
    low, high = _middle(surface, cava) + np.outer((-1, 1), BARE_HALF_BASE)
    corners = np.array([low, high, DOME_BACK, APEX, low]) - RIGHT_LOBE
    rays = surface.points - RIGHT_LOBE
    within = np.all([rays @ np.cross(b, a) > 0 for a, b in pairwise(corners)], axis=0)
    return within & (np.vecdot(surface.normals, rays) > 0) & ~cava & (surface.points[:, 0] < high[0])


def right_triangular(surface: StandardSurface) -> Mask:
    """Round the apex of the bare area."""
    towards = unit(np.subtract(APEX, RIGHT_LOBE))
    rays = surface.points - RIGHT_LOBE
    along = rays @ towards
    apex = np.argmax(along - 3 * np.linalg.norm(rays - along[:, None] * towards, axis=1))
    return np.linalg.norm(rays - rays[apex], axis=1) < RIGHT_LIGAMENT_MM


def left_triangular(surface: StandardSurface, cava: Mask) -> Mask:
    """Along the upper back edge of the left lobe."""
    points = surface.points
    first, last = np.interp(LEFT_LIGAMENT_SPAN, (0, 1), (_middle(surface, cava)[0], points[:, 0].max()))
    lobe = points[(points[:, 0] >= first) & (points[:, 0] <= last)]
    crest = lobe[best_in_each((2 * lobe[:, 0] // LEFT_LIGAMENT_MM).astype(int), lobe @ LEFT_LIGAMENT_FACING)]
    return distances(points, crest, LEFT_LIGAMENT_MM) < LEFT_LIGAMENT_MM


def _middle(surface: StandardSurface, cava: Mask) -> Floats:
    """Kept near its usual place, so that a misnamed structure cannot turn the areas inside out."""
    return CAVA_PLACE + np.clip(surface.points[cava].mean(axis=0) - CAVA_PLACE, -CAVA_STRAY_MM, CAVA_STRAY_MM)
