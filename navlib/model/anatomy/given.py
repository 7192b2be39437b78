"""What the user's own structures say about the anatomy."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from navlib.arrays import Floats, Indices
from navlib.io.segments import kind_of
from navlib.io.structures import Structure
from navlib.model.anatomy.surface import StandardSurface, cubes, distances, thinned
from navlib.model.anatomy.template import Match
from navlib.simulation.solid import Solid, area_vectors

# The words in a name, and where that structure's middle is in the standard frame.
KINDS = {
    "vena_cava": (r"(vena|\b)cava(l\b|\b|inf)|\b(ivc|vci)\b", (14.0, 26.0, 20.0)),
    "ridge": (r"\bridges?\b", (-10.0, -70.0, -35.0)),
    "falciform": (r"falciform", (14.0, -75.0, 15.0)),
    "hepatic_veins": (r"hepatic ?(vein|venous)|venous ?system", (-6.0, 14.0, 26.0)),
    "portal_vein": (r"portal", (-12.0, -6.0, 2.0)),
}
MISPLACED_MM = 45.0
MISFIT_OF_MISPLACED_MM = 2.0  # the most that one structure adds, since it may be misnamed
NEAR_MM = 20.0  # what lies further outside the organ says nothing about it
SPACING_MM = 3.0
TRUNK_MM = 8.0
MAX_LINE_POINTS = 300
MIN_ELONGATION = 1.5


@dataclass(frozen=True, eq=False)
class Given:
    """The part of a structure that lies in or near the organ."""

    points: Floats
    middle: Floats  # of a vein's surface, the middle of its trunks
    is_surface: bool

    @property
    def course(self) -> Floats | None:
        """Its direction, if it is long enough to have one."""
        spreads, axes = np.linalg.eigh(np.cov(self.points.T, bias=True))
        return axes[:, 2] if spreads[2] > max(MIN_ELONGATION**2 * spreads[1], SPACING_MM**2) else None

    def line(self, surface: StandardSurface, axis: int) -> Indices:
        """The nearest vertices in order, from the end that is lowest on an axis of the standard frame."""
        from scipy.sparse import csgraph
        from scipy.spatial import cKDTree, distance_matrix

        vertices = np.unique(cKDTree(surface.solid.vertices).query(self.points)[1])
        vertices = vertices[:: len(vertices) // MAX_LINE_POINTS + 1]
        places = surface.points[vertices]
        tree = csgraph.minimum_spanning_tree(distance_matrix(places, places))
        # The two ends of a tree: the farthest point from any point, and the farthest from that.
        end = csgraph.dijkstra(tree, directed=False, indices=0).argmax()
        order = np.argsort(csgraph.dijkstra(tree, directed=False, indices=end))
        return vertices[order if places[order[0], axis] <= places[order[-1], axis] else order[::-1]]


def recognise(structures: Mapping[str, Structure], solid: Solid) -> dict[str, Given]:
    """The structures of each of `KINDS`, joined if there are several."""

    def near(points: Floats) -> Floats:
        return points[solid.contains(points) | (distances(points, solid.vertices[::8], NEAR_MM) < NEAR_MM)]

    found = {}
    for kind, (words, _) in KINDS.items():
        named = [structure for name, structure in structures.items() if _is_named(name, words)]
        if not named or not len(points := near(np.vstack([_spread_over(structure) for structure in named]))):
            continue
        surfaces = [structure for structure in named if structure.cells.shape[1] == 3]
        if "vein" not in kind:
            found[kind] = Given(points, points.mean(axis=0), bool(surfaces))
        elif surfaces and len(trunks := near(_trunks(surfaces))):
            found[kind] = Given(points, np.median(trunks, axis=0), True)
    return found


def misplacement(given: Mapping[str, Given], match: Match) -> float:
    """What a match's misfit grows by, because it puts structures where they do not belong."""
    offsets = [np.linalg.norm(match.to_standard(each.middle) - KINDS[kind][1]) for kind, each in given.items()]
    return float(MISFIT_OF_MISPLACED_MM * np.sum(1 - np.exp(-np.square(np.divide(offsets, MISPLACED_MM)))))


def _is_named(name: str, pattern: str) -> bool:
    """A "tumour near the cava" is not the cava, and nor is the superior one."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_\d]+", " ", name).casefold()
    return bool(re.search(pattern, words)) and kind_of(words) != "tumour" and not re.search("superior vena", words)


def _spread_over(structure: Structure) -> Floats:
    """Points as they are; on lines and surfaces, points about `SPACING_MM` apart however large the cells."""
    cells = structure.points[structure.cells]
    if cells.shape[1] == 1:
        return cells[:, 0]
    sides = np.linalg.norm(cells - np.roll(cells, 1, axis=1), axis=2).max(axis=1)
    counts = np.ceil(2 * sides / SPACING_MM).clip(1, 100).astype(int) ** (cells.shape[1] - 1)
    cells = cells.repeat(np.where(sides > SPACING_MM, counts, 1), axis=0)
    points = np.einsum("ck,cki->ci", np.random.default_rng(0).dirichlet(np.ones(cells.shape[1]), len(cells)), cells)
    return thinned(points, SPACING_MM)


def _trunks(surfaces: list[Structure]) -> Floats:
    """Points on the widest vessels. Within a small cube, the area vectors of a thin one's wall cancel."""
    centres = np.vstack([each.points[each.cells].mean(axis=1) for each in surfaces])
    vectors = np.vstack([area_vectors(each.points, each.cells) for each in surfaces])
    _, first, cube = np.unique(cubes(centres, TRUNK_MM), return_index=True, return_inverse=True)
    flatness = np.linalg.norm([np.bincount(cube, component) for component in vectors.T], axis=0)
    return centres[first[flatness >= np.quantile(flatness, 0.95)]]
