"""Simulated operations that follow the anatomy: a true liver, a CT's view of it, and what each sensor records."""

from dataclasses import dataclass

import numpy as np
from cases import segmented

import navlib
from navlib import poses
from navlib.model.anatomy import find_anatomy
from navlib.simulation.sampling import sample_inside
from navlib.simulation.simulator import Recipe, Simulator
from navlib.simulation.surgery import ANATOMICAL
from navlib.simulation.theatre import record

SENSORS = ("scope", "sweep", "stylus")


@dataclass
class Case:
    """`targets` are in the model's frame; `truth` and `seen` are in the capture's, to which `pose` leads."""

    organ: navlib.Organ
    kind: str
    capture: object
    targets: np.ndarray
    truth: np.ndarray
    pose: np.ndarray
    seen: np.ndarray

    def error(self, moved):
        return float(np.linalg.norm(moved - self.truth, axis=1).mean())


def operations(solid, anatomy, count, rng, sensors=SENSORS):
    """Deformations of a true liver, of each anatomical kind in turn, and each sensor's recording of them."""
    simulator, kinds = Simulator(solid, anatomy=anatomy), rng.permutation(list(ANATOMICAL))
    for number in range(count):
        deformation = simulator.deform(rng, Recipe(str(kinds[number % len(kinds)])))
        surface = deformation.warp(solid.vertices)
        yield deformation, {sensor: record(solid, anatomy, surface, sensor, rng) for sensor in sensors}


def simulated_cases(solids, deformations, sensors=SENSORS, seed=1):
    """The registered model is a segmentation of the true liver, and its anatomy is found afresh."""
    rng = np.random.default_rng(seed)
    for solid in solids:
        organ, targets = navlib.prepare(segmented(solid, rng)), sample_inside(solid, 200, rng)
        for deformation, recordings in operations(solid, find_anatomy(solid), deformations, rng, sensors):
            for kind, each in recordings.items():
                truth = poses.apply(each.pose, deformation.warp(targets))
                yield Case(organ, kind, each.capture, targets, truth, each.pose, each.seen)
