"""How a surgeon reaches the liver: where ports and incisions lie, and where a camera stands and aims.

Directions and offsets are in the anatomical axes: left, back and up. Lengths are in mm.
"""

from dataclasses import dataclass

import numpy as np

from navlib import poses
from navlib.arrays import Floats, Indices, Mask
from navlib.camera import Camera
from navlib.errors import NavlibError
from navlib.simulation.anatomy import Anatomy
from navlib.simulation.camera import in_sight
from navlib.simulation.orientation import FRONT, LEFT, UP, patient_axes
from navlib.simulation.sampling import draw_index, smooth_field, tilted, unit
from navlib.simulation.sensors import STEEPEST

COVERED_MM = 10.0  # the surface this near the bare area or the vena cava has no free peritoneum
WORKING_MM = (60.0, 160.0)  # from a laparoscope's tip to what it aims at
CLEARANCE_MM = 50.0  # from the tip to any of the liver
SCOPE_DEGREES = (60.0, 85.0)  # across the image
OPEN_MM = (350.0, 700.0)
OPEN_DEGREES = 45.0
MAX_DRAWS = 200
# Each port's share of the operations, and its box: left of the falciform ligament's lower end, in front of the
# liver's foremost point, and below that lower end.
PORTS = {
    "umbilical": (0.5, (-40.0, 35.0, 60.0), (30.0, 110.0, 160.0)),
    "right subcostal": (0.3, (-120.0, 20.0, 40.0), (-40.0, 80.0, 120.0)),
    "left subcostal": (0.15, (30.0, 25.0, 20.0), (90.0, 80.0, 100.0)),
    "epigastric": (0.05, (-20.0, 45.0, 0.0), (20.0, 90.0, 50.0)),
}


@dataclass(frozen=True, eq=False)
class Surface:
    """A liver as it lies in an operation, in the model's frame."""

    vertices: Floats
    faces: Indices
    points: Floats  # even samples of it
    normals: Floats
    covered: Mask  # the samples that never show
    notch: Floats  # the lower end of the falciform ligament
    directions: Floats  # the anatomy's

    @classmethod
    def at_rest(cls, vertices: Floats, faces: Indices, points: Floats, normals: Floats, anatomy: Anatomy) -> "Surface":
        """The liver as it was scanned."""
        from scipy.spatial import cKDTree

        covered = cKDTree(np.vstack([anatomy.bare_area, anatomy.vena_cava])).query(points)[0] < COVERED_MM
        return cls(vertices, faces, points, normals, covered, anatomy.falciform[0], anatomy.directions)


