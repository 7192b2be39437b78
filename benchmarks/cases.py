"""Simulated operations for the registration benchmarks: a true organ, a CT's view of it, and captures."""

from dataclasses import dataclass, field, replace

import numpy as np
import pyvista as pv
from scipy import ndimage

import navlib
from benchmarks.faults import FAULTS
from navlib import poses
from navlib.io import read_model
from navlib.simulation.phantom import liver_phantom
from navlib.simulation.sampling import sample_inside
from navlib.simulation.sensors import Noise, Sensor, capture
from navlib.simulation.simulator import Simulator
from navlib.simulation.solid import solidify

SENSORS = {
    "wide": Sensor(0.4),
    "narrow": Sensor(0.22, 3000),
    "keyhole": Sensor(0.12, 2000),
    "noisy": Sensor(0.3, noise=Noise(4, 3)),
    "cluttered": Sensor(0.3, holes=3, instrument=0.13, strays=0.07),
    "stylus": Sensor(0.35, 400, 1.5, stylus=True),
    "biased": Sensor(0.25, noise=Noise(1, correlated=2.5, length=25)),
}


@dataclass
class Case:
    organ: navlib.Organ
    kind: str
    cloud: np.ndarray
    targets: np.ndarray
    truth: np.ndarray
    sensor: np.ndarray = None
    surface: np.ndarray = None  # points of the true one, and their normals
    normals: np.ndarray = None
    hints: dict = field(default_factory=dict)

    def error(self, moved):
        return float(np.linalg.norm(moved - self.truth, axis=1).mean())


def true_solids(models, phantoms):
    """Users' models, then built-in livers of other patients."""
    sources = [*models, *(liver_phantom(10 + seed).liver for seed in range(phantoms))]
    return [solidify(*read_model(source)) for source in sources]


def segmented(solid, rng):
    """The surface that a CT with slices of 2 to 5 mm would give, with a boundary that wanders by 0.35 mm."""
    voxel = np.array([2, 2, rng.uniform(2, 5)])
    shape = (np.array(solid.occupancy.shape) * solid.spacing / voxel).astype(int) + 2
    wander = ndimage.gaussian_filter(rng.normal(size=(3, *shape)), (0, *8 / voxel))
    positions = np.indices(shape) * voxel[:, None, None, None] + wander * 0.35 / wander.std()
    mask = ndimage.map_coordinates(solid.occupancy, positions / solid.spacing, order=1) > 0.5
    image = pv.ImageData(dimensions=shape, spacing=voxel, origin=solid.origin)
    return image.contour([0.5], mask.ravel("F").astype(float))


def simulated_cases(solids, deformations, kinds=tuple(SENSORS), seed=1):
    rng = np.random.default_rng(seed)
    for solid in solids:
        organ, simulator = navlib.prepare(segmented(solid, rng)), Simulator(solid)
        targets = sample_inside(solid, 200, rng)
        for _ in range(deformations):
            deformation = simulator.deform(rng)
            surface, truth = deformation.warp(solid.vertices), deformation.warp(targets)
            normals, cases = replace(solid, vertices=surface).normals[::3], {}
            for kind in (kind for kind in SENSORS if kind in kinds):
                seen = capture(surface, solid.faces, SENSORS[kind], rng, deformation.front)
                whole = poses.apply(seen.pose, surface[::3]), normals @ seen.pose[:3, :3].T
                cases[kind] = Case(organ, kind, seen.cloud, targets, poses.apply(seen.pose, truth), seen.sensor, *whole)
            yield from cases.values()
            for kind, (fault, spoiled) in FAULTS.items():
                if kind in kinds:
                    yield replace(fault(cases[spoiled], rng), kind=kind)
