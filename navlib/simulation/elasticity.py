"""Neo-Hookean tissue on a hexahedral lattice, in millimetres, kilopascals and newtons.

A cell stores the energy

    sum over Gauss points of  w (mu/2 (|F|^2 - 3) - mu ln J)  +  V lambda/2 (mean J - 1)^2

where w is the tissue's volume at a Gauss point and V their sum. The last term sees one volume ratio for the whole
cell, which keeps nearly incompressible tissue from locking. Where a Gauss point has lost over half its volume,
which tissue never does, a cushion pushes back: a fissure has closed there, or one corner of a cell is collapsing.
"""

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from navlib._runtime import compiling
from navlib.arrays import Floats, Indices
from navlib.errors import NavlibError
from navlib.simulation.lattice import CORNERS, Lattice

KILOPASCAL = 1e-3  # N / mm^2
LEAST_FILL = 0.03  # empty octants keep this share of the stiffness, so that every node is held
TOUCHING = 0.5  # below this volume ratio, the cushion stores CUSHION * mu * (1 - J / TOUCHING)^3
CUSHION = 2.0
CRUSHED = 0.05  # below this volume ratio a parabola continues ln J, so that any displacement has a finite energy


class Body:
    """An elastic lattice. Its displacements are (nodes, 3), in mm.

    Args:
        lattice: What `embed` returns.
        young: Young's modulus in kPa: one value, or one for each cell.
        poisson: The Poisson ratio, from 0 to under 0.5.

    Example:
        >>> body = Body(embed(organ.solid, 10), young=3.0, poisson=0.45)
    """

    def __init__(self, lattice: Lattice, young: ArrayLike = 3.0, poisson: float = 0.45) -> None:
        young = np.asarray(young, dtype=float)
        if young.shape not in [(), (len(lattice.cells),)] or not np.all(np.isfinite(young) & (young > 0)):
            raise NavlibError(
                f"Young's modulus must be positive, in kPa: give one value, or one a cell ({len(lattice.cells)})."
            )
        if not 0 <= poisson < 0.5:
            raise NavlibError(f"A Poisson ratio of {poisson} is out of range: give at least 0 and less than 0.5.")
        self.lattice = lattice
        self.young = np.broadcast_to(young, len(lattice.cells))
        self.poisson = poisson
        # Cells run along the last axis of every array, which lets the kernels use vector instructions.
        self._corners = np.ascontiguousarray(lattice.cells.T, dtype=np.uint32)
        volumes = np.maximum(lattice.fill.T, LEAST_FILL, order="C", dtype=float) * lattice.spacing**3 / 8
        shear = KILOPASCAL * self.young / (2 * (1 + poisson))
        self._shares = volumes / volumes.sum(axis=0)
        self._shear = shear * volumes
        self._cushion = CUSHION * shear * lattice.spacing**3 / 8
        self.bulk = shear * 2 * poisson / (1 - 2 * poisson) * volumes.sum(axis=0)
        self._slopes = _shape_slopes() / lattice.spacing

    def energy(self, displacements: Floats) -> float:
        """The stored energy in N mm."""
        return self.energy_and_forces(displacements)[0]

    def forces(self, displacements: Floats) -> Floats:
        """The gradient of the energy: the force on each node, in newtons, that holds this shape."""
        return self.energy_and_forces(displacements)[1]

    def energy_and_forces(self, displacements: Floats) -> tuple[float, Floats]:
        """The stored energy and its gradient, from one pass over the cells."""
        energy, _, corner_forces = self._evaluate(displacements)
        return energy, self.at_nodes(corner_forces)

    def under_pressure(self, displacements: Floats, pressures: Floats) -> tuple[Floats, Floats]:
        """The mixed form: the forces if each cell had the given pressure, and the pressure that its volume calls for.

        A pressure here is the derivative of the last energy term by mean J, so `bulk * (mean J - 1)`.
        """
        _, called_for, corner_forces = self._evaluate(displacements, pressures)
        return self.at_nodes(corner_forces), called_for

    def swelling_slopes(self, displacements: Floats) -> Floats:
        """The derivative of each cell's mean J by its corners' displacements, indexed (axis, corner, cell)."""
        gradients, none = self._gradients(displacements), np.zeros_like(self._shear)
        _into_stresses(gradients, none, none, none, none[0], self._shares, none[0] + 1)
        return self._at_corners(gradients)

    def at_nodes(self, corner_forces: Floats) -> Floats:
        """Sum forces indexed (axis, corner, cell)."""
        return _sum_at_nodes(corner_forces, self._corners, len(self.lattice.nodes))

    def volume_ratios(self, displacements: Floats) -> Floats:
        """det F at each Gauss point, (cells, 8). It is negative where a cell is inside out."""
        return _volume_ratios(self._gradients(displacements)).T

    def stiffness(self, displacements: Floats | None = None, prestress: float = 1.0) -> sparse.bsr_array:
        """The derivative of the forces in N/mm, at rest by default. Row 3 * node + axis.

        Stress can make it indefinite. With `prestress=0` the deformed shape counts as free of stress, and it cannot be.
        """
        if displacements is None:
            displacements = np.zeros((len(self.lattice.nodes), 3))
        starts, columns, slots = self._pattern
        gradients = self._gradients(displacements)
        ratios = _volume_ratios(gradients)
        blocks = np.zeros((len(columns), 3, 3))
        materials = self._shear, self._cushion, self._shares, self.bulk
        _add_stiffness(blocks, slots, gradients, ratios, self._slopes, *materials, float(prestress))
        return sparse.bsr_array((blocks, columns, starts), shape=(displacements.size, displacements.size))

    @cached_property
    def _pattern(self) -> tuple[Indices, Indices, Indices]:
        """The stiffness's row starts and columns, and the block that each pair of corners of each cell adds to."""
        cells = self.lattice.cells
        directions = (CORNERS[None] - CORNERS[:, None] + 1) @ [9, 3, 1]
        places = 27 * cells[:, :, None] + directions
        neighbours = np.full(27 * len(self.lattice.nodes), -1, dtype=np.int32)
        neighbours[places] = cells[:, None, :]
        before = np.concatenate([[0], np.cumsum(neighbours >= 0)]).astype(np.int32)
        return before[::27].copy(), neighbours[neighbours >= 0], before[places]

    def _evaluate(self, displacements: Floats, pressures: Floats | None = None) -> tuple[float, Floats, Floats]:
        """The energy, the pressures that the cells' volumes call for, and the forces at their corners."""
        gradients = self._gradients(displacements)
        ratios = _volume_ratios(gradients)
        swelling = np.einsum("gc,gc->c", self._shares, ratios) - 1
        called_for = self.bulk * swelling
        logarithms = np.log(np.maximum(ratios, CRUSHED))
        materials = self._shear, self._cushion, self._shares
        energy = _into_stresses(
            gradients, ratios, logarithms, *materials, called_for if pressures is None else pressures
        )
        return float(energy + np.sum(called_for * swelling) / 2), called_for, self._at_corners(gradients)

    def _at_corners(self, stresses: Floats) -> Floats:
        return self._slopes.reshape(24, 8).T @ stresses.reshape(3, 24, -1)

    def _gradients(self, displacements: Floats) -> Floats:
        """du_i / dX_j, indexed (i, j, Gauss point, cell)."""
        if displacements.shape != self.lattice.nodes.shape:
            raise NavlibError(f"Displacements of shape {displacements.shape} given: need {self.lattice.nodes.shape}.")
        at_corners = np.asarray(displacements, dtype=float).T.take(self._corners, axis=1)
        return (self._slopes.reshape(24, 8) @ at_corners).reshape(3, 3, 8, -1)


