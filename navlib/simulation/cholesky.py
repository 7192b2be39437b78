"""Sparse Cholesky factors of a lattice's stiffness, in single precision, to precondition the solver.

Planes of nodes cut the lattice in two, again and again (nested dissection), and each plane is eliminated as one dense
front by LAPACK. SciPy's banded and SuperLU factors take several times as long to make and to apply.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.linalg import blas, lapack

from navlib._runtime import compiling
from navlib.arrays import Floats, Indices
from navlib.simulation.lattice import Lattice

LEAF_NODES = 32


class Dissection:
    """A nested dissection: the order of elimination for a matrix whose 3x3 blocks couple the nodes of a cell."""

    def __init__(self, lattice: Lattice, held: Indices) -> None:
        free = np.delete(np.arange(len(lattice.nodes)), held)
        self._groups: list[Indices] = []
        self._children: list[list[int]] = []
        self._dissect(free, np.rint((lattice.nodes - lattice.origin) / lattice.spacing).astype(int))
        self.order = np.concatenate([free[:0], *self._groups])
        self._rank = np.full(len(lattice.nodes), -1)
        self._rank[self.order] = np.arange(len(free))
        self.starts = np.cumsum([0, *map(len, self._groups)])

        ranked = self._rank[lattice.cells]
        first = ranked.min(axis=1, where=ranked >= 0, initial=len(free))
        front_of_cell = np.searchsorted(self.starts, first, side="right") - 1
        self._borders: list[Indices] = []  # the later nodes that each front touches, by rank
        for front, children in enumerate(self._children):
            touched = np.zeros(len(free) + 1, bool)  # the last is for held nodes
            for ranks in (ranked[front_of_cell == front], *(self._borders[child] for child in children)):
                touched[ranks] = True
            touched[: self.starts[front + 1]] = False
            self._borders.append(touched[:-1].nonzero()[0])
        self.borders = np.concatenate([free[:0], *self._borders])
        self.border_starts = np.cumsum([0, *map(len, self._borders)])
        widths = 3 * np.diff(self.starts)
        self.offsets = np.cumsum([0, *widths * (widths + 3 * np.diff(self.border_starts))])

    def _dissect(self, nodes: Indices, grid: Indices) -> list[int]:
        """Add the fronts of these nodes, children first, and return their roots."""
        if len(nodes) > LEAF_NODES:
            sides = _best_cut(grid, nodes)
            halves = nodes[sides < 0], nodes[sides > 0]
            children = [root for half in halves if len(half) for root in self._dissect(half, grid)]
            nodes = nodes[sides == 0]
        else:
            children = []
        if not len(nodes):
            return children
        self._groups.append(nodes)
        self._children.append(children)
        return [len(self._groups) - 1]

    def factorise(self, matrices: Sequence[sparse.bsr_array], diagonal: Floats) -> "Factors | None":
        """Factors of the sum of symmetric matrices and a diagonal, (nodes, 3). None if it is not positive definite."""
        values = np.zeros(self.offsets[-1], np.float32)
        places = np.empty(len(self.order), np.int64)
        terms = [(m.indptr.astype(np.int64), self._rank[m.indices], np.ascontiguousarray(m.data)) for m in matrices]
        diagonal = diagonal[self.order].ravel()
        remainders: dict[int, Floats] = {}
        for front, (nodes, border) in enumerate(zip(self._groups, self._borders, strict=True)):
            width, height, start = 3 * len(nodes), 3 * len(border), self.offsets[front]
            # Each is the transpose of what LAPACK sees, so that a row here is one of its columns.
            pivot = values[start : start + width**2].reshape(width, width)
            panel = values[start + width**2 : self.offsets[front + 1]].reshape(width, height)
            remainder = remainders[front] = np.zeros((height, height), np.float32)
            pivot.ravel()[:: width + 1] = diagonal[3 * self.starts[front] :][:width]
            for rows in terms:
                _add_rows(pivot, panel, places, self.starts[front], nodes, border, *rows)
            for child in self._children[front]:
                _absorb(pivot, panel, remainder, places[self._borders[child]], remainders.pop(child))
            if lapack.spotrf(pivot.T, lower=True, clean=False, overwrite_a=True)[1]:
                return None
            if height:
                blas.strsm(1.0, pivot.T, panel.T, side=1, lower=True, trans_a=True, overwrite_b=True)
                blas.ssyrk(-1.0, panel.T, 1.0, remainder.T, lower=True, overwrite_c=True)
        return Factors(self, values)


@dataclass(frozen=True, eq=False)
class Factors:
    dissection: Dissection
    values: Floats

    def solve(self, forces: Floats) -> Floats:
        """The displacements, to about four digits, for forces of shape (nodes, 3). Held nodes get 0."""
        plan = self.dissection
        ordered = forces.take(plan.order, axis=0).astype(np.float32)
        _substitute(ordered.ravel(), self.values, plan.offsets, plan.starts, plan.borders, plan.border_starts)
        displacements = np.zeros_like(forces)
        displacements[plan.order] = ordered
        return displacements


_kernel = compiling.kernel(fastmath=True, error_model="numpy")


@_kernel
def _best_cut(grid: Indices, nodes: Indices) -> Indices:
    """Each node's offset from the plane that parts the most pairs of nodes for its size. All 0 if none parts any."""
    best, sides = 0.0, np.zeros(len(nodes), np.int64)
    for axis in range(3):
        last = 0
        for node in nodes:
            last = max(last, grid[node, axis])
        on = np.zeros(last + 1, np.int64)
        for node in nodes:
            on[grid[node, axis]] += 1
        below = 0
        for plane in range(len(on)):
            merit = below * (len(nodes) - below - on[plane]) / (on[plane] + 1)
            below += on[plane]
            if merit > best:
                best = merit
                for k in range(len(nodes)):
                    sides[k] = grid[nodes[k], axis] - plane
    return sides


