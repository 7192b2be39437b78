"""What holds and pushes a body. Points are in its rest frame, in mm; forces and stiffnesses are totals for a region."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from navlib.arrays import Floats, Indices
from navlib.errors import NavlibError
from navlib.simulation.lattice import CORNERS, Lattice, shape_functions

WEIGHT = 1.06e-6 * 9.81  # of liver, in N / mm^3


@dataclass(frozen=True, eq=False)
class Fixed:
    """Points that stay where they are, with the nodes that they lie between.

    Attributes:
        points: (n, 3) in the body's rest frame.
    """

    points: Floats


@dataclass(frozen=True, eq=False)
class Displaced:
    """Points that move as given. A node between several follows their weighted mean.

    Attributes:
        points: (n, 3) in the body's rest frame.
        displacement: A vector in mm, or one for each point.
    """

    points: Floats
    displacement: ArrayLike


@dataclass(frozen=True, eq=False)
class Springs:
    """A ligament or a grasper: springs that tie points to their places.

    Attributes:
        points: (n, 3) in the body's rest frame.
        stiffness: In N/mm, for all of them together.
        offset: How far the far ends move, in mm: a vector, or one for each point.
    """

    points: Floats
    stiffness: float
    offset: ArrayLike = (0.0, 0.0, 0.0)


@dataclass(frozen=True, eq=False)
class Force:
    """A force that keeps its direction as the tissue turns.

    Attributes:
        points: (n, 3) in the body's rest frame.
        force: A vector in newtons, which the points share evenly.
    """

    points: Floats
    force: ArrayLike


@dataclass(frozen=True, eq=False)
class Gravity:
    """A change of gravity since the scan.

    Attributes:
        change: A vector in units of g.
    """

    change: ArrayLike


@dataclass(frozen=True, eq=False)
class Bed:
    """A frictionless support that pushes and never pulls.

    Attributes:
        points: (n, 3) in the body's rest frame.
        normal: The direction in which it pushes, or one for each point.
        stiffness: In N/mm, for all of them together.
        gap: How far clear of them it starts, in mm: a number, or one for each point.
        lift: How far it rises, likewise.
        preload: The newtons that it bore during the scan. It lets go once that much has been taken off it.
    """

    points: Floats
    normal: ArrayLike
    stiffness: float
    gap: ArrayLike = 0.0
    lift: ArrayLike = 0.0
    preload: float = 0.0


Load = Fixed | Displaced | Springs | Force | Gravity | Bed


def attach(lattice: Lattice, points: Floats) -> tuple[Indices, Floats]:
    """The eight nodes of the cell that holds each point, or else of the nearest cell, and their weights."""
    from scipy.spatial import cKDTree

    points = np.asarray(points, dtype=float)
    if points.ndim != 2 or points.shape[1] != 3 or not len(points) or not np.isfinite(points).all():
        raise NavlibError(f"Points of shape {points.shape} given: need one or more rows of three finite coordinates.")
    lows = lattice.nodes[lattice.cells[:, 0]]
    numbers = np.full(np.prod(lattice.shape), -1)
    numbers[lattice.locate(lows + lattice.spacing / 2)[0][:, 0]] = np.arange(len(lows))
    cells = numbers[lattice.locate(points)[0][:, 0]]
    outside = (cells < 0) | (np.abs(points - lows[cells] - lattice.spacing / 2).max(axis=1) > lattice.spacing)
    if outside.any():
        distances, cells[outside] = cKDTree(lows + lattice.spacing / 2).query(points[outside])
        if distances.max() > 3 * lattice.spacing:
            raise NavlibError(
                f"A point lies {distances.max():.0f} mm from the organ: give points in the model's frame."
            )
    return lattice.cells[cells], shape_functions(((points - lows[cells]) / lattice.spacing).clip(0, 1))


def tissue_at_corners(lattice: Lattice) -> Floats:
    """The tissue in mm^3 that each corner of each cell carries, (cells, 8)."""
    gauss_points = 0.5 + (CORNERS - 0.5) / np.sqrt(3)
    return lattice.fill @ shape_functions(gauss_points) * lattice.spacing**3 / 8


class Loading:
    """Loads as forces, constraints and springs at the nodes. A scale multiplies every force, move and lift."""

    def __init__(self, lattice: Lattice, loads: Sequence[Load]) -> None:
        self._lattice = lattice
        self._forces = np.zeros(lattice.nodes.shape)
        self._moves = np.zeros(lattice.nodes.shape)
        self._grips = np.zeros(len(lattice.nodes))
        # Springs and beds are all one-dimensional springs, one to a row.
        self._rows = [sparse.csr_array((0, lattice.nodes.size))]
        self._settings = [np.zeros((4, 0))]
        for load in loads:
            self._add(load)
        self.held = np.flatnonzero(self._grips)
        self.held_at = self._moves[self.held] / self._grips[self.held, None]
        self._reach = sparse.vstack(self._rows, format="csr")
        self._spread = self._reach.T.tocsr()
        self._stiffness, self._lift, self._gap, self._slack = np.hstack(self._settings)

    def energy_and_forces(self, displacements: Floats, scale: float) -> tuple[float, Floats]:
        """The loads' potential energy and its gradient."""
        squeeze = self._squeeze(displacements, scale)
        borne = np.maximum(squeeze, -self._slack)
        pushes = self._stiffness * borne
        energy = pushes @ (squeeze - borne / 2) - scale * np.vdot(self._forces, displacements)
        return float(energy), -(self._spread @ pushes).reshape(-1, 3) - scale * self._forces

    def stiffness(self, displacements: Floats, scale: float) -> sparse.bsr_array:
        """The stiffness matrix of the springs, and of the beds where they touch."""
        touching = self._squeeze(displacements, scale) >= -self._slack
        rows = self._reach.tobsr((1, 3))
        rows.data *= np.repeat(np.sqrt(self._stiffness * touching), np.diff(rows.indptr))[:, None, None]
        return rows.T @ rows

    def _squeeze(self, displacements: Floats, scale: float) -> Floats:
        return scale * self._lift - self._gap - self._reach @ displacements.ravel()

    def _add(self, load: Load) -> None:
        if isinstance(load, Gravity):
            volumes = np.bincount(self._lattice.cells.ravel(), tissue_at_corners(self._lattice).ravel())
            self._forces += WEIGHT * np.outer(volumes, _field(load, "change", (3,)))
            return
        nodes, weights = attach(self._lattice, load.points)
        count = len(nodes)
        match load:
            case Force():
                np.add.at(self._forces, nodes, weights[..., None] * _field(load, "force", (3,)) / count)
            case Fixed() | Displaced():
                weights = np.where(weights > 1e-9, weights, 0)
                np.add.at(self._grips, nodes, weights)
                if isinstance(load, Displaced):
                    moves = _field(load, "displacement", (3,), count)
                    np.add.at(self._moves, nodes, weights[..., None] * moves[:, None])
            case Springs():
                for axis, offsets in zip(np.eye(3), _field(load, "offset", (3,), count).T, strict=True):
                    self._add_springs(nodes, weights, axis, _stiffness(load) / count, offsets, 0.0, np.inf)
            case Bed():
                normals = _field(load, "normal", (3,), count)
                lengths = np.linalg.norm(normals, axis=1, keepdims=True)
                slack = _field(load, "preload", ()) / _stiffness(load)
                if not lengths.all() or slack < 0:
                    raise NavlibError("A Bed needs a normal that is not zero and a preload that is not negative.")
                lift, gap = _field(load, "lift", (), count), _field(load, "gap", (), count)
                self._add_springs(nodes, weights, normals / lengths, _stiffness(load) / count, lift, gap, slack)

    def _add_springs(self, nodes: Indices, weights: Floats, directions: Floats, *settings: Floats | float) -> None:
        values = weights[..., None] * directions[..., None, :]
        entries = values.ravel(), (3 * nodes[..., None] + np.arange(3)).ravel(), 24 * np.arange(len(nodes) + 1)
        self._rows.append(sparse.csr_array(entries, shape=(len(nodes), self._forces.size)))
        self._rows[-1].eliminate_zeros()
        self._settings.append(np.array(np.broadcast_arrays(*settings)))


def _field(load: Load, name: str, shape: tuple[int, ...], *each: int) -> Floats:
    """A load's value of this shape, or one for `each` of its points."""
    value = np.asarray(getattr(load, name), dtype=float)
    if value.shape not in (shape, (*each, *shape)):
        raise NavlibError(f"{type(load).__name__}.{name} has shape {value.shape}: give it shape {shape}.")
    if not np.isfinite(value).all():
        raise NavlibError(f"{type(load).__name__}.{name} is not finite: give it finite numbers.")
    return np.broadcast_to(value, (*each, *shape))


def _stiffness(load: Springs | Bed) -> float:
    if not 0 < load.stiffness < np.inf:
        raise NavlibError(f"{type(load).__name__}.stiffness is {load.stiffness}: give a positive number of N/mm.")
    return load.stiffness
