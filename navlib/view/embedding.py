"""A result inside a plotter of the user's own."""

from collections.abc import Collection

import pyvista as pv

from navlib import poses
from navlib.registration.result import Registration, checked_result
from navlib.view import style
from navlib.view.canvas import Box, Canvas
from navlib.view.hud import Hud, paint_labels, pixels_per_mm
from navlib.view.layers import USUAL, Layers, checked_layers, colour_scales
from navlib.view.parts import DrawnModel, Structures
from navlib.view.scene import DEFORMED, Scene


class Drawing:
    """Draws a result in the plotter's active pane, in the patient's frame: mm and LPS. The camera stays yours.

    The banner of an untrusted result is no layer, and cannot be switched off.

    Args:
        plotter: Your PyVista plotter.
        result: The registration to draw.
        structures: More meshes or points to draw, by name, in the model's frame.
        layers: The [layers](viewer.md#the-window) to draw. By default all but `uncertainty` and `completion`.

    Example:
        >>> plotter = pv.Plotter(off_screen=True)
        >>> drawing = navlib.view.Drawing(plotter, result, layers=["organ", "capture"])
        >>> drawing.remove()
    """

    def __init__(
        self,
        plotter: pv.Plotter,
        result: Registration,
        *,
        structures: Structures | None = None,
        layers: Collection[str] = USUAL,
    ) -> None:
        self._names = checked_layers(layers)
        self._model = DrawnModel(checked_result(result).organ, structures)
        self._layers = Layers(plotter.renderer)
        self._hud = Hud(plotter.renderer, self._paint, [plotter.renderer])
        self._plotter, self._trusted = plotter, result.trusted
        self.update(result)

    def update(self, result: Registration, layers: Collection[str] | None = None) -> None:
        """Show a newer result for the same organ, from the plotter's next render on.

        When the verdict changes it renders at once, so that no trusted picture outlasts its trust.

        Args:
            result: The newer registration.
            layers: Other layers to draw. By default they stay as they are.
        """
        self._names = self._names if layers is None else checked_layers(layers)
        self._scene = Scene(self._model, checked_result(result))
        self._layers.show(self._scene, DEFORMED, self._names)
        self._hud.stale = True
        if result.trusted != self._trusted:
            self._trusted = result.trusted
            self._plotter.render()

    def remove(self) -> None:
        """Take all that was drawn out of the plotter."""
        self._layers.remove()
        self._hud.remove()

    def _paint(self, canvas: Canvas) -> None:
        scene, renderer, pane, em = self._scene, self._layers.renderer, canvas.whole, canvas.em
        assert scene.result is not None
        if not scene.result.trusted:
            canvas.banner(scene.result.reason)
        if scales := colour_scales(scene, self._layers.drawn):
            left, top = pane.right - 18 * em, pane.bottom - (3.9 * len(scales) + 0.5) * em
            canvas.fill(
                Box(left - 0.6 * em, top - 0.5 * em, pane.right - 0.4 * em, pane.bottom - 0.4 * em), style.PANEL
            )
            for scale in scales:
                top = canvas.colour_bar(left, top, 17 * em, scale)
        zoom = pixels_per_mm(renderer, pane, poses.apply(scene.result.rigid, scene.model.organ.centre)[0])
        self._layers.resize(em, zoom)
        canvas.scale_bar(
            pane, zoom, "" if renderer.GetActiveCamera().GetParallelProjection() else " at the organ's centre"
        )
        paint_labels(canvas, renderer, pane, self._layers.labels(scene))
