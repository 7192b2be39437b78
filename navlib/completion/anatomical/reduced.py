"""Linear statics in an organ's six rigid motions and its modes: one small dense system for each solve."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.spatial import cKDTree

from navlib import ops, poses
from navlib.arrays import Floats, Indices
from navlib.model.modes import POISSON
from navlib.model.organ import Organ
from navlib.simulation.elasticity import Body
from navlib.simulation.loads import WEIGHT, Bed, Force, Gravity, Load, Springs
from navlib.simulation.regions import Tissue

LOAD_POINTS = 600
PIECES = 24  # of tissue, each with a stiffness of its own
CONTACT_PASSES = 3
RIGID = 6


class ReducedBody:
    """An organ whose displacement is u = B x, where x is a twist about its centre and then its modes' weights.

    Equilibrium is (sum of E_p K_p + R' k R) x = s f + f_0. Here K_p is the stiffness of a piece of tissue, R holds a
    row for each spring and each touching point of a bed, and s scales the loads.

    Attributes:
        tissue: The pieces.
        points: The only places that loads may act on.
        normals: Their outward unit normals.
    """

    def __init__(self, organ: Organ) -> None:
        cells = Tissue.of(organ.lattice)
        solid_cells = cells.centres[cells.volumes > cells.volumes.max() / 2]
        centres = solid_cells[ops.farthest_points(solid_cells, PIECES)]
        pieces = cKDTree(centres).query(cells.centres)[1]
        volume = cells.volumes.sum()
        self.tissue = Tissue(centres, np.bincount(pieces, cells.volumes).astype(float), (volume / PIECES) ** (1 / 3))
        self._stiffnesses = np.stack([_stiffness(organ, np.flatnonzero(pieces == piece)) for piece in range(PIECES)])

        self.normals = organ.samples.normals[:LOAD_POINTS].astype(float)
        self.points = organ.samples.points[:LOAD_POINTS] - organ.lattice.spacing / 5 * self.normals
        self._tree = cKDTree(self.points)
        centre = cells.volumes @ cells.centres / volume

        def basis(points: Floats) -> Floats:
            return np.concatenate([poses.twist_jacobians(points - centre), organ.modes_at(points)], 2, dtype=np.float32)

        self._basis = basis(self.points)
        self._weight = WEIGHT * np.tensordot(cells.volumes.astype(np.float32), basis(cells.centres), 1)
        self._probes = organ.probe_modes

    def solve(self, moduli: Floats, loads: Sequence[Load], size: float) -> tuple[Floats, float]:
        """The modes' weights under loads that are scaled to a size of deformation, and that scale.

        Args:
            moduli: Young's modulus of each piece, in kPa.
            loads: Springs, beds, forces and gravity, on `points`.
            size: The mean displacement in mm that the modes are to give.
        """
        count = self._basis.shape[2]
        system, driving = np.zeros((count, count)), np.zeros(count)
        system[RIGID:, RIGID:] = np.tensordot(moduli.astype(np.float32), self._stiffnesses, 1)
        beds: list[tuple[Floats, Floats]] = [(np.zeros((0, count), np.float32), np.zeros((4, 0)))]
        for load in loads:
            match load:
                case Gravity():
                    driving += np.asarray(load.change) @ self._weight
                case Force():
                    driving += np.asarray(load.force) @ self._at(load.points).mean(axis=0)
                case Springs():
                    basis = self._at(load.points)
                    system += load.stiffness / len(basis) * _gram(basis.reshape(-1, count))
                    driving += load.stiffness * np.asarray(load.offset) @ basis.mean(axis=0)
                case Bed():
                    beds.append(self._bed(load))
                case _:
                    raise TypeError(f"a reduced body takes no {type(load).__name__}")
        rows = np.vstack([rows for rows, _ in beds])
        stiffness, lift, gap, slack = np.hstack([settings for _, settings in beds])
        weighted = rows * np.sqrt(stiffness, dtype=np.float32)[:, None]
        system += _gram(weighted)

        touching, scale = np.ones(len(rows), bool), 1.0
        for _ in range(CONTACT_PASSES):
            # A point that has left its bed no longer bears the preload.
            pushes = stiffness * np.where(touching, [lift, -gap], [0 * slack, -slack])
            forces = pushes.astype(np.float32) @ rows + [driving, 0 * driving]
            scaled, steady = cho_solve(cho_factor(system, check_finite=False), forces.T, check_finite=False).T
            for _ in range(3):
                scale *= size / self._size(scale * scaled + steady)
            state = scale * scaled + steady
            now = scale * lift - gap - rows @ state.astype(np.float32) >= -slack
            if np.array_equal(now, touching):
                break
            system += _gram(weighted[now & ~touching]) - _gram(weighted[touching & ~now])
            touching = now
        return state[RIGID:], scale

    def _at(self, points: Floats) -> Floats:
        return self._basis[self._tree.query(points)[1]]

    def _bed(self, bed: Bed) -> tuple[Floats, Floats]:
        """A row for each point, and its stiffness, lift, gap and slack."""
        normals = np.broadcast_to(bed.normal, bed.points.shape).astype(np.float32)
        normals /= np.linalg.norm(normals, axis=1, keepdims=True)
        settings = np.empty((4, len(normals)))
        settings[0], settings[1] = bed.stiffness / len(normals), bed.lift
        settings[2], settings[3] = bed.gap, bed.preload / bed.stiffness
        return (normals[:, None] @ self._at(bed.points))[:, 0], settings

    def _size(self, state: Floats) -> float:
        return float(np.linalg.norm(self._probes @ state[RIGID:].astype(np.float32), axis=1).mean())


def _gram(rows: Floats) -> Floats:
    return rows.T @ rows


def _stiffness(organ: Organ, cells: Indices) -> Floats:
    """The modes' stiffness in these cells, at 1 kPa."""
    lattice, shapes = organ.lattice, organ.modes.shapes
    used, corners = np.unique(lattice.cells[cells], return_inverse=True)
    part = replace(lattice, nodes=lattice.nodes[used], cells=corners.astype(np.int32), fill=lattice.fill[cells])
    modes = shapes[:, used].reshape(len(shapes), -1).T.astype(float)
    return (modes.T @ (Body(part, 1.0, POISSON).stiffness() @ modes)).astype(np.float32)
