"""A liver's anatomy, as parts to draw."""

import numpy as np

from navlib.arrays import Floats
from navlib.io.structures import Structure
from navlib.model.organ import Organ
from navlib.view import style
from navlib.view.parts import Part

AXIS_MM = 45.0


def anatomy_parts(organ: Organ) -> list[Part]:
    """Lines for the ridge, the falciform ligament and the axes, and dots for the areas. Other organs have none."""
    if (anatomy := organ.anatomy) is None:
        return []
    areas = {"vena cava": (style.VESSELS[0], anatomy.vena_cava), "bare area": (style.OTHERS[0], anatomy.bare_area)}
    areas |= {name.replace("_", " "): (style.LIGAMENT, at) for name, at in anatomy.ligaments.items()}
    axes = zip(("left", "back", "up"), AXIS_MM * anatomy.directions.T, strict=True)
    return [
        _line("ridge", style.RIDGE, anatomy.ridge),
        _line("falciform ligament", style.LIGAMENT, anatomy.falciform),
        *(Part(name, "anatomy", colour, at, Structure.of_points(at).cells) for name, (colour, at) in areas.items()),
        *(_line(name, style.TEXT, organ.centre + np.outer((0, 1), axis)) for name, axis in axes),
    ]


def label_place(part: Part, placed: Floats) -> Floats:
    """The middle of a line, the tip of an axis, or the dot nearest to the middle of an area."""
    if part.cells.shape[1] == 2:
        return placed[len(placed) // 2]
    return placed[np.linalg.norm(placed - placed.mean(axis=0), axis=1).argmin()]


def _line(name: str, colour: str, points: Floats) -> Part:
    return Part(name, "anatomy", colour, points, np.arange(len(points) - 1)[:, None] + np.array([0, 1]))
