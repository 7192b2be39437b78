"""Segments of brain arteries, with branches and aneurysms, cut from their tree as IntrA's are. In millimetres."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from navlib.arrays import Floats, Indices, Mask
from navlib.simulation.fields import Grid, Pipe, join, tube
from navlib.simulation.sampling import Seed, across, random_direction, smooth_field, tilted, unit

REACH_MM = 15.0  # a segment is the wall within this distance of a point, measured along the wall
PITCH_MM = 0.33
STEP_MM = 0.8


@dataclass(frozen=True, eq=False)
class Vessel:
    """One piece of wall, wound outwards and open at its cut ends."""

    vertices: Floats
    faces: Indices
    aneurysm: Mask  # for each vertex


def vessel_segment(seed: Seed = None, aneurysm: bool = False) -> Vessel:
    """Draw a winding artery with up to three branches.

    Args:
        seed: A number or a numpy generator.
        aneurysm: Whether it has a lumpy sac on its wall or at a fork.

    Returns:
        Its `vertices` and `faces`, and `aneurysm`, which marks the sac's vertices.

    Example:
        >>> segment = vessel_segment(0, aneurysm=True)
    """
    rng = np.random.default_rng(seed)
    heading, radius = random_direction(rng), rng.uniform(0.9, 2.1)
    trunk = [*_grow(rng, np.zeros(3), -heading, radius, 1.1), *_grow(rng, np.zeros(3), heading, radius, 0.8)]
    pipes, forks = list(trunk), []
    for _ in range(rng.choice(4, p=[0.25, 0.4, 0.25, 0.1])):
        near = [pipe for pipe in trunk if np.linalg.norm(pipe[0]) < 7]
        start, end, parent, _ = near[rng.integers(len(near))]
        away = tilted(rng, end - start, 35, 100)
        pipes += _grow(rng, start, away, max(parent * rng.uniform(0.45, 0.9), 0.55), 0.9)
        forks.append((start, tilted(rng, unit(end - start) + away, 0, 50)))

    grid = Grid(PITCH_MM, np.full(3, -REACH_MM - 5), np.full(3, REACH_MM + 5))
    tree = field = grid.pipes(pipes, reach=1.5)
    origin, outward = forks[0] if aneurysm and forks and rng.random() < 0.6 else (np.zeros(3), across(rng, heading))
    ray = origin + np.arange(0, 8, PITCH_MM)[:, None] * outward
    wall = ray[np.minimum(grid.sample(tree, ray), 0).argmax()]
    if aneurysm:
        field = join(tree, grid.pipes(_sac(rng, wall, outward), reach=1.5), rng.uniform(0.3, 1))
    surface = grid.contour(field)
    vertices, faces = np.asarray(surface.points), np.asarray(surface.regular_faces)
    on_sac = (grid.sample(tree, vertices) > 0.3) & aneurysm

    first = np.linalg.norm(vertices - wall, axis=1).argmin()
    starts, ends = faces.ravel(), np.roll(faces, 1, axis=1).ravel()
    edges = sparse.csr_array((np.linalg.norm(vertices[starts] - vertices[ends], axis=1) + 1e-9, (starts, ends)))
    kept = (dijkstra(edges, directed=False, indices=first) < REACH_MM)[faces].all(axis=1)
    used, faces = np.unique(faces[kept], return_inverse=True)
    vertices = vertices[used]
    vertices = vertices + 0.06 * np.column_stack([smooth_field(rng, vertices, 1.5) for _ in range(3)])
    return Vessel(vertices, faces.reshape(-1, 3), on_sac[used])


def _grow(rng: np.random.Generator, start: Floats, heading: Floats, radius: float, taper: float) -> list[Pipe]:
    """A tube whose curvature drifts, and whose radius ends at `taper` times its first."""
    steps = int(1.3 * REACH_MM / STEP_MM)
    winding = rng.uniform(0.03, 0.2) / max(radius, 1)
    curvature, points = winding * rng.normal(size=3), [start]
    for _ in range(steps):
        curvature = 0.9 * curvature + 0.44 * winding * rng.normal(size=3)
        heading = unit(heading + STEP_MM * np.cross(curvature, heading))
        points.append(points[-1] + STEP_MM * heading)
    ripple = np.sin(np.linspace(0, rng.uniform(3, 12), steps + 1)) * rng.uniform(-0.1, 0.1)
    radii = radius * (np.linspace(1, taper, steps + 1) + ripple)
    return tube(points, radii)


def _sac(rng: np.random.Generator, neck: Floats, outward: Floats) -> list[Pipe]:
    """A dome on a narrower neck, with up to two blebs."""
    radius = rng.uniform(1.5, 3.4)
    centre = neck + tilted(rng, outward, 0, 25) * radius * rng.uniform(0.5, 1.1)
    top = centre + tilted(rng, outward, 0, 60) * radius * rng.uniform(0, 0.5)
    pipes = [(neck - 0.5 * outward, centre, 0.4 * radius, 0.7 * radius), (centre, top, radius, 0.9 * radius)]
    for _ in range(rng.integers(3)):
        pipes.append((top, top + 0.8 * radius * tilted(rng, outward, 0, 90), 0.6 * radius, 0.35 * radius))
    return pipes
