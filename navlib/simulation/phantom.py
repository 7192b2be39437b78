"""An adult liver with its veins and tumours, drawn by code.

All positions are millimetres in LPS: x to the patient's left, y to the back, z to the head.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from navlib.arrays import Floats
from navlib.simulation.fields import Grid, Pipe, carve, join, tube

if TYPE_CHECKING:
    import pyvista as pv

LOW, HIGH = np.array([-126.0, -102.0, -126.0]), np.array([156.0, 108.0, 96.0])
LIVER_PITCH, VESSEL_PITCH = 2.0, 1.25

# The visceral surface passes through these points: it looks down, back and to the left.
VISCERAL_SURFACE = (
    *(
        (-100, -10, -94),
        (-100, 40, -84),
        (-70, -60, -74),
        (-20, -80, -56),
        (30, -80, -46),
        (80, -68, -22),
    ),  # lower edge
    *((125, -35, 32), (85, -20, 28), (50, -40, -4), (55, 5, 34)),  # over the stomach
    *((-60, -10, -44), (-15, -25, -18), (15, -5, -10)),  # over the colon and the duodenum
    *((-55, 40, -24), (-55, 85, -30), (-10, 60, -2), (25, 45, 22)),  # over the right kidney
)
PORTA = (2, -6, -2)
VENA_CAVA = ((12, 40, -40), (10, 33, 20), (14, 24, 80))
CONFLUENCE = (8, 14, 44)
# The main branches, each from its root outwards. Smaller ones grow from them.
PORTAL_VEINS = (
    (PORTA, (-14, -2, 2), (-30, 2, 4), (-46, 24, 4), (-62, 44, 8)),
    ((-30, 2, 4), (-44, -14, 10), (-54, -26, 26)),
    ((-44, -14, 10), (-56, -32, -10), (-66, -36, -36)),
    ((-46, 24, 4), (-70, 22, -16), (-84, 14, -44)),
    (PORTA, (14, -16, 8), (24, -30, 10), (24, -48, 2)),
    ((24, -30, 10), (46, -28, 24), (72, -32, 32)),
    ((24, -48, 2), (44, -54, 2), (66, -54, 10)),
)
HEPATIC_VEINS = (
    (CONFLUENCE, (-16, 20, 44), (-44, 18, 34), (-68, 6, 8), (-80, -6, -26)),
    (CONFLUENCE, (2, -6, 40), (-8, -28, 24), (-20, -46, 0), (-28, -56, -20)),
    (CONFLUENCE, (20, -6, 40), (40, -24, 36), (60, -44, 24)),
)
TUMOURS = (((-40, -44, 16), 15.0), ((-78, -12, -34), 11.0), ((52, -48, 20), 8.0))  # centre, radius
TWIG_RADIUS = 1.15


@dataclass(frozen=True, eq=False)
class Phantom:
    """Closed triangle meshes in millimetres and LPS. `vessels["portal"]` is 1 on portal and 0 on hepatic veins."""

    liver: pv.PolyData
    vessels: pv.PolyData
    tumours: pv.PolyData


def liver_phantom(seed: int = 0) -> Phantom:
    """Draw a synthetic liver with its veins and tumours.

    Args:
        seed: 0 gives the standard liver. Any other gives other lobes, proportions, veins and tumours.

    Returns:
        Its `liver`, `vessels` and `tumours`, as meshes.

    Example:
        >>> organ = navlib.prepare(liver_phantom().liver)
    """
    rng = np.random.default_rng(seed)
    variation = 0.0 if seed == 0 else 1.0
    grid = Grid(LIVER_PITCH, LOW, HIGH)
    liver = _liver_field(grid, rng, variation)
    meshes = grid.contour(liver), _vessels(grid, liver, rng), _tumours(grid, liver, rng, variation)
    _reshape(meshes, rng, variation)
    return Phantom(*meshes)


def standard_liver(grid: Grid) -> Floats:
    """The field of the standard liver alone, negative inside. A coarse grid draws it in milliseconds."""
    return _liver_field(grid, np.random.default_rng(0), 0.0)


def _liver_field(grid: Grid, rng: np.random.Generator, variation: float) -> Floats:
    from scipy.interpolate import RBFInterpolator

    def vary(value: ArrayLike, spread: ArrayLike) -> Floats:
        return np.asarray(value) + variation * np.asarray(spread) * rng.uniform(-1, 1, np.shape(value))

    x, y, z = grid.xyz
    right = grid.ellipsoid(vary((-30, 4, -28), 4), vary((72, 78, 102), (5, 8, 8)), power=float(vary(2.3, 0.2)))
    left = grid.ellipsoid(vary((36, -28, -10), (6, 4, 5)), vary((90, 50, 68), (16, 6, 7)), power=2.35)
    body = join(right, left, 22)

    anchors = vary(VISCERAL_SURFACE, (5, 5, 8)) + vary((0, 0, 0), (0, 0, 6))
    plan = np.stack(np.broadcast_arrays(x[..., 0], y[..., 0]), axis=-1)
    floor = RBFInterpolator(anchors[:, :2], anchors[:, 2])(plan.reshape(-1, 2)).reshape(plan.shape[:2])
    slope = np.sqrt(1 + np.square(np.gradient(floor, grid.pitch)).sum(axis=0))
    body = carve(body, ((z - floor[..., None]) / slope[..., None]).astype(np.float32), 5)

    def on_floor(*places: tuple[float, float, float]) -> Floats:
        """Points at these heights above the visceral surface."""
        points = np.array(places, float)
        points[:, 2] += floor[tuple(((points[:, :2] - grid.low[:2]) / grid.pitch).astype(int).T)]
        return points

    body = carve(body, grid.ellipsoid(vary((48, 70, 0), 4), (48, 56, 400)), 14)  # the spine and the aorta
    body = carve(body, grid.ellipsoid(vary((52, -22, 104), 4), (56, 54, 56)), 14)  # the heart
    body = join(body, grid.ellipsoid((24, 14, 16), vary((15, 14, 30), 3)), 8)  # the caudate lobe

    fossa = float(vary(-34, 7))
    ligament = float(vary(22, 5))
    gallbladder = on_floor((fossa - 6, -72, -10), (fossa, -50, -6), (fossa + 14, -22, -4))
    fissure = on_floor((ligament, -86, 10), (ligament, -66, 3), (ligament + 2, -24, 1), (ligament + 14, 4, 2))
    hollows = tube(gallbladder, vary((15, 15, 8), 2)) + tube(VENA_CAVA, float(vary(12.5, 1.5)))
    hollows += tube(fissure, (7, 4.5, 3.5, 3)) + tube(on_floor((-18, -8, -3), (ligament + 2, -16, -1)), 7)
    body = carve(body, grid.pipes(hollows, reach=8), 6)

    # The falciform ligament lies in a groove over the front, which deepens into a notch at the lower edge.
    off_line = x - ligament + 0.06 * z
    depth = float(vary(3.0, 1.0)) + 9 / (1 + np.exp((z + 14) / 7))
    return body + depth * np.exp(-(np.abs(off_line / 4.5) ** 1.5)) / (1 + np.exp((y + 12) / 8))


def _vessels(grid: Grid, liver: Floats, rng: np.random.Generator) -> pv.PolyData:
    tissue = grid.where(liver < -5)
    fine = Grid(VESSEL_PITCH, tissue.min(axis=0) - 8, tissue.max(axis=0) + 8)
    fields = []
    for trunks in (PORTAL_VEINS, HEPATIC_VEINS):
        pipes = _vein_tree(trunks, rng.choice(tissue, 700, replace=False))
        field = fine.pipes(pipes, reach=2 * VESSEL_PITCH)
        near = field < 2 * VESSEL_PITCH
        field[near] = np.maximum(field[near], grid.sample(liver, fine.where(near)) + 1.5)
        fields.append(field)
    vessels = fine.contour(np.minimum(*fields), largest=False)
    portal, hepatic = (fine.sample(field, vessels.points) for field in fields)
    vessels["portal"] = (portal < hepatic).astype(np.uint8)
    return vessels


def _vein_tree(trunks: tuple[ArrayLike, ...], tissue: Floats) -> list[Pipe]:
    """The pipes of one tree. Each stretch of a trunk is as wide as the tissue downstream of it needs."""
    stretches = [pair for trunk in trunks for pair in pairwise(map(tuple, np.asarray(trunk, float)))]
    ends = np.array([end for _, end in stretches])
    owner = np.linalg.norm(tissue[:, None] - ends, axis=2).argmin(axis=1)
    fed = np.bincount(owner, minlength=len(ends))
    for k in reversed(range(len(stretches))):
        fed[k] += sum(fed[j] for j, (start, _) in enumerate(stretches) if start == stretches[k][1])
    pipes = []
    for k, (start, _) in enumerate(stretches):
        pipes.append((np.array(start), ends[k], 1.1 * _radius(fed[k]), 0.9 * _radius(fed[k])))
        pipes += _branches(ends[k], tissue[owner == k])
    return pipes


def _branches(root: Floats, tissue: Floats) -> Iterator[Pipe]:
    """Halve the tissue across its longest direction, and grow a branch part of the way towards each half."""
    if len(tissue) < 12:
        return
    centred = tissue - tissue.mean(axis=0)
    side = centred @ np.linalg.eigh(centred.T @ centred)[1][:, -1] > 0
    for half in (tissue[side], tissue[~side]):
        tip = root + (0.55 if len(half) >= 12 else 1.0) * (half.mean(axis=0) - root)
        yield root, tip, _radius(1.4 * len(half)), _radius(len(half))
        yield from _branches(tip, half)


def _radius(fed: float) -> float:
    """Murray's law: the cube of a vessel's radius goes as the tissue that it feeds."""
    return max(0.62 * fed ** (1 / 3), TWIG_RADIUS)


def _tumours(grid: Grid, liver: Floats, rng: np.random.Generator, variation: float) -> pv.PolyData:
    import pyvista as pv
    from scipy import ndimage

    tumours = []
    free = -ndimage.distance_transform_edt(liver < 0, grid.pitch)
    for place, size in TUMOURS:
        radius = size * (1 + 0.3 * variation * rng.uniform(-1, 1))
        room = grid.where(free < -1.2 * radius - 3)
        centre = room[np.linalg.norm(room - place - 25 * variation * rng.normal(size=3), axis=1).argmin()]
        free = np.maximum(free, -grid.ellipsoid(centre, [1.2 * radius] * 3))
        tumour = pv.Icosphere(nsub=3)
        directions = np.asarray(tumour.points, float)
        lobules = np.sin(directions @ rng.normal(0, 2.5, (3, 6)) + rng.uniform(0, 2 * np.pi, 6)).mean(axis=1)
        points = centre + directions * radius * (1 + 0.2 * lobules[:, None])
        tumours.append(pv.PolyData.from_regular_faces(points, tumour.regular_faces))
    return tumours[0].append_polydata(*tumours[1:])


def _reshape(meshes: tuple[pv.PolyData, ...], rng: np.random.Generator, variation: float) -> None:
    """Stretch, shear and bend all the meshes together. Even the standard liver gets ripples, as no organ is exact."""
    build = np.eye(3) + variation * (np.diag(rng.uniform(-0.1, 0.1, 3)) + rng.uniform(-0.08, 0.08, (3, 3)))
    wavelengths = np.repeat([260.0, 70.0], 8)
    heights = np.repeat([2.2 * variation, 0.3], 8)[:, None] * rng.normal(size=(16, 3))
    waves = rng.normal(size=(3, 16))
    waves *= 2 * np.pi / wavelengths / np.linalg.norm(waves, axis=0)
    phases = rng.uniform(0, 2 * np.pi, 16)
    for mesh in meshes:
        points = np.asarray(mesh.points)
        mesh.points = (points + np.sin(points @ waves + phases) @ heights) @ build.T
