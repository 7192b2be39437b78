"""Turn a segmentation's surface, however dirty, into one clean solid."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from navlib.arrays import Floats, Indices, Mask
from navlib.errors import NavlibError

VOXEL_MM = 2.0
MIN_VOXELS_ACROSS = 100
MAX_VOXELS = 40_000_000
MIN_SOLID_VOXELS = 500
MAX_ISLAND = 0.25  # of the main body's volume
MAX_OPEN = 1 / 3
MARGIN_VOXELS = 4
SMOOTHING_PASSES = 80

Measure = Callable[[Floats], Floats]


@dataclass(frozen=True, eq=False)
class Solid:
    """One connected body without cavities, as voxels and as a closed surface wound outwards."""

    origin: Floats  # centre of voxel (0, 0, 0)
    spacing: float
    occupancy: Floats  # filled share of each voxel
    vertices: Floats
    faces: Indices

    @cached_property
    def _vertex_area_vectors(self) -> Floats:
        thirds = np.repeat(area_vectors(self.vertices, self.faces) / 3, 3, axis=0)
        return np.column_stack([np.bincount(self.faces.ravel(), axis, len(self.vertices)) for axis in thirds.T])

    @cached_property
    def normals(self) -> Floats:
        """Outward unit normal at each vertex."""
        vectors = self._vertex_area_vectors
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-30)

    @cached_property
    def area(self) -> float:
        """In mm^2."""
        return float(np.linalg.norm(self._vertex_area_vectors, axis=1).sum())

    @cached_property
    def volume(self) -> float:
        """In mm^3."""
        return float(np.vdot(self.vertices, self._vertex_area_vectors) / 3)

    def contains(self, points: Floats) -> Mask:
        from scipy import ndimage

        voxels = (np.asarray(points, float) - self.origin) / self.spacing
        return ndimage.map_coordinates(self.occupancy, voxels.T, order=1) >= 0.5


def solidify(vertices: Floats, faces: Indices, name: str = "The model") -> Solid:
    """Repair a triangle mesh, whatever its holes, islands, cavities and flipped faces.

    Args:
        vertices: (n, 3) points in mm.
        faces: (m, 3) indices into them.
        name: What errors call the mesh.

    Returns:
        The main solid that it bounds.

    Example:
        >>> liver = liver_phantom().liver
        >>> solid = solidify(liver.points, liver.regular_faces)
    """
    vertices, faces = weld_and_orient(np.asarray(vertices, float), np.asarray(faces, np.int64))
    if not len(faces):
        raise NavlibError(f"{name} has no triangles with an area. Export the organ's surface or its label map.")
    origin, spacing, shape = voxel_grid(vertices)
    if np.prod(shape, dtype=float) > MAX_VOXELS:
        sides = " x ".join(f"{side:.0f}" for side in np.ptp(vertices, axis=0))
        raise NavlibError(
            f"{name} spans {sides} mm, far more than an organ. "
            "Check its units, and remove parts that lie far from the organ."
        )
    grid_vertices = (vertices - origin) / spacing
    squared_distances = _squared_distances_to(grid_vertices, faces)
    inside = _main_body(_enclosed_voxels(grid_vertices, faces, shape, squared_distances), name)
    occupancy = _partial_volumes(inside, squared_distances, name)
    surface, triangles = _contour(occupancy)
    return Solid(origin, spacing, occupancy, origin + spacing * _smooth(surface, triangles), triangles)


def voxel_grid(vertices: Floats) -> tuple[Floats, float, Indices]:
    """The origin, spacing and shape of the voxels around a surface."""
    extent = np.ptp(vertices, axis=0)
    spacing = min(VOXEL_MM, float(extent.max()) / MIN_VOXELS_ACROSS)
    shape = np.ceil(extent / spacing).astype(int) + 2 * MARGIN_VOXELS + 1
    return vertices.min(axis=0) - MARGIN_VOXELS * spacing, spacing, shape


def area_vectors(vertices: Floats, faces: Indices) -> Floats:
    """Each triangle's normal times its area."""
    a, b, c = vertices.take(faces.T, axis=0)
    return np.cross(b - a, c - a) / 2


