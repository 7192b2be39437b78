"""Scenarios for any organ, whose attachments and loads are placed at random.

Lengths here suit a liver of 1.5 litres, and grow or shrink with the organ.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from navlib.arrays import Floats, Mask
from navlib.simulation.elasticity import Body
from navlib.simulation.lattice import Lattice
from navlib.simulation.loads import WEIGHT, Bed, Fixed, Force, Gravity, Load, Springs
from navlib.simulation.regions import Regions, Tissue
from navlib.simulation.sampling import log_uniform, tilted, unit

PAPER_MAX_NEWTONS = 3.0


@dataclass(frozen=True, eq=False)
class Scenario:
    """An elastic body and the loads on it."""

    body: Body
    loads: list[Load]
    max_scale: float = np.inf  # how far the loads may be scaled up to reach a size of deformation


class RandomScenarios(Regions):
    """Draws one scenario for an organ of any shape, whose side `front` is towards the surgeon."""

    def __init__(
        self, lattice: Lattice, points: Floats, normals: Floats, front: Floats, size: float, rng: np.random.Generator
    ) -> None:
        super().__init__(Tissue.of(lattice), points, normals, size, rng)
        self.lattice, self.front = lattice, front
        self.facing = normals @ front

    def instruments(self) -> Scenario:
        """One instrument lifts, presses or draws aside a lobe, and up to two more hold or probe elsewhere."""
        loads, root = self._attachments()
        if self.rng.random() < 0.6:
            loads.append(self._bed(log_uniform(self.rng, 0.2, 1.5), borne=self.rng.uniform(0, 0.15)))
        taken = [root]
        for order in range(self.rng.choice([1, 2, 3], p=[0.45, 0.4, 0.15])):
            if order and self.rng.random() < 0.5:
                site = self.pick((self.facing > 0.3) * self._clearance(taken))
                travel = -tilted(self.rng, self.normals[site], 0, 30) * self.rng.uniform(4, 10)
                region = self.patch(site, self.rng.uniform(10, 20))
            else:
                site = self.pick(self._clearance(taken) ** 2 * self._clearance([self.centre]) ** 2)
                lever = unit(self.points[site] - root)
                heading = tilted(self.rng, self.front, 0, 60) * self.rng.choice([1, -1], p=[0.65, 0.35])
                heading = unit(heading - min(heading @ lever, 0) * lever)  # a lobe bends or stretches; it is not rammed
                travel = heading * (self.rng.uniform(10, 30) if order else 30)
                region = self.ball(site, self.rng.uniform(25, 45) * (1 if order else self.breadth))
            taken.append(self.points[site])
            loads.append(self.instrument(region, travel * self.mm))
        return Scenario(self.body(self.lattice), loads)

    def packing(self) -> Scenario:
        """One to three packs under the organ raise the bed that it rests on."""
        loads, root = self._attachments(tautness=2.0)
        under = self._underside()
        lift, taken = np.zeros(under.sum()), [root]
        for _ in range(self.rng.integers(1, 4)):
            taken.append(
                self.points[self.pick(under * self._clearance(taken) ** 3 * self._clearance([self.centre]) ** 4)]
            )
            distances = np.linalg.norm(self.points[under] - taken[-1], axis=1) / (
                self.rng.uniform(25, 45) * self.breadth * self.mm
            )
            lift = np.maximum(lift, self.rng.uniform(15, 35) * self.mm * np.exp(-(distances**2) / 2))
        # Nothing can be packed under the vena cava.
        lift *= -np.expm1(-np.sum((self.points[under] - root) ** 2, axis=1) / (70 * self.mm) ** 2)
        bed = self._bed(log_uniform(self.rng, 5, 30), borne=self.rng.uniform(0.1, 1), lift=lift)
        return Scenario(self.body(self.lattice), [*loads, bed])

    def gravity(self) -> Scenario:
        """The table tilts or the patient is turned, and the opened abdomen gives the organ less support."""
        loads, _ = self._attachments(tautness=2.5)  # the weight hangs on them
        change = self.front - tilted(self.rng, self.front, 10, 90) * self.rng.uniform(0.8, 1.6)
        bed = self._bed(log_uniform(self.rng, 1.5, 12), borne=self.rng.uniform(0.1, 1))
        return Scenario(self.body(self.lattice), [*loads, bed, Gravity(change)])

    def paper(self) -> Scenario:
        """The liver completion paper's recipe: one fixed patch, one to three forces up to 3 N, 2 to 5 kPa."""
        site = self.pick(np.ones(len(self.points)))
        loads: list[Load] = [Fixed(self.patch(site, self.rng.uniform(35, 55)))]
        newtons = self.rng.uniform(0, PAPER_MAX_NEWTONS, self.rng.integers(1, 4))
        for force in newtons:
            region = self.ball(self.pick(self._clearance([self.points[site]]) ** 4), self.rng.uniform(25, 45))
            lever = region.mean(axis=0) - self.points[site]
            loads.append(Force(region, force * tilted(self.rng, lever, 40, 140)))
        # 3 N can deform a liver far only if they bend it, and if it is among the softer ones.
        young = 2 + 3 * self.rng.random() / max(self.breadth, 1) ** 3
        return Scenario(Body(self.lattice, young, 0.35), loads, PAPER_MAX_NEWTONS / newtons.max())

    def _attachments(self, tautness: float = 1.0) -> tuple[list[Load], Floats]:
        """The vena cava behind the organ's bulk, two to four ligaments, and where the vena cava is."""
        site = self.pick(self._underside() / self._clearance([self.centre]).clip(0.2) ** 4)
        cava = self.band(site, self.rng.uniform(60, 110), self.rng.uniform(25, 55))
        firm = self.rng.random() < min(0.6, 2 * (1.4 - self.breadth))  # under a heavy load the vein gives a little
        loads: list[Load] = [Fixed(cava) if firm else Springs(cava, self.firmness * log_uniform(self.rng, 3, 30))]
        for _ in range(self.rng.integers(2, 5)):
            band = self.band(self.pick(self.facing < 0.2), self.rng.uniform(40, 100), self.rng.uniform(10, 20))
            loads.append(Springs(band, tautness * self.firmness * log_uniform(self.rng, 0.1, 1.5)))
        return loads, self.points[site]

    def _bed(self, firmness: float, borne: float, lift: Floats | float = 0.0) -> Bed:
        """The viscera below, which bore this share of the organ's weight during the scan."""
        under = self._underside()
        normals = self.front - self.rng.random() * self.normals[under]  # from a flat bed to one that cups the organ
        return Bed(self.points[under], normals, firmness * self.firmness, 0, lift, borne * WEIGHT * self.volume)

    def _underside(self) -> Mask:
        return self.facing < -0.25

    def _clearance(self, places: list[Floats]) -> Floats:
        """Each point's distance from the nearest of these places, as a share of the largest."""
        distances = np.linalg.norm(self.points[:, None] - np.array(places), axis=2).min(axis=1)
        return distances / distances.max()


KINDS: dict[str, Callable[[RandomScenarios], Scenario]] = {
    "instruments": RandomScenarios.instruments,
    "packing": RandomScenarios.packing,
    "gravity": RandomScenarios.gravity,
    "paper": RandomScenarios.paper,
}
SURGICAL = ("instruments", "packing", "gravity")
