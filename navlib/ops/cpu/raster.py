"""A z-buffer for triangle meshes."""

import numpy as np

from navlib._runtime import compiling
from navlib.arrays import Floats, Indices


@compiling.kernel(boundscheck=True, error_model="numpy")
def rasterise(nearness: Floats, image: Floats, faces: Indices) -> None:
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
