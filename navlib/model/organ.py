"""A patient's organ, prepared for registration."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from navlib.arrays import Floats, Indices, Mask
from navlib.errors import NavlibError
from navlib.io.arguments import checked_points
from navlib.io.files import FilePath
from navlib.io.structures import Structure
from navlib.model import storage
from navlib.model.anatomy import find_anatomy
from navlib.model.expectations import Expectations
from navlib.model.modes import Modes, reduce_body
from navlib.model.samples import Samples, sample_surface
from navlib.simulation.anatomy import Anatomy
from navlib.simulation.lattice import Lattice, embed
from navlib.simulation.solid import Solid

if TYPE_CHECKING:
    import pyvista as pv

FULL_CELLS = 2_000  # the lattice divides the volume into this many cubes: 9 mm for a typical liver
PROBE_COUNT = 64
ZONE_COUNT = 200
NEARNESS_MM = 30.0
SMALL_LIVER_MM3 = 1e6  # the method's lengths shrink with any organ that is smaller


@dataclass(frozen=True, eq=False, repr=False)
class Organ:
    """A pre-operative model, as `navlib.prepare` returns it. It never changes, so threads may share it.

    Attributes:
        solid: The voxels and the closed surface, for simulation.
        rigid: Whether it was declared not to deform, as a bone.

    Example:
        >>> organ.save("patient.organ")
        >>> organ = navlib.Organ.load("patient.organ")
    """

    solid: Solid
    lattice: Lattice
    samples: Samples
    modes: Modes
    learned: dict[str, NDArray[Any]] = field(default_factory=dict)  # the arrays of its own completer, if it has one
    stored_structures: dict[str, Structure] = field(default_factory=dict)
    expectations: Expectations | None = None
    rigid: bool = False

    @classmethod
    def from_solid(cls, solid: Solid) -> "Organ":
        lattice = embed(solid, (solid.volume / FULL_CELLS) ** (1 / 3))
        scale = min(solid.volume / SMALL_LIVER_MM3, 1.0) ** (1 / 3)
        samples = sample_surface(solid, lattice, scale)
        return cls(solid, lattice, samples, reduce_body(lattice, samples, scale))

    @classmethod
    def load(cls, path: FilePath) -> "Organ":
        """Read a file that `save` wrote.

        Args:
            path: The organ file.
        """
        return cls(*storage.read_organ(path))

    def save(self, path: FilePath) -> None:
        """Write one file, by convention *.organ.

        Args:
            path: Where to write it.
        """
        storage.write_arrays(path, storage.FORMAT, self.arrays())

    def arrays(self) -> dict[str, Any]:
        """What its file holds."""
        return storage.organ_arrays(*(getattr(self, each.name) for each in fields(self)))

    def __repr__(self) -> str:
        return f"<Organ of {self.solid.volume / 1000:.0f} ml>"

    @property
    def scale(self) -> float:
        """What the method's lengths, which suit a liver, are multiplied by for this organ."""
        return self.modes.scale

    @property
    def surface(self) -> "pv.PolyData":
        """The repaired surface, in the model's frame."""
        import pyvista as pv

        return pv.PolyData.from_regular_faces(self.solid.vertices.astype(float), self.solid.faces.astype(int))

    @property
    def structures(self) -> "Mapping[str, pv.PolyData]":
        """Its tumours, vessels and points by name, in the model's frame. It is read-only: `prepare` stores them."""
        return MappingProxyType({name: structure.mesh() for name, structure in self.stored_structures.items()})

    @cached_property
    def anatomy(self) -> Anatomy | None:
        """A liver's axes, landmarks and attachments, in the model's frame. None for any other shape."""
        return find_anatomy(self.solid, self.stored_structures)

    def contains(self, points: ArrayLike) -> Mask:
        """Which points of the model's frame lie inside the organ.

        Args:
            points: One point, an array with x, y and z along its last axis, or a mesh.
        """
        points = checked_points(points)
        return self.solid.contains(points.reshape(-1, 3)).reshape(points.shape[:-1])

    @cached_property
    def centre(self) -> Floats:
        return self.probes.mean(axis=0)

    @cached_property
    def probes(self) -> Floats:
        """A few points that stand for the whole volume."""
        filled = np.cumsum(self.lattice.fill.sum(axis=1))
        # Steps of the golden ratio do not fall in step with the lattice's rows.
        cells = np.searchsorted(filled, filled[-1] * (np.arange(0.5, PROBE_COUNT) * (5**0.5 - 1) / 2 % 1))
        return self.lattice.nodes[self.lattice.cells[cells]].mean(axis=1)

    @cached_property
    def tissue(self) -> Floats:
        """Points on the surface and all through the inside."""
        lattice = self.lattice
        inner = lattice.nodes[lattice.cells[lattice.fill.min(axis=1) > 0.5, 0]] + lattice.spacing / 2
        return np.vstack([self.samples.points, inner])

    @cached_property
    def zones(self) -> Indices:
        """For each region, the nearest of a few places about 20 mm apart: stylus lines fill these, as cameras do."""
        oriented = (
            np.hstack([self.samples.points, 5 * self.scale * self.samples.normals])[: self.samples.region_count]
            - np.r_[self.centre, 0, 0, 0]
        )
        centres = oriented[:ZONE_COUNT]
        return np.argmin(np.vecdot(centres, centres) - 2 * oriented @ centres.T, axis=1)

    @cached_property
    def zone_nearness(self) -> Floats:
        """(nodes, zones) a Gaussian of the distance from each node of the lattice to each zone's centre."""
        nodes, centres = self.lattice.nodes - self.centre, self.samples.points[:ZONE_COUNT] - self.centre
        squared = np.vecdot(nodes, nodes)[:, None] + np.vecdot(centres, centres) - 2 * nodes @ centres.T
        return np.exp(-squared / (2 * (self.scale * NEARNESS_MM) ** 2)).astype(np.float32) + np.float32(1e-20)

    def distance_outside(self, points: Floats) -> Floats:
        """Roughly how far each point of the model's frame lies outside the organ, and 0 for one inside."""
        distances, outside = np.zeros(len(points)), ~self.solid.contains(points)
        nearest = self.samples.points[self.samples.nearest(points[outside])]
        distances[outside] = np.linalg.norm(points[outside] - nearest, axis=1)
        return distances

    @cached_property
    def diagonals(self) -> Indices:
        """(2, 4, cells) the nodes at the ends of the diagonals of the cells that hold much tissue."""
        corners = self.lattice.cells[self.lattice.fill.mean(axis=1) > 0.3].T
        return np.stack([corners[:4], corners[:3:-1]])

    @cached_property
    def probe_modes(self) -> Floats:
        return self.modes_at(self.probes)

    @cached_property
    def region_modes(self) -> Floats:
        return self.modes_at(self.samples.points[: self.samples.region_count])

    def modes_at(self, points: Floats) -> Floats:
        """(points, 3, modes) how each mode moves each point."""
        interpolation = self.lattice.interpolation(points).astype(np.float32)
        return (interpolation @ self._node_modes).reshape(len(points), 3, len(self.modes.shapes))

    @cached_property
    def _node_modes(self) -> Floats:
        return np.ascontiguousarray(self.modes.shapes.transpose(1, 2, 0)).reshape(len(self.lattice.nodes), -1)


def checked_organ(organ: object) -> Organ:
    if not isinstance(organ, Organ):
        raise NavlibError(
            f"The organ is a {type(organ).__name__}. Give what navlib.prepare or navlib.Organ.load returns."
        )
    return organ
