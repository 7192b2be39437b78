"""Where a result puts the organ and its structures, with all that frames share worked out once. All is in LPS."""

from dataclasses import dataclass

import numpy as np

from navlib import poses
from navlib.arrays import Floats
from navlib.errors import NavlibError
from navlib.io.structures import Structure
from navlib.model.organ import Organ
from navlib.model.sites import find_sites
from navlib.registration.clearance import Clearance, Obstacle
from navlib.registration.result import Registration

MAX_TARGETS = 150  # the report of more could outgrow a STRING


@dataclass(frozen=True, eq=False)
class Placement:
    result: Registration
    surface: Floats
    structures: dict[str, Floats]
    targets: Floats
    radii: Floats  # NaN outside the organ, where there is no bound


class Placer:
    """Moves an organ's surface, structures and targets by each frame's result.

    A target is one point of a structure, or the centre of one separate part of its mesh. Vessels have none.
    """

    def __init__(self, organ: Organ) -> None:
        self.names: list[str] = []
        self._obstacles: dict[str, tuple[Obstacle, bool]] = {}
        self._lone_points: list[int] = []
        centres, outside = [], []
        for name, structure in organ.stored_structures.items():
            sites = find_sites(name, structure, organ)
            targets = [site for site in sites if site.is_target]
            if len(targets) == len(structure.points):
                self._lone_points += range(len(self.names), len(self.names) + len(sites))
            else:
                self._obstacles[name] = Obstacle(structure.points, structure.cells), all(s.outside for s in sites)
            self.names += [site.name if len(sites) > 1 or structure.labels else name for site in targets]
            centres += [site.centre for site in targets]
            outside += [site.outside for site in targets]
        if len(self.names) > MAX_TARGETS:
            raise NavlibError(f"There are {len(self.names)} targets to send. Give at most {MAX_TARGETS}.")
        self._centres, self._outside = np.reshape(centres, (-1, 3)), np.array(outside, bool)
        self._structures: dict[str, Structure] = organ.stored_structures
        groups = [organ.solid.vertices, self._centres, *(each.points for each in self._structures.values())]
        self._rest, self._ends = np.vstack(groups), np.cumsum([len(group) for group in groups[:-1]])
        self._interpolation = organ.lattice.interpolation(self._rest)

    def place(self, result: Registration) -> Placement:
        """What `result.warp` gives, without finding each point's cell again."""
        warp = result.transform
        moved = poses.apply(warp.pose, self._rest + self._interpolation @ warp.displacements)
        surface, targets, *structures = np.split(moved, self._ends)
        radii = np.where(self._outside, np.nan, result.error_radius(self._centres))
        return Placement(result, surface, dict(zip(self._structures, structures, strict=True)), targets, radii)

    def clearances(self, placement: Placement, tip: Floats) -> list[tuple[str, Clearance]]:
        """The clearance from a tip to each mesh and each lone point, the nearest first."""
        found = []
        for name, (obstacle, outside) in self._obstacles.items():
            clearance = obstacle.clearance(tip, placement.structures[name], placement.result.error_radius)
            found.append((name, clearance._replace(bound=np.nan) if outside else clearance))
        for number in self._lone_points:
            point, radius = placement.targets[number], placement.radii[number]
            found.append((self.names[number], Clearance(float(np.linalg.norm(point - tip)), float(radius), point)))
        return sorted(found, key=lambda named: named[1].distance)
