"""What a camera sees of a mesh."""

import numpy as np

from navlib.arrays import Floats, Indices, Mask
from navlib.camera import Camera


def depth_points(camera: Camera, vertices: Floats, faces: Indices) -> Floats:
    """The point behind each pixel that shows the mesh."""
    depths = camera.render(vertices, faces)
    pixels = np.flatnonzero(np.isfinite(depths))
    return camera.back_project(pixels, depths.take(pixels))


def in_sight(camera: Camera, points: Floats, vertices: Floats, faces: Indices) -> Mask:
    """Which points are in the picture and not behind the mesh, give or take three pixels' width."""
    image = camera.project(points)
    columns, rows = np.rint(image[:, :2].clip(-1, max(camera.width, camera.height))).astype(int).T
    inside = (columns >= 0) & (columns < camera.width) & (rows >= 0) & (rows < camera.height) & (image[:, 2] > 0)
    shown = camera.render(vertices, faces)[rows * inside, columns * inside]
    return inside & (image[:, 2] * (1 - 3 / camera.focal_length) <= shown)
