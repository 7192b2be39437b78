"""One actor, and the ways that it can look."""

import numpy as np
import pyvista as pv
import vtkmodules.vtkRenderingOpenGL2  # noqa: F401  (registers the mappers that draw)
from vtkmodules.vtkFiltersCore import vtkPolyDataNormals
from vtkmodules.vtkRenderingCore import vtkActor, vtkPolyDataMapper, vtkRenderer

from navlib import ops
from navlib.arrays import Floats, Indices
from navlib.io.structures import Structure

NEIGHBOURS = 16
_ROUND_AND_FACING = """
if (length(gl_PointCoord - 0.5) > 0.5) discard;
if (normalVCVSOutput.z < 0.0) normalVCVSOutput = -normalVCVSOutput;"""
_LIGHT, _POSITION = "//VTK::Light::Impl", "//VTK::PositionVC::Impl"  # places in VTK's shaders


class Shape:
    """One actor, whose triangles or lines stay while its points move. Without either, it is dots."""

    def __init__(self, renderer: vtkRenderer, colour: str, cells: Indices | None = None, dots: float = 0.15) -> None:
        self.cells, self._dots = cells, dots
        self.is_surface = cells is not None and cells.shape[1] == 3
        self.actor, self._mapper, self._normals = vtkActor(), vtkPolyDataMapper(), vtkPolyDataNormals()
        self.mesh, self.look = pv.PolyData(), self.actor.GetProperty()
        self._normals.SplittingOff()
        self._normals.ConsistencyOff()
        self.actor.SetMapper(self._mapper)
        self.look.SetColor(*pv.Color(colour).float_rgb)
        self.light(0.3)
        self.look.SetLighting(self.is_surface)
        self.resize(15)
        renderer.AddActor(self.actor)

    def resize(self, em: float) -> None:
        """Scale dots and lines with the size of the text."""
        self.look.SetPointSize(max(round(self._dots * em), 2))
        self.look.SetLineWidth(max(round(em / 16), 1))

    def light(self, ambient: float) -> None:
        self.look.LightingOn()
        self.look.SetAmbient(ambient)
        self.look.SetDiffuse(1 - ambient)

    def make_translucent(self, least: float, most: float, glint: float = 0.0) -> None:
        """Clear where the surface faces the eye, and denser at its outline, which `glint` whitens."""
        self.look.SetOpacity(0.5)
        self.look.BackfaceCullingOn()
        rim = "pow(1.0 - abs(normalVCVSOutput.z), 2.0)"
        colour = f"mix(gl_FragData[0].rgb, vec3(1.0), min({glint} * {rim}, 1.0))"
        glass = f"gl_FragData[0] = vec4({colour}, mix({least}, {most}, {rim}));"
        self.actor.GetShaderProperty().AddFragmentShaderReplacement(_LIGHT, True, f"{_LIGHT}\n{glass}", False)

    def bring_to_front(self) -> None:
        nearest = "gl_Position.z = -0.999 * gl_Position.w;"
        self.actor.GetShaderProperty().AddVertexShaderReplacement(_POSITION, True, f"{_POSITION}\n{nearest}", False)

    def shade_dots(self) -> None:
        """Light each dot by the normal of its neighbours' plane, so that a point cloud shows ridges and grooves."""
        points = np.asarray(self.mesh.points)
        around = points[ops.knn(points, points, min(NEIGHBOURS, len(points)))[1]]
        around -= around.mean(axis=1, keepdims=True)
        self.mesh.point_data.active_normals = np.linalg.eigh(around.mT @ around)[1][..., 0]
        self.look.LightingOn()
        shaders = self.actor.GetShaderProperty()
        shaders.AddFragmentShaderReplacement(_LIGHT, True, f"{_ROUND_AND_FACING}\n{_LIGHT}", False)

    def place(self, points: Floats, colours: Indices | None = None) -> None:
        self.mesh = (Structure.of_points(points) if self.cells is None else Structure(points, self.cells)).mesh()
        if self.is_surface:
            self._normals.SetInputData(self.mesh)
            self._mapper.SetInputConnection(self._normals.GetOutputPort())
        else:
            self._mapper.SetInputData(self.mesh)
        if colours is not None:
            self.mesh.point_data["colours"] = colours