@_kernel
def _add_rows(
    pivot: Floats,
    panel: Floats,
    places: Indices,
    first: int,
    nodes: Indices,
    border: Indices,
    row_starts: Indices,
    column_ranks: Indices,
    blocks: Floats,
) -> None:
    """Add a matrix's rows for these nodes, and note each node's first row in the front."""
    for k in range(len(nodes)):
        places[first + k] = 3 * k
    for k in range(len(border)):
        places[border[k]] = 3 * (len(nodes) + k)
    for k in range(len(nodes)):
        for entry in range(row_starts[nodes[k]], row_starts[nodes[k] + 1]):
            if column_ranks[entry] >= first + k:
                place = places[column_ranks[entry]]
                for i in range(3):
                    for j in range(3):
                        if place < len(pivot):
                            pivot[3 * k + i, place + j] += blocks[entry, i, j]
                        else:
                            panel[3 * k + i, place - len(pivot) + j] += blocks[entry, i, j]


@_kernel
def _absorb(pivot: Floats, panel: Floats, remainder: Floats, places: Indices, child: Floats) -> None:
    """Add the upper triangle of what a child's elimination left over to its parent's front."""
    width = len(pivot)
    columns = np.empty(len(child), np.uint32)
    split = 0
    for k in range(len(child)):
        place = places[k // 3] + k % 3
        split += place < width
        columns[k] = place if place < width else place - width
    for k in range(len(child)):
        row = columns[k]
        for j in range(np.uint32(k), np.uint32(split)):
            pivot[row, columns[j]] += child[k, j]
        target = panel if k < split else remainder
        for j in range(np.uint32(max(k, split)), np.uint32(len(child))):
            target[row, columns[j]] += child[k, j]


@_kernel
def _substitute(
    x: Floats, values: Floats, offsets: Indices, starts: Indices, borders: Indices, border_starts: Indices
) -> None:
    """Forward through the fronts, then back, in place."""
    outer = np.empty_like(x)
    fronts = len(starts) - 1
    for turn in range(2 * fronts):
        front = min(turn, 2 * fronts - 1 - turn)
        inner = x[3 * starts[front] : 3 * starts[front + 1]]
        border = borders[border_starts[front] : border_starts[front + 1]]
        # Unsigned counters spare numba its test for negative indices, so that the loops vectorise.
        width, height = np.uint64(len(inner)), np.uint64(3 * len(border))
        middle = offsets[front] + len(inner) ** 2
        pivot = values[offsets[front] : middle].reshape(len(inner), len(inner))
        panel = values[middle : offsets[front + 1]].reshape(len(inner), 3 * len(border))
        for k in range(len(border)):
            for i in range(3):
                outer[3 * k + i] = x[3 * border[k] + i]
        if turn < fronts:
            for row in range(len(inner)):
                value = inner[row] = inner[row] / pivot[row, row]
                for j in range(np.uint64(row + 1), width):
                    inner[j] -= value * pivot[row, j]
                for j in range(height):
                    outer[j] -= value * panel[row, j]
            for k in range(len(border)):
                for i in range(3):
                    x[3 * border[k] + i] = outer[3 * k + i]
        else:
            for row in range(len(inner) - 1, -1, -1):
                value = inner[row]
                for j in range(np.uint64(row + 1), width):
                    value -= inner[j] * pivot[row, j]
                for j in range(height):
                    value -= outer[j] * panel[row, j]
                inner[row] = value / pivot[row, row]
