"""The organ and what lies in it, in the model's frame: which kind each structure is, and where to show its error."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import cycle
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from navlib.arrays import Floats, Indices
from navlib.io.arguments import checked_points, is_mesh
from navlib.io.segments import kind_of
from navlib.io.structures import Structure
from navlib.model.organ import Organ, checked_organ
from navlib.model.sites import find_sites
from navlib.view import style

if TYPE_CHECKING:
    import pyvista as pv

Structures = Mapping[str, "pv.DataSet | ArrayLike"]

WIREFRAME_MM2 = 25  # of each triangle


@dataclass(frozen=True, eq=False)
class Part:
    name: str
    layer: str
    colour: str
    vertices: Floats
    cells: Indices  # triangles, line segments or points
    labels: tuple[str, ...] = ()  # of bare points

    @property
    def is_surface(self) -> bool:
        return self.cells.shape[1] == 3


class DrawnModel:
    """The parts to draw: the organ's surface, its stored structures, and any more `structures`."""

    def __init__(self, organ: Organ, structures: Structures | None = None) -> None:
        self.organ = checked_organ(organ)
        self.surface = Part("organ", "organ", style.ORGAN, organ.solid.vertices.astype(float), organ.solid.faces)
        colours = {"tumours": cycle([style.TUMOUR]), "vessels": cycle(style.VESSELS), "others": cycle(style.OTHERS)}
        added = {name: _structure(geometry, name) for name, geometry in (structures or {}).items()}
        self.parts = []
        for name, structure in (organ.stored_structures | added).items():
            by_form = ("tumours", "vessels", "others")[structure.cells.shape[1] - 1]
            kind = "tumour" if "target" in name.casefold() else kind_of(name)
            layer = f"{kind}s" if kind else by_form
            if len(points := structure.points):
                self.parts.append(Part(name, layer, next(colours[layer]), points, structure.cells, structure.labels))

    def holds(self, part: Part) -> bool:
        """Whether most of a part lies in the organ."""
        return bool(self.organ.contains(part.vertices[:: len(part.vertices) // 200 + 1]).mean() > 0.5)

    @cached_property
    def sites(self) -> tuple[list[str], Floats]:
        """The names and centres of separate tumours and targets. Outside the organ there is no error bound."""
        sites = []
        for part in (part for part in self.parts if part.layer != "vessels"):
            found = find_sites(part.name, Structure(part.vertices, part.cells, part.labels), self.organ)
            sites += [site for site in found if site.is_target and not site.outside]
        names = [f"{site.file} {site.label.removeprefix('part ')}".strip() for site in sites]
        return names, np.reshape([site.centre for site in sites], (-1, 3))

    @cached_property
    def wireframes(self) -> list[Part]:
        """The tumours, decimated so that their wireframes can be seen through."""
        wireframes = []
        for part in (part for part in self.parts if part.layer == "tumours"):
            if part.is_surface:
                mesh = Structure(part.vertices, part.cells).mesh()
                mesh = mesh.decimate(max(1 - max(mesh.area / WIREFRAME_MM2, 40) / mesh.n_cells, 0))
                part = replace(part, vertices=np.asarray(mesh.points, float), cells=mesh.regular_faces)
            wireframes.append(part)
        return wireframes


def _structure(geometry: "pv.DataSet | ArrayLike", name: str) -> Structure:
    points = checked_points(geometry, f"structure {name!r}").reshape(-1, 3)
    return Structure.of_mesh(geometry) if is_mesh(geometry) else Structure.of_points(points)  # type: ignore[arg-type]
