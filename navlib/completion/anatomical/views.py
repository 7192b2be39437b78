"""Where a liver is likely to be seen from, and what will show."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import cKDTree

from navlib._runtime.blas import one_blas_thread
from navlib.arrays import Floats, Indices, Mask
from navlib.model.organ import Organ
from navlib.model.samples import REGION_COUNT
from navlib.simulation.access import Access, Surface
from navlib.simulation.orientation import checked_anatomy
from navlib.simulation.sampling import unit

VIEWS = 400
OPEN_EVERY = 4  # one view in so many is through a laparotomy
IMAGE = (80, 60)
SIDES_APART_MM = 2.0  # weighs the normals, so that the two sides of a thin lobe stay apart


@dataclass(frozen=True, eq=False)
class Views:
    """Samples of single views of the undeformed liver.

    Attributes:
        cameras: (n, 4, 4) each one's pose, camera to model.
        seen: (n, regions) what each shows.
        laparoscopic: (n,) whether it is from a port. The others are of what a camera or stylus reaches in open surgery.
        directions: (n, 3) unit vectors from the middle of what is seen to the camera, in the anatomy's `directions`.
    """

    cameras: Floats
    seen: Mask
    laparoscopic: Mask
    directions: Floats

    def visibility(self, laparoscopic: bool | None = None) -> Floats:
        """(regions,) the probability that a view shows each region: one from a port, an open one, or either.

        By Laplace's rule of succession it is never 0 or 1.
        """
        seen = self.seen if laparoscopic is None else self.seen[self.laparoscopic == laparoscopic]
        return (seen.sum(axis=0) + 1) / (len(seen) + 2)


@one_blas_thread()
def simulate_views(organ: Organ, count: int = VIEWS, seed: int = 0) -> Views:
    """Look at a liver from the ports and incisions that the simulated sensors use.

    Args:
        organ: A prepared liver.
        count: How many views.
        seed: The same one gives the same views.

    Returns:
        The views.

    Example:
        >>> probabilities = simulate_views(organ).visibility()
    """
    anatomy, rng = checked_anatomy(organ.anatomy), np.random.default_rng(seed)
    points, normals = organ.samples.points[:REGION_COUNT].astype(float), organ.samples.normals[:REGION_COUNT]
    surface = Surface.at_rest(*_coarse_mesh(organ), points, normals.astype(float), anatomy)
    laparoscopic = np.arange(count) % OPEN_EVERY > 0
    cameras, seen = [], []
    for from_port in laparoscopic:
        access = Access(surface, rng)
        if from_port:
            (camera,) = access.laparoscope(1, *IMAGE)
            shown = access.shown(camera)
        else:
            camera, shown = access.incision(*IMAGE)
        cameras.append(camera.camera_to_world)
        seen.append(shown)
    poses, masks = np.array(cameras), np.array(seen)
    middles = (masks @ points + organ.centre) / (masks.sum(axis=1, keepdims=True) + 1)
    return Views(poses, masks, laparoscopic, unit(poses[:, :3, 3] - middles) @ anatomy.directions)


def _coarse_mesh(organ: Organ) -> tuple[Floats, Indices]:
    """The surface with each vertex merged into the nearest region's centre, which is enough to tell what is hidden."""
    points, normals = organ.samples.points[:REGION_COUNT], organ.samples.normals[:REGION_COUNT]
    tree = cKDTree(np.hstack([points, SIDES_APART_MM * normals]))
    faces = tree.query(np.hstack([organ.solid.vertices, SIDES_APART_MM * organ.solid.normals]))[1][organ.solid.faces]
    return points.astype(float), faces[(faces != np.roll(faces, 1, axis=1)).all(axis=1)].astype(np.int32)
