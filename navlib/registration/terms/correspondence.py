"""Closest-point correspondences from the captured points to the deformed surface, and their means by region."""

from typing import NamedTuple

import numpy as np

from navlib import poses
from navlib._runtime import compiling
from navlib.arrays import Floats, Indices
from navlib.registration.settings import Level
from navlib.registration.state import State

FAR_MM = 1e4
INDEX_MASK = np.int32(2047)  # a region's index rides in the low bits of its squared distance
kernel = compiling.kernel(fastmath=True, error_model="numpy")


class Matches(NamedTuple):
    """Each point's closest point on the deformed surface, in the model's axes, with a row for each hypothesis."""

    arms: Floats  # from the organ's centre to the point
    regions: Indices
    normals: Floats
    residuals: Floats  # signed, along the normal
    squared_gaps: Floats  # to the closest sample
    sample_area: float  # a sample's tangent plane stands for the surface only as far as the next sample

    @classmethod
    def find(cls, state: State, points: Floats, level: Level, viewpoints: Floats, penalties: Floats) -> "Matches":
        """Surface that faces away from a hypothesis's viewpoint costs up to its penalty more, in mm²."""
        organ, samples = state.organ, state.organ.samples
        local = poses.apply_inverse(state.poses, points).astype(np.float32)
        region_count = min(level.regions or samples.region_count, samples.region_count)
        regions, normals, residuals, gaps = match(
            local,
            organ.modes.displacements(state.weights),
            viewpoints.astype(np.float32),
            penalties.astype(np.float32),
            samples.frames,
            samples.nodes,
            samples.weights,
            samples.nearby[:, :0].copy() if level.coarse else samples.nearby,
            region_count,
        )
        area = organ.solid.area / (region_count if level.coarse else len(samples.points))
        return cls(local - organ.centre.astype(np.float32), regions, normals, residuals, gaps, area)

    @property
    def squared_distances(self) -> Floats:
        return np.maximum(self.residuals**2, self.squared_gaps - self.sample_area)

    def beyond(self, offsets: Floats) -> "Matches":
        """The same, measured from a surface that lies these (n, 1) distances outside the organ's."""
        residuals = self.residuals - offsets.astype(np.float32)
        return self._replace(residuals=residuals, squared_gaps=self.squared_gaps - self.residuals**2 + residuals**2)

    def pooled(
        self, state: State, inlier_weights: Floats, views: Indices | None = None
    ) -> tuple[Floats, Floats, Floats, Indices]:
        """For each region seen, the Jacobian's row, the mean residual and the total weight; and each point's row."""
        views = np.zeros(inlier_weights.shape[1], int) if views is None else views
        return pool(*self[:4], inlier_weights.astype(np.float32), state.organ.region_modes, state.free_modes, views)


@kernel
def _deform(frames: Floats, nodes: Indices, weights: Floats, displacements: Floats, surface: Floats) -> None:
    """Fill the rows of `surface` with the x, y, z and the normal of the first samples."""
    for j in range(surface.shape[1]):
        x, y, z = frames[j, 0, 0], frames[j, 0, 1], frames[j, 0, 2]
        ax, ay, az = frames[j, 1, 0], frames[j, 1, 1], frames[j, 1, 2]
        bx, by, bz = frames[j, 2, 0], frames[j, 2, 1], frames[j, 2, 2]
        for corner in range(8):
            node = np.uint32(nodes[j, corner])
            ux, uy, uz = displacements[node, 0], displacements[node, 1], displacements[node, 2]
            w, wa, wb = weights[j, corner, 0], weights[j, corner, 1], weights[j, corner, 2]
            x, y, z = x + w * ux, y + w * uy, z + w * uz
            ax, ay, az = ax + wa * ux, ay + wa * uy, az + wa * uz
            bx, by, bz = bx + wb * ux, by + wb * uy, bz + wb * uz
        nx, ny, nz = ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx
        unit = np.float32(1) / np.sqrt(nx * nx + ny * ny + nz * nz + np.float32(1e-12))
        surface[0, j], surface[1, j], surface[2, j] = x, y, z
        surface[3, j], surface[4, j], surface[5, j] = nx * unit, ny * unit, nz * unit