class Access:
    """One operation's view of a liver: which samples lie free, and the cameras that look at them."""

    def __init__(self, surface: Surface, rng: np.random.Generator) -> None:
        self.surface, self.rng = surface, rng
        self.axes = patient_axes(rng, surface.directions)
        facing = surface.normals @ self.axes
        # The viscera hide more or less of the underside, and the diaphragm of the back of the dome.
        underside = facing @ unit(-UP - 0.8 * FRONT) > rng.uniform(0.0, 0.9)
        behind = facing @ FRONT < -rng.uniform(0.2, 0.8)
        self.free = ~(surface.covered | underside | behind)
        # Surgeons mostly look at the smooth front, and seldom at the underside.
        self.interest = self.free * np.exp(2 * facing @ unit(FRONT + 0.6 * UP))

    def port(self) -> Floats:
        """A point of the insufflated abdominal wall."""
        shares, lows, highs = zip(*PORTS.values(), strict=True)
        chosen = draw_index(self.rng, np.array(shares))
        left, front, below = self.rng.uniform(lows[chosen], highs[chosen])
        depth = np.max((self.surface.points - self.surface.notch) @ self.axes @ FRONT)
        return self.surface.notch + self.axes @ (left * LEFT + (depth + front) * FRONT - below * UP)

    def laparoscope(self, frames: int, width: int, height: int) -> list[Camera]:
        """The poses of one laparoscope in one port. Each frame aims away from the earlier ones."""
        field_of_view = self.rng.uniform(*SCOPE_DEGREES)
        optics = np.radians(self.rng.choice([0.0, 30.0], p=[0.35, 0.65]))
        points = self.surface.points
        for _ in range(MAX_DRAWS):
            port, cameras = self.port(), []
            cosines = np.vecdot(unit(port - points), self.surface.normals)
            # With angled optics the camera looks down on surface that the port sees edge on.
            weights = self.interest * (cosines + optics / 3).clip(0) ** 2 + 1e-12
            apart = np.full(len(points), 80.0)
            for _ in range(3 * frames):
                aim = points[draw_index(self.rng, weights * apart**2)]
                tip = self._tip(port, aim, optics)
                if tip is not None:
                    cameras.append(self._camera(aim, tip, field_of_view, width, height))
                    apart = np.minimum(apart, 1 + np.linalg.norm(points - aim, axis=1))
                if len(cameras) == frames:
                    return cameras
        raise NavlibError("No port gives a view of this surface. Give the anatomy of the same liver, in its frame.")

    def incision(self, width: int, height: int) -> tuple[Camera, Mask]:
        """A camera over a laparotomy, and the samples within the wound: 15 to 32% of them, if it shows so many."""
        points, normals = self.surface.points, self.surface.normals
        outwards = tilted(self.rng, self.axes @ (FRONT - 0.35 * UP - 0.1 * LEFT), 0, 25)
        aim = points[draw_index(self.rng, self.interest * (normals @ outwards).clip(0) ** 4 + 1e-12)]
        aim = (aim + self.surface.notch) / 2
        camera = self._camera(aim, aim + self.rng.uniform(*OPEN_MM) * outwards, OPEN_DEGREES, width, height)
        shown = np.flatnonzero(self.shown(camera))
        # A subcostal wound is wider than it is high.
        offsets = (points[shown] - aim) @ self.axes * (self.rng.uniform(0.5, 1), 1, 1)
        distances = np.linalg.norm(offsets, axis=1) * np.exp(0.12 * smooth_field(self.rng, offsets, 50.0))
        within = np.zeros(len(points), bool)
        within[shown[np.argsort(distances)[: int(self.rng.uniform(0.15, 0.32) * len(points))]]] = True
        return camera, within

    def shown(self, camera: Camera) -> Mask:
        """The samples that lie free, face the camera and are in its sight."""
        surface = self.surface
        facing = np.vecdot(unit(camera.position - surface.points), surface.normals) > STEEPEST
        return self.free & facing & in_sight(camera, surface.points, surface.vertices, surface.faces)

    def _tip(self, port: Floats, aim: Floats, optics: float) -> Floats | None:
        """Where a straight shaft through the port ends, if its optics look at the aim from clear of the liver."""
        reach = float(np.linalg.norm(port - aim))
        distance, back = min(self.rng.uniform(*WORKING_MM), 0.9 * reach), (port - aim) / reach
        # The sine rule in the triangle of port, tip and aim.
        angle = optics - np.arcsin(distance * np.sin(optics) / reach)
        side = tilted(self.rng, self.axes @ (FRONT + UP), 0, 60)
        tip = aim + distance * (np.cos(angle) * back + np.sin(angle) * unit(side - side @ back * back))
        points = self.surface.points
        clear = np.linalg.norm(points - tip, axis=1).min() > CLEARANCE_MM
        offsets, sight = points - aim, unit(tip - aim)
        along = offsets @ sight
        blocked = (along > 20) & (along < distance) & (np.vecdot(offsets, offsets) - along**2 < 8.0**2)
        return tip if distance >= WORKING_MM[0] and clear and not blocked.any() else None

    def _camera(self, aim: Floats, position: Floats, field_of_view: float, width: int, height: int) -> Camera:
        """The assistant keeps the horizon roughly level."""
        ahead = unit(aim - position)
        level = unit(np.cross(ahead, self.axes @ (FRONT + UP)))
        roll = self.rng.normal(0, np.radians(20))
        right = np.cos(roll) * level + np.sin(roll) * np.cross(ahead, level)
        pose = poses.compose(np.column_stack([right, np.cross(ahead, right), ahead]), position)
        return Camera(pose, Camera.looking_at(aim, position, field_of_view, width, height).intrinsics, width, height)
