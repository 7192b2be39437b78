"""What a depth camera or a stylus records of any surface, from any side."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from navlib import poses
from navlib._runtime.blas import one_blas_thread
from navlib.arrays import Floats, Indices, Mask
from navlib.camera import Camera
from navlib.errors import NavlibError
from navlib.simulation.camera import depth_points, in_sight
from navlib.simulation.sampling import (
    Seed,
    across,
    checked_mesh,
    points_on_faces,
    random_direction,
    random_pose,
    smooth_field,
    tilted,
    unit,
)
from navlib.simulation.solid import area_vectors

SURFACE, INSTRUMENT, STRAY = range(3)
MAX_POINTS = 2_000_000
STEEPEST = 0.15  # the cosine of the most glancing view that still gives a point


@dataclass(frozen=True)
class Noise:
    """A camera's noise, as standard deviations in mm at the capture's RMS depth.

    Attributes:
        depth: Along the line of sight. Like stereo's, it grows with the square of the depth.
        lateral: Along each axis across it; half of `depth` by default.
        correlated: A smooth error along the line of sight, which averaging does not remove.
        length: The distance over which that error stays alike.

    Example:
        >>> noise = Noise(depth=1.0, correlated=2.5, length=25)
    """

    depth: float = 1.0
    lateral: float | None = None
    correlated: float = 0.0
    length: float = 30.0

    def __post_init__(self) -> None:
        deviations = self.depth, self.lateral or 0, self.correlated
        if not (all(0 <= deviation < np.inf for deviation in deviations) and self.length > 0):
            raise NavlibError(f"{self} is invalid: give deviations of 0 mm or more and a positive length.")

    def add(self, rng: np.random.Generator, points: Floats, sensor: Floats) -> Floats:
        depths = np.linalg.norm(points - sensor, axis=1, keepdims=True)
        rays, growth = (points - sensor) / depths, depths**2 / np.mean(depths**2)
        errors = rng.normal(size=points.shape)
        along = np.vecdot(errors, rays)[:, None]
        lateral = self.depth / 2 if self.lateral is None else self.lateral
        smooth = smooth_field(rng, points, self.length)[:, None] if self.correlated else 0.0
        sideways = lateral * np.sqrt(growth) * (errors - along * rays)
        return points + sideways + growth * (self.depth * along + self.correlated * smooth) * rays


@dataclass(frozen=True)
class Sensor:
    """How a capture is taken.

    Attributes:
        visible: The share of the surface's area, before holes and shadows.
        points: How many in all, with the instrument and the strays.
        noise: The deviation in mm along the line of sight, or a `Noise`.
        holes: How many patches are lost to glare or blood.
        instrument: The share of the points that lie on an instrument's shaft, which also casts a shadow.
        strays: The share of the points that are scattered about the scene.
        stylus: Whether to sweep lines, with the same noise in every direction, in place of a camera's points.
        pose: The capture's frame: "none" keeps the mesh's, "z" turns about that axis, and "so3" is any.

    Example:
        >>> sensor = Sensor(visible=0.2, holes=3, instrument=0.1)
    """

    visible: float = 0.3
    points: int = 4000
    noise: float | Noise = 1.0
    holes: int = 0
    instrument: float = 0.0
    strays: float = 0.0
    stylus: bool = False
    pose: str = "so3"

    def __post_init__(self) -> None:
        if not 0 < self.visible <= 1:
            raise NavlibError(f"A visible share of {self.visible} is out of range: give over 0 and at most 1.")
        if not (1 <= self.points <= MAX_POINTS and 0 <= self.holes <= 100):
            raise NavlibError(f"Ask for 1 to {MAX_POINTS:,} points and 0 to 100 holes.")
        if not (self.instrument >= 0 and self.strays >= 0 and self.instrument + self.strays < 1):
            raise NavlibError("The shares of instrument and stray points must be 0 or more, and add up to less than 1.")


@dataclass(frozen=True, eq=False)
class Capture:
    """A simulated point cloud and its truth.

    Attributes:
        cloud: (n, 3) points in the capture's frame.
        sensor: Where the camera was, in the capture's frame.
        pose: 4x4, from the mesh's frame to the capture's.
        sources: SURFACE, INSTRUMENT or STRAY for each point.
        seen: Which faces the capture covers.
        visible: Their share of the area.
    """

    cloud: Floats
    sensor: Floats
    pose: Floats
    sources: Indices
    seen: Mask
    visible: float


@one_blas_thread()
def capture(
    vertices: Floats, faces: Indices, sensor: Sensor | None = None, seed: Seed = None, front: ArrayLike | None = None
) -> Capture:
    """Record an irregular patch of any mesh. If one view shows too little, the camera moves on.

    Args:
        vertices: (n, 3) points.
        faces: (m, 3) indices into them, wound outwards.
        sensor: How the capture is taken.
        seed: A number or a numpy generator.
        front: The side to look from, give or take 30 degrees. None is any.

    Returns:
        The points, in a random pose, and their truth.

    Example:
        >>> seen = capture(organ.solid.vertices, organ.solid.faces, Sensor(visible=0.3), seed=0)
    """
    rng, sensor = np.random.default_rng(seed), sensor or Sensor()
    noise = _noise(sensor.noise)
    scene = _Scene(*checked_mesh(vertices, faces), rng)
    scene.look(random_direction(rng) if front is None else tilted(rng, np.asarray(front, float), 0, 30), sensor.visible)
    for _ in range(sensor.holes):
        scene.make_hole(rng.uniform(0.1, 0.3) / max(sensor.holes, 3))
    on_tool, strays = int(sensor.instrument * sensor.points), int(sensor.strays * sensor.points)
    shaft = scene.add_instrument(on_tool) if on_tool else np.empty((0, 3))
    count = sensor.points - on_tool - strays
    if sensor.stylus:
        cloud = np.concatenate([scene.sweep(count), shaft])
        cloud += rng.normal(0, noise.depth, cloud.shape)
        cloud += noise.correlated * smooth_field(rng, cloud, noise.length)[:, None] * unit(cloud - scene.eye)
    else:
        cloud = noise.add(rng, np.concatenate([scene.photograph(count), shaft]), scene.eye)
    reach = 0.2 * np.ptp(cloud, axis=0).max()
    cloud = np.concatenate([cloud, rng.uniform(cloud.min(axis=0) - reach, cloud.max(axis=0) + reach, (strays, 3))])
    sources = np.repeat([SURFACE, INSTRUMENT, STRAY], [count, on_tool, strays])
    order = np.arange(len(cloud)) if sensor.stylus else rng.permutation(len(cloud))
    pose = random_pose(rng, sensor.pose, shift=2 * scene.radius)
    placed = poses.apply(pose, np.vstack([cloud[order], scene.eye]))
    seen = np.zeros(len(faces), bool)
    seen[scene.seen] = True
    return Capture(placed[:-1], placed[-1], pose, sources[order], seen, float(scene.shares[seen].sum()))


def scan(vertices: Floats, faces: Indices, camera: Camera, noise: float | Noise = 1.0, seed: Seed = None) -> Floats:
    """Record one frame of a camera that you place.

    Args:
        vertices: (n, 3) points.
        faces: (m, 3) indices into them.
        camera: The camera, in the mesh's frame.
        noise: The deviation in mm along the line of sight, or a `Noise`.
        seed: A number or a numpy generator.

    Returns:
        A point for each pixel that shows the mesh, in the mesh's frame.

    Example:
        >>> camera = Camera.looking_at(middle := organ.solid.vertices.mean(axis=0), middle + (0, -300, 0))
        >>> points = scan(organ.solid.vertices, organ.solid.faces, camera, seed=0)
    """
    points = depth_points(camera, *checked_mesh(vertices, faces))
    return _noise(noise).add(np.random.default_rng(seed), points, camera.position) if len(points) else points


def strokes(rng: np.random.Generator, dense: Floats, eye: Floats, count: int, waver: float) -> Indices:
    """Which of many points on a patch lie on six to twelve strokes that go to and fro across it, in order.

    Seen from `eye`, the strokes are parallel but for bends about `waver` mm long.
    """
    sight = unit(eye - dense.mean(axis=0))
    along = across(rng, sight)
    lines = rng.integers(6, 13)
    level = dense @ np.cross(sight, along)
    level = lines * (level - level.min()) / np.ptp(level) + 0.3 * smooth_field(rng, dense, waver)
    on_line = np.argsort(np.abs(level % 1 - 0.5))[:count]
    stroke = np.floor(level[on_line])
    return on_line[np.lexsort((dense[on_line] @ along * np.where(stroke % 2, -1, 1), stroke))]


def _noise(noise: float | Noise) -> Noise:
    return noise if isinstance(noise, Noise) else Noise(noise)


class _Scene:
    """A mesh, and the faces of it that are still in view."""

    def __init__(self, vertices: Floats, faces: Indices, rng: np.random.Generator) -> None:
        self.vertices, self.faces, self.rng = vertices, faces, rng
        vectors = area_vectors(vertices, faces)
        areas = np.sqrt(np.vecdot(vectors, vectors))
        self.normals, self.shares = vectors / areas.clip(1e-300)[:, None], areas / areas.sum()
        self.centres = vertices.take(faces.T, axis=0).mean(axis=0)
        self.middle = self.shares @ self.centres
        self.radius = float(np.linalg.norm(vertices - self.middle, axis=1).max())

    def look(self, direction: Floats, visible: float) -> None:
        distance = self.radius * self.rng.uniform(1.8, 4.0)
        self.eye = self.middle + distance * direction
        self.density = self._pixel_density(self.eye)
        if not self.density.any():
            raise NavlibError("No face of the mesh looks at the camera: wind its triangles outwards.")
        # A surgeon aims at the bulk of what is in view, more often than at its rim.
        aims = self.centres[self._draw(np.arange(len(self.faces)), self.density, 3)]
        aim = aims[np.argmax(unit(self.eye - aims) @ direction)]
        for degrees in range(25, 181, 5):
            if self.shares @ (self.density > 0) >= visible:
                break
            eye = self.middle + distance * tilted(self.rng, direction, degrees - 5, degrees)
            self.density = np.where(self.density > 0, self.density, self._pixel_density(eye))
        shown = np.flatnonzero(self.density)
        stretch = across(self.rng, direction)
        offsets = self.centres[shown] - aim
        offsets -= np.outer(offsets @ stretch, self.rng.uniform(0, 0.5) * stretch)
        ragged = np.exp(0.15 * smooth_field(self.rng, offsets, self.radius / 3))
        self.seen = shown[self._first(shown, np.linalg.norm(offsets, axis=1) * ragged, visible)]

    def make_hole(self, share: float) -> None:
        """Lose this share of what is seen, around one spot."""
        spot = self.centres[self._draw(self.seen, self.shares, 1)]
        distances = np.linalg.norm(self.centres[self.seen] - spot, axis=1)
        self._hide(self._first(self.seen, distances, share * self.shares[self.seen].sum()))

    def add_instrument(self, count: int) -> Floats:
        """Points on the camera's side of a shaft that reaches down to the surface. It hides what lies behind it."""
        tip = self.centres[self._draw(self.seen, self.density, 1)[0]]
        sight = unit(self.eye - tip)
        axis, radius = tilted(self.rng, sight, 40, 80), self.rng.uniform(2.5, 6)
        tip = tip + self.rng.uniform(0, 15) * sight
        length = self.radius * self.rng.uniform(0.5, 1)
        side = unit(np.cross(axis, sight))
        # Where the ray to each face crosses the plane that holds the shaft and faces the camera.
        near = np.cross(side, axis)
        rays = self.centres[self.seen] - self.eye
        share = (tip - self.eye) @ near / np.minimum(rays @ near, -1e-9)
        crossing = self.eye + share[:, None] * rays - tip
        within = np.abs(crossing @ np.column_stack([side, axis]) - [0, length / 2]) < [radius, length / 2]
        self._hide((share < 1) & within.all(axis=1))
        sines = self.rng.uniform(-1, 1, (count, 1))
        around = radius * (sines * side + np.sqrt(1 - sines**2) * near)
        return tip + self.rng.uniform(0, length, (count, 1)) * axis + around

    def photograph(self, count: int) -> Floats:
        return points_on_faces(self.rng, self.vertices, self.faces[self._draw(self.seen, self.density, count)])

    def sweep(self, count: int) -> Floats:
        """A stylus's points, in order, across what is seen."""
        candidates = self._draw(self.seen, self.shares, 10 * count + 20_000)
        dense = points_on_faces(self.rng, self.vertices, self.faces[candidates])
        return dense[strokes(self.rng, dense, self.eye, count, self.radius / 3)]

    def _pixel_density(self, eye: Floats) -> Floats:
        """In proportion to the pixels that each face would fill: 0 if it is hidden or seen edge on."""
        whole = 2 * np.degrees(np.arcsin(self.radius / np.linalg.norm(eye - self.middle)))
        camera = Camera.looking_at(self.middle, eye, whole, 320, 320)
        rays = eye - self.centres
        squares = np.vecdot(rays, rays)
        cosines = np.vecdot(rays, self.normals) / np.sqrt(squares)
        facing = np.flatnonzero(cosines > STEEPEST)
        shown = facing[in_sight(camera, self.centres[facing], self.vertices, self.faces)]
        density = np.zeros(len(self.faces))
        density[shown] = self.shares[shown] * cosines[shown] / squares[shown]
        return density

    def _draw(self, faces: Indices, weights: Floats, count: int) -> Indices:
        return self.rng.choice(faces, count, p=weights[faces] / weights[faces].sum())

    def _first(self, faces: Indices, scores: Floats, share: float) -> Indices:
        """The positions in `faces` of those that score lowest, enough to make up a share of the area."""
        order = np.argsort(scores)
        return order[: 1 + np.searchsorted(np.cumsum(self.shares[faces[order]]), share)]

    def _hide(self, which: Indices | Mask) -> None:
        remaining = np.delete(self.seen, which)
        if len(remaining):
            self.seen = remaining
