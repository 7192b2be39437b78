"""A pinhole depth camera, rendered with a z-buffer."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from navlib import compiling, poses
from navlib.arrays import Floats, Indices, Mask
from navlib.errors import NavlibError
from navlib.simulation.sampling import unit

MAX_PIXELS = 50_000_000


@dataclass(frozen=True, eq=False)
class Camera:
    """Its own frame has x to the right, y down and z ahead."""

    camera_to_world: Floats
    field_of_view: float = 70.0  # degrees, across the image's width
    width: int = 640
    height: int = 480

    def __post_init__(self) -> None:
        if not (0 < self.field_of_view < 180 and min(self.width, self.height) > 0):
            raise NavlibError("A camera needs a field of view from 0 to 180 degrees and a positive number of pixels.")
        if self.width * self.height > MAX_PIXELS:
            raise NavlibError(
                f"An image of {self.width} x {self.height} is too large: use under {MAX_PIXELS:,} pixels."
            )

    @classmethod
    def looking_at(
        cls, target: ArrayLike, position: ArrayLike, field_of_view: float = 70.0, width: int = 640, height: int = 480
    ) -> "Camera":
        position = np.asarray(position, float)
        ahead = unit(np.asarray(target, float) - position)
        if not np.linalg.norm(ahead) > 0.5:
            raise NavlibError("A camera cannot look at its own position: give two different, finite points.")
        right = unit(np.cross(np.eye(3)[np.abs(ahead).argmin()], ahead))
        pose = np.eye(4)
        pose[:3] = np.column_stack([right, np.cross(ahead, right), ahead, position])
        return cls(pose, field_of_view, width, height)

    @property
    def position(self) -> Floats:
        return self.camera_to_world[:3, 3]

    @property
    def focal_length(self) -> float:
        """In pixels."""
        return float(self.width / 2 / np.tan(np.radians(self.field_of_view) / 2))

    def project(self, points: Floats) -> Floats:
        """Each point's column, row and depth. Pixel centres are whole numbers."""
        image = poses.apply_inverse(self.camera_to_world, points)
        zoom = self.focal_length / np.maximum(image[:, 2], 1e-9)
        image[:, 0] = image[:, 0] * zoom + (self.width - 1) / 2
        image[:, 1] = image[:, 1] * zoom + (self.height - 1) / 2
        return image

    def render(self, vertices: Floats, faces: Indices) -> Floats:
        """The depth at each pixel, (height, width); infinite where there is nothing. Both sides of a face show."""
        nearness = np.zeros((self.height, self.width))
        _rasterise(nearness, self.project(vertices), np.ascontiguousarray(faces, np.int32))
        with np.errstate(divide="ignore"):
            return 1 / nearness

    def back_project(self, depths: Floats) -> Floats:
        """The point behind each pixel of finite depth."""
        rows, columns = np.nonzero(np.isfinite(depths))
        rays = [columns - (self.width - 1) / 2, rows - (self.height - 1) / 2, np.full(len(rows), self.focal_length)]
        points = np.column_stack(rays) * (depths[rows, columns] / self.focal_length)[:, None]
        return poses.apply(self.camera_to_world, points)

    def sees(self, points: Floats, depths: Floats) -> Mask:
        """Which points are in the picture and not behind what a depth image shows, give or take three pixels' width."""
        image = self.project(points)
        columns, rows = np.rint(image[:, :2].clip(-1, max(self.width, self.height))).astype(int).T
        inside = (columns >= 0) & (columns < self.width) & (rows >= 0) & (rows < self.height) & (image[:, 2] > 0)
        shown = depths[rows * inside, columns * inside]
        return inside & (image[:, 2] * (1 - 3 / self.focal_length) <= shown)


@compiling.kernel(boundscheck=True, error_model="numpy")
def _rasterise(nearness: Floats, image: Floats, faces: Indices) -> None:
    """Keep the largest 1 / depth at each pixel. Unlike depth, it is linear across a triangle's image."""
    height, width = len(nearness), len(nearness[0])
    for face in range(len(faces)):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        ax, ay, bx, by, cx, cy = image[a, 0], image[a, 1], image[b, 0], image[b, 1], image[c, 0], image[c, 1]
        area = (bx - ax) * (cy - ay) - (cx - ax) * (by - ay)
        if not (min(image[a, 2], image[b, 2], image[c, 2]) > 0 and abs(area) > 0):
            continue
        left, right = int(np.ceil(max(min(ax, bx, cx), 0))), int(min(max(ax, bx, cx) + 1, width))
        for y in range(int(np.ceil(max(min(ay, by, cy), 0))), int(min(max(ay, by, cy) + 1, height))):
            for x in range(left, right):
                of_a = ((bx - x) * (cy - y) - (cx - x) * (by - y)) / area
                of_b = ((cx - x) * (ay - y) - (ax - x) * (cy - y)) / area
                if min(of_a, of_b, 1 - of_a - of_b) >= -1e-9:
                    value = of_a / image[a, 2] + of_b / image[b, 2] + (1 - of_a - of_b) / image[c, 2]
                    nearness[y, x] = max(nearness[y, x], value)
