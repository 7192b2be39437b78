"""Scenarios that follow a liver's anatomy: it hangs from the vena cava and its ligaments, and lies on its neighbours.

Which ligaments are cut, how firm each attachment is and where exactly it lies are drawn anew for every scenario.
Lengths suit a liver of 1.5 litres, stiffnesses are multiples of the tissue's `firmness`, and directions are in the
anatomical axes.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from navlib.arrays import Floats, Mask
from navlib.simulation.anatomy import Anatomy
from navlib.simulation.loads import WEIGHT, Bed, Force, Gravity, Load, Springs
from navlib.simulation.orientation import BACK, FRONT, LEFT, UP, patient_axes
from navlib.simulation.regions import Regions, Tissue
from navlib.simulation.sampling import log_uniform, smooth_field, tilted, unit

OUTLINE_POINTS = 40  # that stand for one attachment
MISPLACED_MM = 6.0  # the deviation, on each axis, of an attachment from where the anatomy has it
STILL = np.zeros(3)


@dataclass(frozen=True, eq=False)
class Liver:
    """What the scenarios need of one liver: its volume, even samples of its surface, and its anatomy."""

    tissue: Tissue
    points: Floats
    normals: Floats
    anatomy: Anatomy


class Operation(Regions):
    """Draws the loads of one scenario on a liver, for a mean deformation of about `size` mm."""

    def __init__(self, liver: Liver, size: float, rng: np.random.Generator) -> None:
        super().__init__(liver.tissue, liver.points, liver.normals, size, rng)
        self.anatomy = liver.anatomy
        self.axes = patient_axes(rng, liver.anatomy.directions)
        self.facing = self.normals @ self.axes
        self.cava = liver.anatomy.vena_cava.mean(axis=0)
        self.places = (self.points - self.cava) @ self.axes / self.mm
        self.from_cava = np.hypot(self.places[:, 0], self.places[:, 1])  # the vein runs up the body
        self.cut = {"falciform": rng.random() < 0.4, "left": rng.random() < 0.25, "right": rng.random() < 0.2}

    def insufflation(self) -> list[Load]:
        """Gas lifts the abdominal wall off the liver and stretches the diaphragm, and the viscera sink away."""
        return self._laparoscopy(1.0)

    def tilt(self) -> list[Load]:
        """The table tilts head up and rolls, as far as the left lateral position."""
        roll = self.rng.uniform(-25, 30) if self.rng.random() < 0.5 else self.rng.uniform(30, 90)
        return [*self._laparoscopy(self.rng.uniform(0, 0.5)), self._table(self.rng.uniform(-10, 30), roll)]

    def retraction(self) -> list[Load]:
        """One or two instruments lift the ridge, draw the round ligament, or press a lobe or draw it aside."""
        pulls = []
        for order in range(self.rng.choice([1, 2], p=[0.65, 0.35])):
            site, heading = self._retractor()
            travel = self._heading(heading, 40) * (self.rng.uniform(8, 25) if order else 30)
            pulls.append(self.instrument(self.ball(site, self.rng.uniform(20, 40) * self.breadth), travel))
        return [*self._laparoscopy(self.rng.uniform(0, 0.4)), *pulls]

    def mobilisation(self) -> list[Load]:
        """One lobe is freed of its ligaments, and a hand or a sling turns it forwards about the vena cava."""
        side = "right" if self.rng.random() < 0.7 else "left"
        self.cut |= {"falciform": self.rng.random() < 0.9, side: True}
        outwards = LEFT if side == "left" else -LEFT
        site = self.pick(self._lobe(outwards) ** 4 * np.exp(self.facing @ BACK))
        heading = FRONT - self.rng.uniform(0, 1) * outwards - self.rng.uniform(-0.2, 0.8) * UP
        hand = self.instrument(
            self.ball(site, self.rng.uniform(30, 50) * self.breadth), 30 * self._heading(heading, 30)
        )
        return [*self._laparoscopy(self.rng.uniform(0, 0.4)), hand]

    def perihepatic_packing(self) -> list[Load]:
        """In an opened abdomen, one to three packs go behind the right lobe, over the dome or under a lobe."""
        self.cut |= {"falciform": self.rng.random() < 0.9, "right": self.rng.random() < 0.75}
        packs: list[Load] = []
        for _ in range(self.rng.integers(1, 4)):
            wall = [BACK - 0.5 * LEFT, UP + 0.5 * BACK, 0.5 * BACK - UP][self.pick(np.array([0.6, 0.2, 0.2]))]
            lobe = self._lobe(-LEFT if self.rng.random() < 0.8 else LEFT)
            site = self.pick(lobe**2 * np.exp(4 * self.facing @ unit(wall)))
            region = self.patch(site, self.rng.uniform(30, 50) * self.breadth)
            push = -unit(self.normals[site] + self.axes @ unit(wall))
            spread = np.sum((region - self.points[site]) ** 2, axis=1)
            lift = self.rng.uniform(12, 35) * self.mm * (1 - 0.6 * spread / max(spread.max(), 1.0))
            packs.append(Bed(region, push, self.firmness * log_uniform(self.rng, 1, 10), lift=lift))
        sag = Gravity(self.axes @ BACK * self.rng.uniform(0, 0.15))
        return [*self._attachments(), *self._neighbours(self.rng.uniform(0, 4)), sag, *packs]

    def _laparoscopy(self, strength: float) -> list[Load]:
        """The supports, and this share of what insufflation does."""
        mm = strength * self.rng.uniform(0, 1, 3) * (40, 12, 15)
        loads = self._attachments(mm[0] * self._heading(FRONT - 0.3 * UP, 35), mm[1] * self._heading(UP, 60))
        # The wall no longer presses on the front, and the liver's weight is shared anew.
        front = self.patch(self.pick(np.exp(4 * self.facing @ FRONT)), self.rng.uniform(40, 80))
        release = Force(front, strength * self.rng.uniform(0, 3) * self.firmness * self._heading(FRONT, 30))
        sag = Gravity(strength * self.rng.uniform(0.1, 0.8) * self._heading(BACK, 25) / self.mm)
        table = self._table(strength * self.rng.uniform(0, 30), strength * self.rng.normal(5, 10))
        return [*loads, *self._neighbours(mm[2]), release, sag, table]

    def _table(self, head_up: float, roll: float) -> Gravity:
        """The change of gravity since the supine scan. A positive roll, in degrees, lowers the left side."""
        pitch, roll = np.radians([head_up, roll])
        down = np.cos(pitch) * (np.sin(roll) * LEFT + np.cos(roll) * BACK) - np.sin(pitch) * UP
        return Gravity(self.axes @ (down - BACK))

    def _attachments(self, wall: Floats = STILL, diaphragm: Floats = STILL) -> list[Load]:
        """Springs at all that is not cut. The abdominal wall and the diaphragm move their ends by these vectors."""
        anatomy, rng = self.anatomy, self.rng
        bare = self._near(anatomy.bare_area, rng.uniform(8, 18))
        if self.cut["right"]:
            bare &= self.from_cava < rng.uniform(15, 60)
        held = [
            (self._near(anatomy.vena_cava, rng.uniform(10, 20)), log_uniform(rng, 10, 200), 0.3 * diaphragm),
            (bare, log_uniform(rng, 1, 30), diaphragm),
        ]
        if not self.cut["falciform"]:
            held.append((self._near(anatomy.falciform, rng.uniform(7, 14)), log_uniform(rng, 0.1, 2), wall))
        for name, points in anatomy.ligaments.items():
            if len(points) and not self.cut.get(name.removesuffix("_triangular")):
                pull = diaphragm + np.linalg.norm(diaphragm) * rng.normal(0, 0.5, 3)
                held.append((self._near(points, rng.uniform(8, 18)), log_uniform(rng, 0.2, 6), pull))
        if rng.random() < 0.6:
            # The hepatoduodenal ligament enters the underside, between the vena cava and the ridge's notch.
            porta = self.cava + rng.uniform(0.3, 0.6) * (anatomy.falciform[0] - self.cava) - 20 * self.axes @ UP
            held.append((self._near(porta[None], rng.uniform(12, 25)), log_uniform(rng, 0.05, 1), STILL))
        return [Springs(self.points[at], firm * self.firmness, moved) for at, firm, moved in held if at.any()]

    def _neighbours(self, sink: float) -> list[Load]:
        """Uneven beds: the viscera, which move by about `sink` mm, the back with the ribs, and the diaphragm."""
        beds: list[Load] = []
        for towards, least, most, moves, borne in (
            (0.5 * BACK + 0.3 * LEFT - UP, 0.4, 6.0, 1.0, 0.7),
            (BACK - 0.6 * LEFT, 1.5, 20.0, 0.3, 0.9),
            (UP - 0.3 * LEFT, 0.3, 6.0, 0.4, 0.3),
        ):
            length = self.rng.uniform(30, 80) * self.mm
            touching = self.facing @ unit(towards) + 0.2 * smooth_field(self.rng, self.points, length)
            at = touching > min(self.rng.uniform(0.35, 0.75), np.sort(touching)[-2])
            lift = moves * sink * self.mm * (smooth_field(self.rng, self.points[at], length) - 0.7)
            normals = -self.normals[at] - self.rng.random() * self.axes @ unit(towards)
            stiffness = self.firmness * log_uniform(self.rng, least, most)
            preload = self.rng.uniform(0.2, 1) * borne * WEIGHT * self.volume
            beds.append(Bed(self.points[at], normals, stiffness, lift=lift, preload=preload))
        return beds

    def _retractor(self) -> tuple[int, Floats]:
        """Where an instrument holds, and which way it moves."""
        ridge, manoeuvre = self.anatomy.ridge, self.rng.random()
        if manoeuvre < 0.5:  # a blade under the ridge, or a grasper on the gallbladder
            return self._nearest(ridge[self.rng.integers(len(ridge))]), FRONT + self.rng.uniform(0, 1.2) * UP
        if manoeuvre < 0.7:  # the round ligament
            self.cut["falciform"] = True
            return self._nearest(self.anatomy.falciform[0]), FRONT + self.rng.uniform(-1.2, 1.2, 3) * (LEFT + UP)
        if manoeuvre < 0.85:  # the left lobe, drawn to the right
            return self.pick(self._lobe(LEFT) ** 4), self.rng.uniform(-1, 1) * FRONT - 0.7 * LEFT - 0.5 * UP
        return self.pick(self.from_cava**2 * np.exp(3 * self.facing @ unit(FRONT + UP))), BACK - UP

    def _lobe(self, outwards: Floats) -> Floats:
        """How far out on one side each sample lies, from nearly 0 in the liver's middle to 1."""
        along = (self.points - self.centre) @ self.axes @ outwards
        return (along / along.max()).clip(1e-3)

    def _heading(self, direction: Floats, degrees: float) -> Floats:
        """One scaled millimetre within so many degrees of an anatomical direction, in the model's frame."""
        return self.mm * tilted(self.rng, self.axes @ direction, 0, degrees)

    def _nearest(self, point: Floats) -> int:
        return int(np.linalg.norm(self.points - point, axis=1).argmin())

    def _near(self, outline: Floats, radius: float) -> Mask:
        """The samples around an attachment, which is misplaced at random."""
        from scipy.spatial.distance import cdist

        outline = outline[:: -(-len(outline) // OUTLINE_POINTS)] + self.rng.normal(0, MISPLACED_MM * self.mm, 3)
        distances = cdist(outline, self.points).min(axis=0)
        return distances <= distances.min() + radius * self.mm


ANATOMICAL: dict[str, Callable[[Operation], list[Load]]] = {
    "insufflation": Operation.insufflation,
    "tilt": Operation.tilt,
    "retraction": Operation.retraction,
    "mobilisation": Operation.mobilisation,
    "perihepatic_packing": Operation.perihepatic_packing,
}