def weld_and_orient(vertices: Floats, faces: Indices) -> tuple[Floats, Indices]:
    """Join coincident vertices, drop collapsed and repeated triangles, and wind the rest outwards."""
    import igl

    used, faces = np.unique(faces, return_inverse=True)
    vertices, _, _, faces = igl.remove_duplicate_vertices(vertices[used], faces.reshape(-1, 3), 1e-4)
    faces = faces[(faces != np.roll(faces, 1, axis=1)).all(axis=1)]
    if not len(faces):
        return vertices, faces
    faces = faces[np.sort(np.unique(np.sort(faces, axis=1), axis=0, return_index=True)[1])]
    oriented, patch = igl.bfs_orient(faces)

    vectors, drawn = area_vectors(vertices, oriented), area_vectors(vertices, faces)
    areas, centres = np.linalg.norm(vectors, axis=1), vertices[faces].mean(axis=1)
    radial = centres - areas @ centres / max(areas.sum(), 1e-30)
    outward = np.bincount(patch, np.vecdot(vectors, radial))
    # A scrap may lie in a hollow, where facing away from the centre is wrong: it stays as it was drawn.
    as_drawn = np.bincount(patch, np.vecdot(vectors, drawn)) * np.sign(np.vdot(drawn, radial))
    flip = np.where(np.bincount(patch, areas) > 0.01 * areas.sum(), outward, as_drawn) < 0
    return vertices, np.where(flip[patch, None], oriented[:, ::-1], oriented)


def _squared_distances_to(vertices: Floats, faces: Indices) -> Measure:
    """Building the tree takes longer than all the queries, so they share one."""
    import igl

    (tree := igl.AABB()).init(vertices, faces)
    return lambda points: tree.squared_distance(vertices, faces, points)[0]


def _enclosed_voxels(vertices: Floats, faces: Indices, shape: Indices, squared_distances: Measure) -> Mask:
    """Winding numbers on blocks of 3^3 voxels, then on each voxel of the blocks that the boundary may cross."""
    import igl

    block_shape = -(-shape // 3)
    centres = 3.0 * np.indices(tuple(block_shape)).reshape(3, -1).T + 1
    (tree := igl.FastWindingNumberBVH()).init(vertices, faces)
    winding, near = tree.winding_number(centres), squared_distances(centres) < 4
    state = np.where(near | (np.abs(winding - 0.5) < 0.3), -1, winding > 0.5).astype(np.int8).reshape(block_shape)
    state = state.repeat(3, 0).repeat(3, 1).repeat(3, 2)
    undecided = state < 0
    state[undecided] = tree.winding_number(np.argwhere(undecided).astype(float)) > 0.5
    return state[: shape[0], : shape[1], : shape[2]] > 0


def _main_body(inside: Mask, name: str) -> Mask:
    from scipy import ndimage

    # Closing seals the cracks between the parts of an organ that was modelled in segments.
    labels, _ = ndimage.label(ndimage.binary_closing(inside))
    sizes = np.bincount(labels.ravel(), minlength=2)[1:]
    if sizes.max() < MIN_SOLID_VOXELS:
        raise NavlibError(f"{name} encloses no volume. Give the organ's whole surface, not a flat or open patch.")
    if np.sum(sizes > MAX_ISLAND * sizes.max()) > 1:
        raise NavlibError(f"{name} is in several large pieces that do not touch. Keep the organ alone, in one piece.")
    background, _ = ndimage.label(labels != 1 + sizes.argmax())
    return background != background[0, 0, 0]


def _partial_volumes(inside: Mask, squared_distances: Measure, name: str) -> Floats:
    """Occupancy that is linear in the distance to the mesh, which places the surface well within a voxel."""
    from scipy import ndimage

    boundary = ndimage.binary_dilation(inside) & ~ndimage.binary_erosion(inside)
    distance = np.sqrt(squared_distances(np.argwhere(boundary).astype(float)))
    if np.mean(distance > 2) > MAX_OPEN:
        raise NavlibError(f"{name} is open over more than a third of its surface. Give the whole organ, not a patch.")
    occupancy = inside.astype(np.float32)
    occupancy[boundary] = 0.5 + np.where(inside[boundary], 0.5, -0.5) * distance.clip(0.02, 1)
    return occupancy


def _contour(occupancy: Floats) -> tuple[Floats, Indices]:
    import igl

    # libigl wants x to vary fastest.
    grid = np.indices(occupancy.shape[::-1], dtype=float).reshape(3, -1)[::-1].T
    vertices, faces, _ = igl.marching_cubes(0.5 - occupancy.ravel("F").astype(float), grid, *occupancy.shape, 0.0)
    if np.linalg.det(vertices[faces]).sum() < 0:
        faces = faces[:, ::-1]
    return vertices, np.ascontiguousarray(faces, np.int32)


def _smooth(vertices: Floats, faces: Indices) -> Floats:
    """Taubin's filter: it wears the staircase down without shrinking the organ."""
    from scipy import sparse

    edges = sparse.csr_array((np.ones(faces.size), (faces.ravel(), np.roll(faces, 1, axis=1).ravel())))
    average = sparse.diags_array(1 / edges.sum(axis=1)) @ edges
    for step in (0.6, -0.61) * SMOOTHING_PASSES:
        vertices = vertices + step * (average @ vertices - vertices)
    return vertices
