"""Random directions, poses, smooth fields, and points on and in shapes."""

import numpy as np

from navlib import poses
from navlib._runtime import compiling
from navlib.arrays import Floats, Indices, Mask
from navlib.errors import NavlibError
from navlib.simulation.solid import Solid, area_vectors

Seed = int | np.random.Generator | None
POSES = ("none", "z", "so3")


def unit(vectors: Floats) -> Floats:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-300)


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())


def draw_index(rng: np.random.Generator, weights: Floats | Mask) -> int:
    """A position in `weights`, drawn in proportion to them."""
    return int(rng.choice(len(weights), p=weights / weights.sum()))


def random_direction(rng: np.random.Generator) -> Floats:
    return unit(rng.normal(size=3))


def across(rng: np.random.Generator, axis: Floats) -> Floats:
    """A random unit vector at right angles to an axis."""
    return unit(np.cross(axis, rng.normal(size=3)))


def tilted(rng: np.random.Generator, axis: Floats, least: float, most: float) -> Floats:
    """A unit vector between `least` and `most` degrees from an axis, uniform over that band of the sphere."""
    if axis.shape != (3,) or not 0 < np.linalg.norm(axis) < np.inf:
        raise NavlibError(f"{axis} is no direction: give three numbers, not all zero.")
    cosine = rng.uniform(*np.cos(np.radians([most, least])))
    return cosine * unit(axis) + np.sqrt(1 - cosine**2) * across(rng, axis)


def small_rotation(rng: np.random.Generator, degrees: float) -> Floats:
    """A 3x3 rotation about a random axis, whose angle has this RMS."""
    twist = np.r_[rng.normal(0, np.radians(degrees) / np.sqrt(3), 3), 0, 0, 0]
    return poses.turned(twist, np.zeros(3))[:3, :3]


def random_pose(seed: Seed = None, kind: str = "so3", shift: float = 0.0) -> Floats:
    """A 4x4 pose: the identity, a turn about z, or a uniform rotation. The last two also move up to `shift` an axis."""
    if kind not in POSES:
        raise NavlibError(f"There is no kind of pose called {kind!r}: choose from {', '.join(POSES)}.")
    rng, pose = np.random.default_rng(seed), np.eye(4)
    if kind != "none":
        z = random_direction(rng) if kind == "so3" else pose[2, :3]
        x = across(rng, z)
        pose[:3] = np.column_stack([x, np.cross(z, x), z, rng.uniform(-shift, shift, 3)])
    return pose


def smooth_field(rng: np.random.Generator, points: Floats, length: float) -> Floats:
    """A random value at each point, of variance 1 and correlation exp(-d^2 / (2 length^2)) at a distance d."""
    waves = 24
    phases = points @ rng.normal(0, 1 / length, (3, waves)) + rng.uniform(0, 2 * np.pi, waves)
    return np.cos(phases.astype(np.float32)).sum(axis=1, dtype=float) * np.sqrt(2 / waves)


def checked_mesh(vertices: Floats, faces: Indices) -> tuple[Floats, Indices]:
    vertices, faces = np.asarray(vertices, dtype=float), np.asarray(faces)
    if vertices.shape[1:] != (3,) or not np.isfinite(vertices).all():
        raise NavlibError(f"Vertices of shape {vertices.shape} given: need rows of three finite coordinates.")
    triangles = faces.shape[1:] == (3,) and faces.dtype.kind in "iu" and len(faces)
    if not (triangles and faces.min() >= 0 and faces.max() < len(vertices)):
        raise NavlibError(f"Faces of shape {faces.shape} given: need one or more rows of three vertex numbers.")
    if (vertices == vertices[0]).all():
        raise NavlibError("The mesh has no area: give the triangles of a surface.")
    return vertices, faces


@compiling.kernel()
def _running_area(vertices: Floats, faces: Indices) -> Floats:
    """Twice the area up to and including each triangle. Training asks for this of every example."""
    running, total = np.empty(len(faces)), 0.0
    for face in range(len(faces)):
        a, b, c = np.uint64(faces[face, 0]), np.uint64(faces[face, 1]), np.uint64(faces[face, 2])
        x, y, z = np.float64(vertices[a, 0]), np.float64(vertices[a, 1]), np.float64(vertices[a, 2])
        ux, uy, uz = vertices[b, 0] - x, vertices[b, 1] - y, vertices[b, 2] - z
        vx, vy, vz = vertices[c, 0] - x, vertices[c, 1] - y, vertices[c, 2] - z
        total += np.sqrt((uy * vz - uz * vy) ** 2 + (uz * vx - ux * vz) ** 2 + (ux * vy - uy * vx) ** 2)
        running[face] = total
    return running


def draw_faces(rng: np.random.Generator, vertices: Floats, faces: Indices, count: int) -> Indices:
    """(count, 3) triangles of a checked mesh, drawn in proportion to area, in random order."""
    # One compiled variant serves every mesh.
    running = _running_area(np.require(vertices, float, ("C", "W")), np.require(faces, np.int32, ("C", "W")))
    # One draw from each equal share of the area clumps less than independent draws.
    chosen = np.searchsorted(running, (np.arange(count) + rng.random(count)) * running[-1] / count)
    return faces.take(rng.permutation(chosen), axis=0)


def points_on_faces(rng: np.random.Generator, vertices: Floats, faces: Indices) -> Floats:
    """One uniform point on each of these triangles."""
    return np.einsum("fk,fki->fi", rng.dirichlet(np.ones(3), len(faces)), vertices.take(faces, axis=0))


def sample_surface(vertices: Floats, faces: Indices, count: int, seed: Seed = None) -> tuple[Floats, Floats]:
    """Points spread over a mesh in proportion to area, in random order, and their unit normals."""
    rng = np.random.default_rng(seed)
    vertices, faces = checked_mesh(vertices, faces)
    chosen = draw_faces(rng, vertices, faces, count)
    return points_on_faces(rng, vertices, chosen), unit(area_vectors(vertices, chosen))


def sample_inside(solid: Solid, count: int, seed: Seed = None) -> Floats:
    """Draw uniform points within a solid, such as targets.

    Args:
        solid: The organ, such as `organ.solid`.
        count: How many.
        seed: A number or a numpy generator.

    Returns:
        (count, 3) points in the model's frame.

    Example:
        >>> targets = sample_inside(organ.solid, 200, seed=0)
    """
    rng = np.random.default_rng(seed)
    voxels = np.argwhere(solid.occupancy > 0)
    points = np.empty((0, 3))
    while len(points) < count:
        tried = solid.origin + solid.spacing * (rng.choice(voxels, 2 * count) + rng.uniform(-0.5, 0.5, (2 * count, 3)))
        points = np.concatenate([points, tried[solid.contains(tried)]])
    return points[:count]
