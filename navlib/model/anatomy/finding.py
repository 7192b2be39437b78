"""From a solid to its anatomy."""

from collections.abc import Mapping

import numpy as np

from navlib._runtime.blas import one_blas_thread
from navlib.arrays import Floats
from navlib.io.structures import Structure
from navlib.model.anatomy.template import match_template, outline_of, standard_outline
from navlib.simulation.anatomy import Anatomy
from navlib.simulation.solid import Solid

VOLUME_ML = (350.0, 6000.0)
MAX_MISFIT_MM = 22.0


def find_anatomy(solid: Solid, structures: Mapping[str, Structure] | None = None) -> Anatomy | None:
    """A liver's axes, landmarks and attachments, or None if the shape is not a liver's."""
    from scipy.spatial import cKDTree

    if not VOLUME_ML[0] < solid.volume / 1000 < VOLUME_ML[1]:
        return None
    with one_blas_thread():
        shape = outline_of(solid.occupancy, solid.origin, solid.spacing)
        match = match_template(shape)[0]
    if match.misfit > MAX_MISFIT_MM:
        return None
    own = ((solid.vertices - shape.centre) / shape.scale - match.shift) @ np.linalg.inv(match.linear).T
    own += standard_outline().centre
    tree = cKDTree(own)

    def line(*places: tuple[float, float, float]) -> Floats:
        dense = np.linspace(places[:-1], places[1:], 10, endpoint=False, axis=1).reshape(-1, 3)
        return solid.vertices[list(dict.fromkeys(tree.query(dense)[1]))]

    def patch(place: tuple[float, float, float], radius: float) -> Floats:
        return solid.vertices[sorted(tree.query_ball_point(own[tree.query(place)[1]], radius))[::4]]

    mirrored = bool(np.linalg.det(match.linear) < 0)
    return Anatomy(
        match.directions * [-1 if mirrored else 1, 1, 1],
        line((-90, -25, -85), (-65, -58, -70), (-20, -75, -52), (30, -78, -44), (75, -68, -24)),
        line((22, -80, -25), (22, -72, 15), (20, -45, 50)),
        patch((8, 28, 30), 22),
        patch((-25, 50, 50), 38),
        {"left_triangular": patch((90, -15, 42), 18), "right_triangular": patch((-70, 68, 10), 18)},
        mirrored,
    )