@kernel
def match(
    points: Floats,
    displacements: Floats,
    viewpoints: Floats,
    backface_penalties: Floats,
    frames: Floats,
    nodes: Indices,
    weights: Floats,
    nearby: Indices,
    region_count: int,
) -> tuple[Indices, Floats, Floats, Floats]:
    """Each point's region, and the normal, signed distance and squared gap to its sample, for each hypothesis.

    A sample costs its squared distance, and up to `backface_penalties` more if it faces away from the viewpoint.
    With no columns in `nearby`, only region centres are matched.
    """
    count, size = points.shape[:2]
    regions = np.empty((count, size), np.int32)
    normals = np.empty((count, size, 3), np.float32)
    residuals = np.empty((count, size), np.float32)
    gaps = np.empty((count, size), np.float32)
    surface = np.empty((6, len(frames) if nearby.shape[1] else region_count), np.float32)
    xs, ys, zs = surface[0], surface[1], surface[2]
    penalties = np.empty(len(xs), np.float32)
    for h in range(count):
        _deform(frames, nodes, weights, displacements[h], surface)
        for j in range(len(xs)):
            vx, vy, vz = viewpoints[h, 0] - xs[j], viewpoints[h, 1] - ys[j], viewpoints[h, 2] - zs[j]
            facing = (surface[3, j] * vx + surface[4, j] * vy + surface[5, j] * vz) / np.sqrt(
                vx * vx + vy * vy + vz * vz
            )
            penalties[j] = backface_penalties[h] * min(
                max(np.float32(0.2) - facing - facing, np.float32(0)), np.float32(1)
            )
        for i in range(size):
            x, y, z = points[h, i, 0], points[h, i, 1], points[h, i, 2]
            # Positive floats sort as their bits do, and a minimum of integers vectorises where argmin does not.
            least = np.int32(0x7FFFFFFF)
            for j in range(region_count):
                cost = (xs[j] - x) * (xs[j] - x) + (ys[j] - y) * (ys[j] - y) + (zs[j] - z) * (zs[j] - z) + penalties[j]
                least = min(least, np.int32((np.float32(cost).view(np.int32) & ~INDEX_MASK) | np.int32(j)))
            region = best = np.uint32(least & INDEX_MASK)
            lowest = np.float32(1e30)
            for k in range(nearby.shape[1]):
                s = np.uint32(nearby[region, k])
                cost = (xs[s] - x) * (xs[s] - x) + (ys[s] - y) * (ys[s] - y) + (zs[s] - z) * (zs[s] - z) + penalties[s]
                if cost < lowest:
                    best, lowest = s, cost
            dx, dy, dz = x - xs[best], y - ys[best], z - zs[best]
            regions[h, i] = region
            for axis in range(3):
                normals[h, i, axis] = surface[3 + axis, best]
            residuals[h, i] = dx * surface[3, best] + dy * surface[4, best] + dz * surface[5, best]
            gaps[h, i] = dx * dx + dy * dy + dz * dz
    return regions, normals, residuals, gaps


@kernel
def pool(
    arms: Floats,
    regions: Indices,
    normals: Floats,
    residuals: Floats,
    inlier_weights: Floats,
    region_modes: Floats,
    mode_count: int,
    views: Indices,
) -> tuple[Floats, Floats, Floats, Indices]:
    """One equation for each region of each view: Jacobian rows, mean residuals, total weight, and each point's row.

    The unknowns are a twist and the mode weights.
    """
    count, size = regions.shape
    rows = np.empty((count, size), np.int32)
    row_of = np.empty(len(region_modes) * (views.max() + 1), np.int32)
    region_of = np.zeros((count, size), np.int32)
    height = 0
    for h in range(count):
        row_of[:] = -1
        used = 0
        for i in range(size):
            key = regions[h, i] + len(region_modes) * views[i]
            if row_of[key] < 0:
                row_of[key], region_of[h, used] = used, regions[h, i]
                used += 1
            rows[h, i] = row_of[key]
        height = max(height, used)

    jacobians = np.zeros((count, height, 6 + mode_count), np.float32)
    means = np.zeros((count, height), np.float32)
    totals = np.zeros((count, height), np.float32)
    for h in range(count):
        for i in range(size):
            row, w = rows[h, i], inlier_weights[h, i]
            x, y, z = arms[h, i, 0], arms[h, i, 1], arms[h, i, 2]
            nx, ny, nz = w * normals[h, i, 0], w * normals[h, i, 1], w * normals[h, i, 2]
            for column, value in enumerate((y * nz - z * ny, z * nx - x * nz, x * ny - y * nx, nx, ny, nz)):
                jacobians[h, row, column] += value
            means[h, row] += w * residuals[h, i]
            totals[h, row] += w
        for row in range(height):
            share = np.float32(1) / (totals[h, row] + np.float32(1e-20))
            means[h, row] *= share
            line, modes = jacobians[h, row], region_modes[region_of[h, row]]
            for column in range(6):
                line[column] *= share
            nx, ny, nz = line[3], line[4], line[5]
            for m in range(mode_count):
                line[6 + m] = nx * modes[0, m] + ny * modes[1, m] + nz * modes[2, m]
    return jacobians, means, totals, rows
