"""From a solid to its anatomy."""

from collections.abc import Mapping

import numpy as np

from navlib._runtime.blas import one_blas_thread
from navlib.arrays import Floats
from navlib.io.structures import Structure
from navlib.model.anatomy import attachments, landmarks
from navlib.model.anatomy.axes import body_directions
from navlib.model.anatomy.given import Given, misplacement, recognise
from navlib.model.anatomy.surface import StandardSurface, thinned
from navlib.model.anatomy.template import Match, Outline, match_template, outline_of
from navlib.simulation.anatomy import Anatomy
from navlib.simulation.solid import Solid

# The further a volume is from a liver's, the better the shape must match: spleens are smaller, and lungs larger.
VOLUMES_ML = (250.0, 650.0, 2500.0, 3000.0, 6000.0)
MAX_MISFITS_MM = (20.0, 26.0, 26.0, 24.0, 22.0)
MAX_CONVEXITY = 0.91  # volume over that of the convex hull: 0.5 to 0.85 for livers
MAX_SYMMETRY = 0.92  # the share that its mirror image covers
MIRROR_DOUBT_MM = 0.4  # mirrored livers are rare, so they must match better by this much
MIN_LINE_POINTS = 2
AREA_SPACING_MM = 4.0


def find_anatomy(solid: Solid, structures: Mapping[str, Structure] | None = None) -> Anatomy | None:
    """Find a liver's axes, landmarks and attachments from its shape, in any frame.

    Args:
        solid: The organ.
        structures: Its structures by name. A vena cava, ridge or falciform ligament is used in place of the one that
            the shape suggests. Those, and the hepatic and portal veins, also help to tell which way the liver lies.

    Returns:
        The anatomy in the solid's frame, or None if the shape is not a liver's.

    Example:
        >>> from navlib.simulation.phantom import liver_phantom
        >>> from navlib.simulation.solid import solidify
        >>> liver = liver_phantom().liver
        >>> find_anatomy(solidify(liver.points, liver.regular_faces))
        <Anatomy of a liver>
    """
    from scipy.spatial import ConvexHull

    if not VOLUMES_ML[0] < solid.volume / 1000 < VOLUMES_ML[-1]:
        return None
    if solid.volume > MAX_CONVEXITY * ConvexHull(solid.vertices[::5]).volume:
        return None
    with one_blas_thread():
        shape, given = outline_of(solid.occupancy, solid.origin, solid.spacing), recognise(structures or {}, solid)
        ranked = sorted(
            match_template(shape),
            key=lambda match: match.misfit + misplacement(given, match) + MIRROR_DOUBT_MM * match.mirrored,
        )
        match = ranked[0]
        if match.misfit > np.interp(solid.volume / 1000, VOLUMES_ML, MAX_MISFITS_MM):
            return None
        if any(
            _symmetry(solid, shape, match, other) > MAX_SYMMETRY for other in ranked if other.mirrored != match.mirrored
        ):
            return None
        directions = body_directions(solid, shape, match, given["vena_cava"].course if "vena_cava" in given else None)
        return _locate(StandardSurface(solid, match), directions, given)


def _symmetry(solid: Solid, shape: Outline, match: Match, mirror: Match) -> float:
    """The share of the solid that stays within it under the reflection that takes one match to the other."""
    tissue = solid.origin + 3 * solid.spacing * np.argwhere(solid.occupancy[::3, ::3, ::3] > 0.5)
    return float(solid.contains((tissue - shape.centre) @ match.directions @ mirror.directions.T + shape.centre).mean())


def _locate(surface: StandardSurface, directions: Floats, given: Mapping[str, Given]) -> Anatomy | None:
    edge = landmarks.trace_edge(surface)
    ridge, falciform = landmarks.ridge_of(surface, edge), landmarks.trace_falciform(surface, edge)
    if "ridge" in given and len(line := given["ridge"].line(surface, axis=0)) >= MIN_LINE_POINTS:
        ridge = line
    if "falciform" in given and len(line := given["falciform"].line(surface, axis=2)) >= MIN_LINE_POINTS:
        falciform = line
    if min(len(ridge), len(falciform)) < MIN_LINE_POINTS:
        return None
    if own := given.get("vena_cava"):
        radius = 0.0 if own.is_surface else attachments.CAVA_RADIUS_MM
        cava = attachments.touching(surface, surface.match.to_standard(own.points), radius)
    else:
        cava = attachments.touching(surface, attachments.cava_course(surface), attachments.CAVA_RADIUS_MM)

    vertices, mirrored = surface.solid.vertices, surface.match.mirrored
    ligaments = {
        "left_triangular": attachments.left_triangular(surface, cava),
        "right_triangular": attachments.right_triangular(surface),
    }
    return Anatomy(
        axes=directions * np.array([-1.0 if mirrored else 1.0, 1.0, 1.0]),
        ridge=vertices[ridge],
        falciform=vertices[falciform],
        vena_cava=thinned(vertices[cava], AREA_SPACING_MM),
        bare_area=thinned(vertices[attachments.bare_area(surface, cava)], AREA_SPACING_MM),
        ligaments={name: thinned(vertices[area], AREA_SPACING_MM) for name, area in ligaments.items()},
        mirrored=mirrored,
    )
