"""Random regions of an organ's surface, and the instruments and stiffnesses that all scenarios draw.

Lengths here suit a liver of 1.5 litres, and grow or shrink with the organ.
"""

from dataclasses import dataclass

import numpy as np

from navlib.arrays import Floats, Mask
from navlib.simulation.elasticity import KILOPASCAL, Body
from navlib.simulation.lattice import Lattice
from navlib.simulation.loads import Bed, Force, Load, Springs
from navlib.simulation.sampling import across, draw_index, log_uniform, smooth_field

LIVER_MM3 = 1.5e6


@dataclass(frozen=True, eq=False)
class Tissue:
    """An organ's volume, divided into pieces that each have one stiffness."""

    centres: Floats
    volumes: Floats  # in mm^3
    width: float  # of a typical piece

    @classmethod
    def of(cls, lattice: Lattice) -> "Tissue":
        """A piece for each cell."""
        centres = lattice.nodes[lattice.cells[:, 0]] + lattice.spacing / 2
        return cls(centres, lattice.fill.mean(axis=1) * lattice.spacing**3, lattice.spacing)


class Regions:
    """Draws the parts of one scenario on even samples of an organ's surface.

    Args:
        tissue: The organ's volume.
        points: (n, 3) samples of its surface.
        normals: Their outward unit normals.
        size: The mean deformation in mm that the loads will be scaled to.
        rng: The source of every draw.
    """

    def __init__(self, tissue: Tissue, points: Floats, normals: Floats, size: float, rng: np.random.Generator) -> None:
        self.tissue, self.points, self.normals, self.rng = tissue, points, normals, rng
        self.volume = float(tissue.volumes.sum())
        self.mm = (self.volume / LIVER_MM3) ** (1 / 3)
        # A large deformation takes a broad retractor or a hand: a small grasper would only tear the lobe's tip.
        self.breadth = float(np.clip(np.sqrt(size / (3 * self.mm)), 0.7, 2.0))
        self.centre = tissue.volumes @ tissue.centres / self.volume
        self.young = log_uniform(rng, 2.0, 12.0)
        # About the stiffness, in N/mm, that the tissue shows to a push on a patch 30 mm wide.
        self.firmness = 40 * self.mm * KILOPASCAL * self.young

    def moduli(self) -> Floats:
        """Young's modulus of each piece, in kPa. It varies smoothly, as in fibrosis, and in up to three tumours."""
        centres = self.tissue.centres
        wander = smooth_field(self.rng, centres, self.rng.uniform(20, 60) * self.mm)
        young = self.young * np.exp(self.rng.uniform(0.05, 0.45) * wander)
        hardening = np.ones(len(young))
        for centre in self.rng.choice(centres, self.rng.integers(4), p=self.tissue.volumes / self.volume):
            depth = self.rng.uniform(8, 30) * self.mm - np.linalg.norm(centres - centre, axis=1)
            inside = (0.5 + depth / self.tissue.width).clip(0, 1)
            hardening = np.maximum(hardening, log_uniform(self.rng, 2, 10) ** inside)
        return young * hardening

    def body(self, lattice: Lattice) -> Body:
        """A material for the lattice whose cells are the tissue's pieces."""
        return Body(lattice, self.moduli(), self.rng.uniform(0.35, 0.49))

    def instrument(self, region: Floats, travel: Floats) -> Load:
        """A grasper, a blade that lets the organ slide, or a steady force that moves it about as far."""
        grip = self.firmness * log_uniform(self.rng, 0.5, 4)
        choices: list[Load] = [
            Springs(region, grip, travel),
            Bed(region, travel, grip, lift=np.linalg.norm(travel)),
            Force(region, 0.15 * self.firmness * travel),
        ]
        return choices[self.rng.integers(3)]

    def pick(self, weights: Floats | Mask) -> int:
        """One sample, drawn in proportion to its weight."""
        return draw_index(self.rng, weights)

    def ball(self, site: int, radius: float) -> Floats:
        """The samples around one, on both sides of a thin lobe."""
        return self.points[np.linalg.norm(self.points - self.points[site], axis=1) <= radius * self.mm]

    def patch(self, site: int, radius: float) -> Floats:
        """The samples around one, on its side of the organ."""
        return self.band(site, 2 * radius, 2 * radius)

    def band(self, site: int, length: float, width: float) -> Floats:
        """An oval of surface that does not reach through a thin lobe to its far side."""
        offsets = (self.points - self.points[site]) / self.mm
        normal = self.normals[site]
        along = across(self.rng, normal)
        reach = offsets @ np.column_stack([along / length, np.cross(normal, along) / width, normal / length])
        return self.points[(np.linalg.norm(reach, axis=1) <= 0.5) & (self.normals @ normal > -0.3)]
