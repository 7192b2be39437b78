"""A reduced biomechanical model: the modes of a finite element organ that is pushed anywhere and held nowhere."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from navlib.arrays import Floats
from navlib.model.samples import Samples, frames_around
from navlib.simulation.lattice import Lattice

if TYPE_CHECKING:
    from scipy import sparse

    from navlib.simulation.elasticity import Body

MODE_COUNT = 168
BENDING_MODES = 20
PATCH_COUNT = 200
PATCH_MM = 20.0
POISSON = 0.43
TYPICAL_MM = 5.5  # RMS deformation, after the best rigid fit


@dataclass(frozen=True, eq=False)
class Modes:
    """A reduced model. Surface loads f give the mode weights q = z + bending(z, z), where z = responses f."""

    shapes: Floats  # (modes, nodes, 3), orthogonal to each other and to rigid motion, 1 mm RMS each
    responses: Floats  # (modes, patches, 3) to a push on each patch, along its two tangents and its normal
    bending: Floats  # (modes, k, k) the second-order term of the first k modes: lobes turn, they do not stretch
    scale: float  # what the method's lengths, which suit a liver, are multiplied by for this organ

    @property
    def count(self) -> int:
        return len(self.shapes)

    @property
    def patch_count(self) -> int:
        return self.responses.shape[1]

    @cached_property
    def response_matrix(self) -> Floats:
        """(modes, loads) in single precision, for the prior's large products."""
        return self.responses.reshape(len(self.responses), -1).astype(np.float32)

    @cached_property
    def total_variances(self) -> Floats:
        """Of each z under even loads, for a deformation of 1 mm RMS."""
        return np.sum(self.responses**2, axis=(1, 2)) + self.unexplained

    @cached_property
    def unexplained(self) -> Floats:
        """The variance to add for what the model leaves out, which weighs more on the fine modes."""
        variances = np.sum(self.responses**2, axis=(1, 2))
        leading, flatter = variances[: self.bending.shape[1]], variances**0.7
        return 0.005 * flatter / flatter.sum() + 0.04 * (self.scale * TYPICAL_MM) ** 2 * (
            self.bending**2 @ leading @ leading
        )

    def displacements(self, weights: Floats) -> Floats:
        """(..., nodes, 3) for the weights of the first modes."""
        shapes = self.shapes.reshape(len(self.shapes), -1)[: weights.shape[-1]]
        return (weights.astype(np.float32) @ shapes).reshape(*weights.shape[:-1], -1, 3)

    def weights_of(self, displacements: Floats) -> Floats:
        """The weights whose displacements come closest to these, (nodes, 3)."""
        shapes = self.shapes.reshape(self.count, -1).astype(float)
        return np.linalg.solve(shapes @ shapes.T, shapes @ displacements.ravel())

    def linear_response(self, weights: Floats) -> tuple[Floats, Floats]:
        """The linear response z behind each row of weights q, and the first k columns of I - dz/dq."""
        count = weights.shape[1]
        k = min(count, self.bending.shape[1])
        half = (weights[:, :k] @ self.bending[:count, :k, :k].reshape(count * k, k).T).reshape(len(weights), count, k)
        return weights - (half @ weights[:, :k, None])[..., 0], 2 * half


def reduce_body(lattice: Lattice, samples: Samples, scale: float) -> Modes:
    from navlib.simulation.elasticity import Body

    body = Body(lattice, young=1.0, poisson=POISSON)
    stiffness = body.stiffness()
    mass = np.repeat(np.bincount(lattice.cells.ravel(), lattice.fill.ravel() + 0.05), 3).astype(float)
    mass *= 3 / mass.sum()
    respond = _floating_solver(stiffness, mass, lattice.nodes)
    root = np.sqrt(mass)[:, None]

    loads = _patch_loads(samples, len(lattice.nodes), scale * PATCH_MM)
    responses = respond(loads)
    # Surgeons push by millimetres, not by newtons: a stiff region takes more force than a thin lobe.
    compliance = np.einsum("ij,ij->j", loads, responses).reshape(-1, 3).mean(axis=1)
    responses *= root / np.repeat(compliance**0.7, 3)
    responses /= np.linalg.norm(responses)

    k = BENDING_MODES
    leading = _principal_axes(responses, k)
    typical = scale * TYPICAL_MM
    deviations = typical * np.linalg.norm(leading.T @ responses, axis=1)
    rows, columns = np.triu_indices(k)
    second_order = -root * respond(_second_order_forces(body, stiffness, leading / root))
    snapshots = np.hstack([responses, 2 * second_order * deviations[rows] * deviations[columns] / typical])
    basis = np.hstack([leading, _principal_axes(snapshots - leading @ (leading.T @ snapshots), MODE_COUNT - k)])

    bending = np.zeros((basis.shape[1], k, k))
    bending[:, rows, columns] = bending[:, columns, rows] = basis.T @ second_order
    shapes = np.ascontiguousarray((basis / root).T, np.float32).reshape(basis.shape[1], -1, 3)
    return Modes(shapes, (basis.T @ responses).reshape(len(shapes), -1, 3), bending, scale)


