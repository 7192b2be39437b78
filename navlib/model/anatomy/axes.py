"""The body's axes, from those of the template that matches the liver.

A liver rolls about its long axis from one patient to the next, and the template rolls with it. The ribs and the
diaphragm do not, so the face that they mould tells how far to roll back.
"""

import numpy as np

from navlib.arrays import Floats
from navlib.model.anatomy.template import Match, Outline
from navlib.simulation.sampling import unit
from navlib.simulation.solid import Solid

POINT_COUNT = 3000
HULL_DEPTH_MM = 5.0  # what lies deeper under the convex hull does not touch the body wall
OUTWARDS = (-0.6, -0.3, 0.7)  # the way the right lobe's diaphragmatic face looks
RIGHT_LOBE_MM = 40.0  # how far it reaches to the left of the centre
UPRIGHT_PRIOR_MM2 = 30.0
WALL_TOLERANCE = 0.15  # of the sine between a wall and the vertical
WALL_SOFTNESS = 0.03  # axes whose share of walls is within about this of the best are averaged
LONG_AXIS = unit(np.array([1.0, -0.4, 0.4]))
ROLL_PER_LEAN = 0.75  # radians, for each of the two leans
USUAL_TURN = np.radians([-2.0, 2.0, 2.5])  # from the template's axes to the body's, where nothing leans
CAVA_SHARE = 0.5  # the vena cava itself leans by some 10 degrees
MAX_CAVA_DEGREES = 50.0


def body_directions(solid: Solid, shape: Outline, match: Match, cava: Floats | None) -> Floats:
    """Columns towards the left lobe, the back and the head. `cava` is the direction of a segmented vena cava."""
    from scipy.spatial.transform import Rotation

    points, normals = _diaphragmatic_face(solid, shape, match.directions)
    roll = -ROLL_PER_LEAN * (_lean_of_dome(points, normals) + _lean_of_walls(normals))
    directions = match.directions @ Rotation.from_rotvec(USUAL_TURN + roll * LONG_AXIS).as_matrix()
    up = directions[:, 2]
    if cava is None or abs(cava @ up) < np.cos(np.radians(MAX_CAVA_DEGREES)):
        return directions
    turn = Rotation.align_vectors(cava * np.sign(cava @ up), up)[0]
    return (turn**CAVA_SHARE).as_matrix() @ directions


def _diaphragmatic_face(solid: Solid, shape: Outline, directions: Floats) -> tuple[Floats, Floats]:
    from scipy.spatial import ConvexHull

    some = slice(None, None, len(solid.vertices) // POINT_COUNT + 1)
    points, normals = (solid.vertices[some] - shape.centre) / shape.scale @ directions, solid.normals[some] @ directions
    planes = ConvexHull(points[::2]).equations
    depth = -(points @ planes[:, :3].T + planes[:, 3]).max(axis=1)
    on_face = (depth < HULL_DEPTH_MM) & (normals @ OUTWARDS > -0.2) & (points[:, 0] < RIGHT_LOBE_MM)
    return points[on_face], normals[on_face]


def _lean_of_dome(points: Floats, normals: Floats) -> float:
    """The backward slope of the line that the normals come closest to meeting: an axis of revolution.

    A line of direction d and moment m meets the normal n at p where d . (p x n) + m . n = 0.
    """
    moments = np.cross(points, normals)
    unexplained = moments - normals @ np.linalg.lstsq(normals, moments)[0]
    axis = np.linalg.solve(unexplained.T @ unexplained / len(points) + UPRIGHT_PRIOR_MM2 * np.eye(3), [0.0, 0.0, 1.0])
    return float(axis[1] / axis[2])


def _lean_of_walls(normals: Floats) -> float:
    """The backward slope of the direction along which most of the face runs, as the ribs' wall does."""
    slopes = np.mgrid[-0.6:0.61:0.06, -0.9:0.91:0.06, 1:2].reshape(3, -1).T
    shares = np.exp(-np.square(normals @ unit(slopes).T / WALL_TOLERANCE)).mean(axis=0)
    return float(np.average(slopes[:, 1], weights=np.exp((shares - shares.max()) / WALL_SOFTNESS)))
