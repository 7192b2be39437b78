"""The distance from an instrument's tip to a warped structure, with its bound."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from navlib.arrays import Floats, Indices
from navlib.errors import NavlibError
from navlib.registration.inputs import checked_points, is_mesh
from navlib.simulation.solid import weld_and_orient

MOST_BOUNDS = 400


class Clearance(NamedTuple):
    distance: float  # in mm, negative inside the structure
    bound: float  # the true distance lies within this of `distance`, at least 95 times in 100
    nearest: Floats  # the structure's point that is nearest to the tip, in the patient's frame


def measure_clearance(
    tip: Floats, structure: Any, warp: Callable[[Floats], Floats], error_radius: Callable[[Floats], Floats]
) -> Clearance:
    """`structure` is a surface, a volume mesh, centre lines or points. Only the first two have an inside."""
    import igl

    vertices, elements = _elements(structure)
    if not len(vertices):
        raise NavlibError("The structure is empty. Give a tumour's or a vessel's mesh, or points.")
    moved = warp(vertices)
    (squared,), (element,), (nearest,) = igl.point_mesh_squared_distance(tip[None], moved, elements)
    distance = float(np.sqrt(squared))
    inside = _encloses(moved, elements, tip)

    # A farther branch that is less certain may be the nearer one in truth.
    beyond = np.linalg.norm(moved - tip, axis=1) - distance
    others = np.argsort(beyond)[np.unique(np.geomspace(1, len(moved), MOST_BOUNDS).astype(int)) - 1]
    beyond[elements[element]] = 0
    checked = np.r_[elements[element], others]
    bound = float(np.max(error_radius(vertices[checked]) - beyond[checked]))
    return Clearance(-distance if inside else distance, bound, nearest)


def _elements(structure: Any) -> tuple[Floats, Indices]:
    """Triangles, of which those with a repeated corner are line segments or points."""
    if is_mesh(structure):
        surface = structure.extract_surface(algorithm=None).triangulate(pass_lines=True)
        elements = np.vstack([surface.faces.reshape(-1, 4)[:, 1:], surface.lines.reshape(-1, 3)[:, [1, 1, 2]]])
        if len(elements):
            return checked_points(surface, "structure"), elements.astype(np.int64)
    points = checked_points(structure, "structure").reshape(-1, 3)
    return points, np.arange(len(points)).repeat(3).reshape(-1, 3)


def _encloses(vertices: Floats, elements: Indices, tip: Floats) -> bool:
    import igl

    if np.any((tip < vertices.min(axis=0)) | (tip > vertices.max(axis=0))):
        return False
    vertices, faces = weld_and_orient(vertices, elements)
    return bool(len(faces) and igl.winding_number(vertices, faces, tip[None])[0] > 0.5)
