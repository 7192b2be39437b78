"""Random operations: how stiff the organ is, what holds it, and what the surgeon does to it.

Lengths here suit a liver of 1.5 litres, and grow or shrink with the organ.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from navlib.arrays import Floats, Mask
from navlib.simulation.elasticity import KILOPASCAL, Body
from navlib.simulation.lattice import Lattice
from navlib.simulation.loads import WEIGHT, Bed, Fixed, Force, Gravity, Load, Springs
from navlib.simulation.sampling import across, log_uniform, smooth_field, tilted, unit

LIVER_MM3 = 1.5e6
PAPER_MAX_NEWTONS = 3.0


@dataclass(frozen=True, eq=False)
class Scenario:
    body: Body
    loads: list[Load]
    max_scale: float = np.inf  # how far the loads may be scaled up to reach a size of deformation


class Theatre:
    """An organ, given by its lattice and even samples of its surface, with the side `front` towards the surgeon."""

    def __init__(
        self, lattice: Lattice, points: Floats, normals: Floats, front: Floats, size: float, rng: np.random.Generator
    ) -> None:
        self.lattice, self.points, self.normals, self.front, self.rng = lattice, points, normals, front, rng
        fill = lattice.fill.mean(axis=1)
        self.volume = float(fill.sum() * lattice.spacing**3)
        self.mm = (self.volume / LIVER_MM3) ** (1 / 3)
        # A large deformation takes a broad retractor or a hand: a small grasper would only tear the lobe's tip.
        self.breadth = float(np.clip(np.sqrt(size / (3 * self.mm)), 0.7, 2.0))
        self.cells = lattice.nodes[lattice.cells[:, 0]] + lattice.spacing / 2
        self.cell_shares = fill / fill.sum()
        self.centre = self.cell_shares @ self.cells
        self.facing = normals @ front
        self.young = log_uniform(rng, 2.0, 12.0)
        # About the stiffness, in N/mm, that the tissue shows to a push on a patch 30 mm wide.
        self.firmness = 40 * self.mm * KILOPASCAL * self.young

    def instruments(self) -> Scenario:
        """One instrument lifts, presses or draws aside a lobe, and up to two more hold or probe elsewhere."""
        loads, root = self._attachments()
        if self.rng.random() < 0.6:
            loads.append(self._bed(log_uniform(self.rng, 0.2, 1.5), borne=self.rng.uniform(0, 0.15)))
        taken = [root]
        for order in range(self.rng.choice([1, 2, 3], p=[0.45, 0.4, 0.15])):
            if order and self.rng.random() < 0.5:
                site = self._pick((self.facing > 0.3) * self._clearance(taken))
                travel = -tilted(self.rng, self.normals[site], 0, 30) * self.rng.uniform(4, 10)
                region = self._patch(site, self.rng.uniform(10, 20))
            else:
                site = self._pick(self._clearance(taken) ** 2 * self._clearance([self.centre]) ** 2)
                lever = unit(self.points[site] - root)
                heading = tilted(self.rng, self.front, 0, 60) * self.rng.choice([1, -1], p=[0.65, 0.35])
                heading = unit(heading - min(heading @ lever, 0) * lever)  # a lobe bends or stretches; it is not rammed
                travel = heading * (self.rng.uniform(10, 30) if order else 30)
                region = self._ball(site, self.rng.uniform(25, 45) * (1 if order else self.breadth))
            taken.append(self.points[site])
            loads.append(self._instrument(region, travel * self.mm))
        return Scenario(self._tissue(), loads)

    def packing(self) -> Scenario:
        """One to three packs under the organ raise the bed that it rests on."""
        loads, root = self._attachments(tautness=2.0)
        under = self._underside()
        lift, taken = np.zeros(under.sum()), [root]
        for _ in range(self.rng.integers(1, 4)):
            taken.append(
                self.points[self._pick(under * self._clearance(taken) ** 3 * self._clearance([self.centre]) ** 4)]
            )
            distances = np.linalg.norm(self.points[under] - taken[-1], axis=1) / (
                self.rng.uniform(25, 45) * self.breadth * self.mm
            )
            lift = np.maximum(lift, self.rng.uniform(15, 35) * self.mm * np.exp(-(distances**2) / 2))
        # Nothing can be packed under the vena cava.
        lift *= -np.expm1(-np.sum((self.points[under] - root) ** 2, axis=1) / (70 * self.mm) ** 2)
        bed = self._bed(log_uniform(self.rng, 5, 30), borne=self.rng.uniform(0.1, 1), lift=lift)
        return Scenario(self._tissue(), [*loads, bed])

    def gravity(self) -> Scenario:
        """The table tilts or the patient is turned, and the opened abdomen gives the organ less support."""
        loads, _ = self._attachments(tautness=2.5)  # the weight hangs on them
        change = self.front - tilted(self.rng, self.front, 10, 90) * self.rng.uniform(0.8, 1.6)
        bed = self._bed(log_uniform(self.rng, 1.5, 12), borne=self.rng.uniform(0.1, 1))
        return Scenario(self._tissue(), [*loads, bed, Gravity(change)])

    def paper(self) -> Scenario:
        """The liver completion paper's recipe: one fixed patch, one to three forces up to 3 N, 2 to 5 kPa."""
        site = self._pick(np.ones(len(self.points)))
        loads: list[Load] = [Fixed(self._patch(site, self.rng.uniform(35, 55)))]
        newtons = self.rng.uniform(0, PAPER_MAX_NEWTONS, self.rng.integers(1, 4))
        for force in newtons:
            region = self._ball(self._pick(self._clearance([self.points[site]]) ** 4), self.rng.uniform(25, 45))
            lever = region.mean(axis=0) - self.points[site]
            loads.append(Force(region, force * tilted(self.rng, lever, 40, 140)))
        # 3 N can deform a liver far only if they bend it, and if it is among the softer ones.
        young = 2 + 3 * self.rng.random() / max(self.breadth, 1) ** 3
        return Scenario(Body(self.lattice, young, 0.35), loads, PAPER_MAX_NEWTONS / newtons.max())

    def _tissue(self) -> Body:
        """Stiffness that wanders, as in fibrosis, and up to three hard tumours."""
        wander = smooth_field(self.rng, self.cells, self.rng.uniform(20, 60) * self.mm)
        young = self.young * np.exp(self.rng.uniform(0.05, 0.45) * wander)
        hardening = np.ones(len(young))
        for centre in self.rng.choice(self.cells, self.rng.integers(4), p=self.cell_shares):
            depth = self.rng.uniform(8, 30) * self.mm - np.linalg.norm(self.cells - centre, axis=1)
            inside = (0.5 + depth / self.lattice.spacing).clip(0, 1)
            hardening = np.maximum(hardening, log_uniform(self.rng, 2, 10) ** inside)
        return Body(self.lattice, young * hardening, self.rng.uniform(0.35, 0.49))

    def _attachments(self, tautness: float = 1.0) -> tuple[list[Load], Floats]:
        """The vena cava behind the organ's bulk, two to four ligaments, and where the vena cava is."""
        site = self._pick(self._underside() / self._clearance([self.centre]).clip(0.2) ** 4)
        cava = self._band(site, self.rng.uniform(60, 110), self.rng.uniform(25, 55))
        firm = self.rng.random() < min(0.6, 2 * (1.4 - self.breadth))  # under a heavy load the vein gives a little
        loads: list[Load] = [Fixed(cava) if firm else Springs(cava, self.firmness * log_uniform(self.rng, 3, 30))]
        for _ in range(self.rng.integers(2, 5)):
            band = self._band(self._pick(self.facing < 0.2), self.rng.uniform(40, 100), self.rng.uniform(10, 20))
            loads.append(Springs(band, tautness * self.firmness * log_uniform(self.rng, 0.1, 1.5)))
        return loads, self.points[site]

    def _bed(self, firmness: float, borne: float, lift: Floats | float = 0.0) -> Bed:
        """The viscera below, which bore this share of the organ's weight during the scan."""
        under = self._underside()
        normals = self.front - self.rng.random() * self.normals[under]  # from a flat bed to one that cups the organ
        return Bed(self.points[under], normals, firmness * self.firmness, 0, lift, borne * WEIGHT * self.volume)

    def _instrument(self, region: Floats, travel: Floats) -> Load:
        """A grasper, a blade that lets the organ slide, or a steady force that moves it about as far."""
        grip = self.firmness * log_uniform(self.rng, 0.5, 4)
        choices: list[Load] = [
            Springs(region, grip, travel),
            Bed(region, travel, grip, lift=np.linalg.norm(travel)),
            Force(region, 0.15 * self.firmness * travel),
        ]
        return choices[self.rng.integers(3)]

    def _underside(self) -> Mask:
        return self.facing < -0.25

    def _pick(self, weights: Floats | Mask) -> int:
        return int(self.rng.choice(len(weights), p=weights / weights.sum()))

    def _clearance(self, places: list[Floats]) -> Floats:
        """Each point's distance from the nearest of these places, as a share of the largest."""
        distances = np.linalg.norm(self.points[:, None] - np.array(places), axis=2).min(axis=1)
        return distances / distances.max()

    def _ball(self, site: int, radius: float) -> Floats:
        return self.points[np.linalg.norm(self.points - self.points[site], axis=1) <= radius * self.mm]

    def _patch(self, site: int, radius: float) -> Floats:
        return self._band(site, 2 * radius, 2 * radius)

    def _band(self, site: int, length: float, width: float) -> Floats:
        """An oval of surface that does not reach through a thin lobe to its far side."""
        offsets = (self.points - self.points[site]) / self.mm
        normal = self.normals[site]
        along = across(self.rng, normal)
        reach = offsets @ np.column_stack([along / length, np.cross(normal, along) / width, normal / length])
        return self.points[(np.linalg.norm(reach, axis=1) <= 0.5) & (self.normals @ normal > -0.3)]


KINDS: dict[str, Callable[[Theatre], Scenario]] = {
    "instruments": Theatre.instruments,
    "packing": Theatre.packing,
    "gravity": Theatre.gravity,
    "paper": Theatre.paper,
}
SURGICAL = ("instruments", "packing", "gravity")