def _patch_loads(samples: Samples, node_count: int, width: float) -> Floats:
    """(dofs, 3 patches) nodal forces of unit Gaussian pushes, each on its own side of the organ."""
    from scipy import sparse
    from scipy.spatial.distance import cdist

    oriented = np.hstack([samples.points, 0.5 * width * samples.normals])
    pressure = np.exp(-0.5 * cdist(oriented, oriented[:PATCH_COUNT], "sqeuclidean") / width**2)
    owners = np.arange(samples.nodes.size) // 8
    spread = sparse.csr_array(
        (samples.weights[..., 0].ravel(), (samples.nodes.ravel(), owners)), shape=(node_count, len(oriented))
    )
    nodal = spread @ (pressure / pressure.sum(axis=0))
    return np.einsum("np,pda->napd", nodal, frames_around(samples.normals[:PATCH_COUNT])).reshape(3 * node_count, -1)


def _second_order_forces(body: "Body", stiffness: "sparse.csr_array", shapes: Floats) -> Floats:
    """The quadratic part of the internal forces, as a symmetric form on each pair i <= j of shapes."""
    step = 0.01

    def quadratic(shape: Floats) -> Floats:
        return (body.forces(step * shape.reshape(-1, 3)).ravel() - stiffness @ (step * shape)) / step**2

    alone = [quadratic(shape) for shape in shapes.T]
    pairs = zip(*np.triu_indices(len(alone)), strict=True)
    return np.column_stack([(quadratic(shapes[:, i] + shapes[:, j]) - alone[i] - alone[j]) / 2 for i, j in pairs])


def _principal_axes(snapshots: Floats, count: int) -> Floats:
    variances, mixtures = np.linalg.eigh(snapshots.T @ snapshots)
    return snapshots @ (mixtures[:, -count:] / np.sqrt(variances[-count:]))[:, ::-1]


def _floating_solver(stiffness: "sparse.csr_array", mass: Floats, nodes: Floats) -> Callable[[Floats], Floats]:
    """Solve for many loads on a free body, whose inertia balances them, leaving out rigid motion.

    Slices of a lattice touch only their neighbours, so the matrix is block tridiagonal and dense products do the
    work: for a thousand loads that is several times quicker than a sparse factorisation.
    """
    from scipy import sparse

    arms = nodes - nodes.mean(axis=0)
    rigid = np.stack([*(np.broadcast_to(e, arms.shape) for e in np.eye(3)), *(np.cross(e, arms) for e in np.eye(3))])
    root = np.sqrt(mass)[:, None]
    rigid = np.linalg.qr(root * rigid.reshape(6, -1).T).Q / root
    inertia = mass[:, None] * rigid

    level = np.repeat(nodes[:, np.ptp(nodes, axis=0).argmax()], 3)
    order = np.argsort(level, kind="stable")
    starts = np.unique(level[order], return_index=True)[1]
    slices = [slice(*ends) for ends in pairwise([*starts, len(order)])]
    matrix = sparse.csr_array(stiffness + sparse.diags_array(1e-9 * stiffness.diagonal()))[order][:, order]
    below = [matrix[this, last] for last, this in pairwise(slices)]
    inverses = [np.linalg.inv(matrix[slices[0], slices[0]].toarray())]
    for this, link in zip(slices[1:], below, strict=True):
        inverses.append(np.linalg.inv(matrix[this, this].toarray() - link @ (link @ inverses[-1]).T))

    def respond(loads: Floats) -> Floats:
        x = (loads - inertia @ (rigid.T @ loads))[order]
        x[slices[0]] = inverses[0] @ x[slices[0]]
        for i in range(1, len(slices)):
            x[slices[i]] = inverses[i] @ (x[slices[i]] - below[i - 1] @ x[slices[i - 1]])
        for i in reversed(range(len(below))):
            x[slices[i]] -= inverses[i] @ (below[i].T @ x[slices[i + 1]])
        x = x[np.argsort(order)]
        return x - rigid @ (inertia.T @ x)

    return respond
