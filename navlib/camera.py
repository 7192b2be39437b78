"""The pinhole camera, for real depth images and simulated ones alike."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from navlib import poses
from navlib.arrays import Floats, Indices
from navlib.errors import NavlibError

MAX_PIXELS = 50_000_000


@dataclass(frozen=True, eq=False)
class Camera:
    """A pinhole camera, whose own frame has x to the right, y down and z ahead.

    Attributes:
        camera_to_world: Its 4x4 pose, in millimetres.
        intrinsics: The 3x3 matrix K, in pixels. Pixel centres are whole numbers.
        width: In pixels. A camera that is known only by its pose has none.
        height: In pixels.
    """

    camera_to_world: Floats
    intrinsics: Floats = field(default_factory=lambda: np.eye(3))
    width: int = 0
    height: int = 0

    @classmethod
    def looking_at(
        cls, target: ArrayLike, position: ArrayLike, field_of_view: float = 70.0, width: int = 640, height: int = 480
    ) -> "Camera":
        """A camera with square pixels that stands at `position` and has `target` in the middle of its image.

        Args:
            target: The point to look at.
            position: Where the camera stands.
            field_of_view: In degrees, across the image's width.
            width: In pixels.
            height: In pixels.

        Example:
            >>> camera = Camera.looking_at(target=(0, 0, 0), position=(0, -300, 0))
        """
        if not (0 < field_of_view < 180 and min(width, height) > 0):
            raise NavlibError("A camera needs a field of view from 0 to 180 degrees and a positive number of pixels.")
        if width * height > MAX_PIXELS:
            raise NavlibError(f"An image of {width} x {height} is too large: use under {MAX_PIXELS:,} pixels.")
        ahead = np.subtract(target, position, dtype=float)
        if not 0 < np.linalg.norm(ahead) < np.inf:
            raise NavlibError("A camera cannot look at its own position: give two different, finite points.")
        right = np.cross(np.eye(3)[np.abs(ahead).argmin()], ahead)
        axes = np.column_stack([right, np.cross(ahead, right), ahead])
        focal = width / 2 / np.tan(np.radians(field_of_view) / 2)
        intrinsics = np.array([[focal, 0, (width - 1) / 2], [0, focal, (height - 1) / 2], [0, 0, 1]])
        return cls(poses.compose(axes / np.linalg.norm(axes, axis=0), np.asarray(position)), intrinsics, width, height)

    @property
    def position(self) -> Floats:
        """The optical centre, in the world."""
        return self.camera_to_world[:3, 3]

    @property
    def focal_length(self) -> float:
        """In pixels, along the image's width."""
        return float(self.intrinsics[0, 0])

    def project(self, points: Floats) -> Floats:
        """Each point's column, row and depth."""
        image = poses.apply_inverse(self.camera_to_world, points) @ self.intrinsics.T
        image[:, :2] /= np.maximum(image[:, 2:], 1e-9)
        return image

    def back_project(self, pixels: Indices, depths: Floats) -> Floats:
        """The points that lie at these depths behind these pixels, which are counted row by row."""
        rows, columns = np.divmod(pixels.astype(np.int32), self.width)
        to_world = np.column_stack([self.camera_to_world[:3, :3] @ np.linalg.inv(self.intrinsics), self.position])
        return np.stack([columns * depths, rows * depths, depths, np.ones(len(depths))]).T @ to_world.T

    def render(self, vertices: Floats, faces: Indices) -> Floats:
        """The depth image of a triangle mesh, (height, width): infinite where there is nothing. Both sides show.

        Args:
            vertices: (n, 3) points in the world.
            faces: (m, 3) indices into them.
        """
        from navlib.ops.cpu.raster import rasterise

        nearness = np.zeros((self.height, self.width))
        rasterise(nearness, self.project(vertices), np.ascontiguousarray(faces, np.int32))
        with np.errstate(divide="ignore"):
            return 1 / nearness