def _shape_slopes() -> Floats:
    """Derivatives of the trilinear shape functions of a unit cube, indexed (axis, Gauss point, corner)."""
    signs = 2.0 * CORNERS - 1
    factors = 0.5 + signs[:, None] * signs[None] / np.sqrt(12)
    return np.ascontiguousarray((signs * factors.prod(axis=2, keepdims=True) / factors).transpose(2, 0, 1))


_kernel = compiling.kernel(fastmath={"contract", "reassoc", "nsz", "arcp"}, error_model="numpy")


@_kernel
def _deformation(gradients: Floats, g: int, c: int) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """F and its cofactors, dJ/dF, row by row."""
    xx, xy, xz = gradients[0, 0, g, c] + 1, gradients[0, 1, g, c], gradients[0, 2, g, c]
    yx, yy, yz = gradients[1, 0, g, c], gradients[1, 1, g, c] + 1, gradients[1, 2, g, c]
    zx, zy, zz = gradients[2, 0, g, c], gradients[2, 1, g, c], gradients[2, 2, g, c] + 1
    return (xx, xy, xz, yx, yy, yz, zx, zy, zz), (
        yy * zz - yz * zy, yz * zx - yx * zz, yx * zy - yy * zx,
        zy * xz - zz * xy, zz * xx - zx * xz, zx * xy - zy * xx,
        xy * yz - xz * yy, xz * yx - xx * yz, xx * yy - xy * yx,
    )  # fmt: skip


@_kernel
def _volume_ratios(gradients: Floats) -> Floats:
    ratios = np.empty((8, gradients.shape[3]))
    for g in range(8):
        for c in range(gradients.shape[3]):
            f, cofactors = _deformation(gradients, g, c)
            ratios[g, c] = f[0] * cofactors[0] + f[1] * cofactors[1] + f[2] * cofactors[2]
    return ratios


