"""An organ's tumours, vessels and points of interest, as plain arrays."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from navlib.arrays import Floats, Indices
from navlib.io.meshes import triangles
from navlib.io.targets import Target

if TYPE_CHECKING:
    import pyvista as pv


@dataclass(frozen=True, eq=False)
class Structure:
    """A surface, centre lines or points, in millimetres and LPS."""

    points: Floats
    cells: Indices  # (m, 3) triangles, (m, 2) line segments or (m, 1) points
    labels: tuple[str, ...] = ()  # of each point, if they have names

    @classmethod
    def of_points(cls, points: Floats, labels: tuple[str, ...] = ()) -> Structure:
        return cls(np.array(points, dtype=float), np.arange(len(points), dtype=np.int32)[:, None], labels)

    @classmethod
    def of_mesh(cls, mesh: pv.DataSet) -> Structure:
        surface = triangles(mesh)
        if surface.n_cells:
            cells = np.asarray(surface.regular_faces)
        else:
            surface = mesh.extract_surface(algorithm=None).triangulate(pass_lines=True)
            cells = surface.lines.reshape(-1, 3)[:, 1:]
        if not len(cells):
            return cls.of_points(mesh.points, tuple(map(str, mesh["label"])) if "label" in mesh.point_data else ())
        used, renumbered = np.unique(cells, return_inverse=True)
        return cls(np.array(surface.points[used], dtype=float), renumbered.reshape(cells.shape).astype(np.int32))

    @classmethod
    def of_target(cls, target: Target) -> Structure:
        if target.mesh is None:
            return cls.of_points(target.points, tuple(target.labels or ()))
        return cls.of_mesh(target.mesh)

    def mesh(self) -> pv.PolyData:
        """A new mesh. Points that have names carry them as the array `label`."""
        import pyvista as pv
        from vtkmodules.vtkCommonCore import vtkStringArray

        kind = ("verts", "lines", "faces")[self.cells.shape[1] - 1]
        mesh = pv.PolyData(self.points.copy(), **{kind: pv.CellArray.from_regular_cells(self.cells.astype(int))})  # type: ignore[arg-type]
        if self.labels:
            names = vtkStringArray()  # PyVista's own conversion takes only ASCII
            names.SetName("label")
            for label in self.labels:
                names.InsertNextValue(label)
            mesh.GetPointData().AddArray(names)
        return mesh
