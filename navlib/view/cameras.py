"""Where a pane is, and what it looks at."""

from vtkmodules.vtkRenderingCore import vtkRenderer

from navlib.arrays import Floats
from navlib.view.canvas import Box
from navlib.view.scene import framed

DISTANCE_MM = 2_000.0


def camera_state(renderer: vtkRenderer) -> tuple[object, ...]:
    camera = renderer.GetActiveCamera()
    lens = camera.GetParallelProjection(), camera.GetParallelScale(), camera.GetViewAngle()
    return camera.GetPosition(), camera.GetFocalPoint(), camera.GetViewUp(), *lens


def fit_viewport(renderer: vtkRenderer, pane: Box, whole: Box) -> None:
    width, height = whole.width, whole.height
    renderer.SetViewport(pane.left / width, 1 - pane.bottom / height, pane.right / width, 1 - pane.top / height)


def aim(renderer: vtkRenderer, points: Floats, axes: Floats, pane: Box, em: float) -> None:
    """Fill the pane below its heading. The projection is parallel, so that a scale bar holds at every depth."""
    centre, zoom = framed(points, axes, pane.width - 3 * em, pane.height - 5.8 * em)
    centre = centre + axes[1] * 1.5 * em / zoom
    camera = renderer.GetActiveCamera()
    camera.SetFocalPoint(*centre)
    camera.SetPosition(*(centre + DISTANCE_MM * axes[2]))
    camera.SetViewUp(*axes[1])
    camera.ParallelProjectionOn()
    camera.SetParallelScale(pane.height / 2 / zoom)
    camera.SetClippingRange(1, 2 * DISTANCE_MM)