@_kernel
def _into_stresses(
    gradients: Floats,
    ratios: Floats,
    logarithms: Floats,
    shear: Floats,
    cushion: Floats,
    shares: Floats,
    pressures: Floats,
) -> float:
    """Overwrite the gradients with volume-weighted first Piola stresses, and return the Gauss points' energy."""
    energy = 0.0
    for g in range(8):
        for c in range(len(pressures)):
            f, cofactors = _deformation(gradients, g, c)
            excess = min(ratios[g, c] / CRUSHED - 1, 0.0)
            outward = shares[g, c] * pressures[c] - shear[g, c] * (1 - excess) / max(ratios[g, c], CRUSHED)
            squeeze = max(1 - ratios[g, c] / TOUCHING, 0.0)
            outward -= 3 / TOUCHING * cushion[c] * squeeze * squeeze
            stretch = -3.0
            for k in range(9):
                stretch += f[k] * f[k]
                gradients[k // 3, k % 3, g, c] = shear[g, c] * f[k] + outward * cofactors[k]
            energy += shear[g, c] * (0.5 * stretch - logarithms[g, c] - excess + 0.5 * excess * excess)
            energy += cushion[c] * squeeze * squeeze * squeeze
    return energy


@_kernel
def _sum_at_nodes(corner_forces: Floats, corners: Indices, count: int) -> Floats:
    forces = np.zeros((count, 3))
    for a in range(8):
        for c in range(corners.shape[1]):
            for i in range(3):
                forces[corners[a, c], i] += corner_forces[i, a, c]
    return forces


@_kernel
def _add_stiffness(
    blocks: Floats,
    slots: Indices,
    gradients: Floats,
    ratios: Floats,
    slopes: Floats,
    shear: Floats,
    cushion: Floats,
    shares: Floats,
    bulk: Floats,
    prestress: float,
) -> None:
    pulls = np.empty((8, 8, 3))  # dJ/du of each corner at each Gauss point
    mean_pulls = np.empty((8, 3))
    weights = np.empty((8, 4))
    overlaps = np.zeros((8, 8, 8))
    for a, b, g, i in np.ndindex((8, 8, 8, 3)):
        overlaps[a, b, g] += slopes[i, g, a] * slopes[i, g, b]
    for c in range(len(bulk)):
        swelling = -1.0
        for g in range(8):
            swelling += shares[g, c] * ratios[g, c]
        mean_pulls[:] = 0
        for g in range(8):
            cofactors = _deformation(gradients, g, c)[1]
            for a in range(8):
                for i in range(3):
                    pull = 0.0
                    for j in range(3):
                        pull += cofactors[3 * i + j] * slopes[j, g, a]
                    pulls[a, g, i] = pull
                    mean_pulls[a, i] += shares[g, c] * pull
            ratio = max(ratios[g, c], CRUSHED)
            curvature = shear[g, c] / ratio**2
            squeeze = max(1 - ratios[g, c] / TOUCHING, 0.0)
            pressure = shares[g, c] * bulk[c] * swelling - 3 / TOUCHING * cushion[c] * squeeze * squeeze
            pressure *= prestress / ratio
            weights[g, 0], weights[g, 1] = pressure + 6 / TOUCHING**2 * cushion[c] * squeeze, curvature - pressure
            weights[g, 2], weights[g, 3] = prestress * shear[g, c], (1 - prestress) * curvature
        for a in range(8):
            for b in range(a + 1):
                xx = xy = xz = yx = yy = yz = zx = zy = zz = diagonal = 0.0
                for g in range(8):
                    ax, ay, az = pulls[a, g, 0], pulls[a, g, 1], pulls[a, g, 2]
                    bx, by, bz = pulls[b, g, 0], pulls[b, g, 1], pulls[b, g, 2]
                    direct, crossed = weights[g, 0], weights[g, 1]
                    xx += (direct + crossed) * ax * bx
                    yy += (direct + crossed) * ay * by
                    zz += (direct + crossed) * az * bz
                    xy += direct * ax * by + crossed * ay * bx
                    yx += direct * ay * bx + crossed * ax * by
                    xz += direct * ax * bz + crossed * az * bx
                    zx += direct * az * bx + crossed * ax * bz
                    yz += direct * ay * bz + crossed * az * by
                    zy += direct * az * by + crossed * ay * bz
                    diagonal += weights[g, 2] * overlaps[a, b, g] + weights[g, 3] * (ax * bx + ay * by + az * bz)
                entries = xx + diagonal, xy, xz, yx, yy + diagonal, yz, zx, zy, zz + diagonal
                for i in range(3):
                    for j in range(3):
                        entry = entries[3 * i + j] + bulk[c] * mean_pulls[a, i] * mean_pulls[b, j]
                        blocks[slots[c, a, b], i, j] += entry
                        if a != b:
                            blocks[slots[c, b, a], j, i] += entry
