"""Completed clouds side by side, coloured by their distance from the true surface."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pyvista as pv

from navlib.arrays import Floats
from navlib.view import style
from navlib.view.canvas import Canvas
from navlib.view.hud import Hud, pixels_per_mm
from navlib.view.screen import new_plotter

PANE, EM = (480, 440), 14
MOST_COLUMNS = 5


def error_panels(panels: Sequence[tuple[str, Floats, Floats]], *, off_screen: bool = False) -> pv.Plotter:
    """Linked panes on one colour scale. Each panel is a title, points and their errors in mm.

    The camera frames the last panel, which should be the true shape.
    """
    rows = -(-len(panels) // MOST_COLUMNS)
    columns = -(-len(panels) // rows)
    plotter = new_plotter(off_screen, shape=(rows, columns), window_size=[PANE[0] * columns, PANE[1] * rows])
    plotter.set_background(style.BACKGROUND)
    # The middle panel by error sets the scale, so that one failed method does not flatten the colours of the rest.
    worst = [float(np.percentile(errors, 95)) for _, _, errors in panels]
    top = float(f"{np.median([error for error in worst if error > 1e-2] or [1.0]):.1g}")
    scale = style.Scale("Distance to the true surface, mm", top, style.COOL)
    for number, (title, points, errors) in enumerate(panels):
        plotter.subplot(*divmod(number, columns))
        plotter.add_points(
            np.asarray(points, float),
            scalars=scale.colours(errors),
            rgb=True,
            point_size=7 if len(points) <= 2048 else 4,
            render_points_as_spheres=True,
            ambient=0.45,
        )
        renderer = plotter.renderer
        Hud(renderer, partial(_paint, renderer, title, None if number else scale), [renderer])
    plotter.link_views()
    whole = panels[-1][1]
    centre = whole.mean(axis=0)
    thin, middle, _ = np.linalg.eigh(np.cov(whole.T))[1].T
    radius = np.linalg.norm(whole - centre, axis=1).max()
    plotter.camera_position = np.array([centre + 10 * radius * thin, centre, middle]).tolist()
    plotter.enable_parallel_projection()
    plotter.camera.parallel_scale = 1.15 * radius
    plotter.camera.clipping_range = (radius, 20 * radius)
    return plotter


def _paint(renderer: pv.Renderer, title: str, scale: style.Scale | None, canvas: Canvas) -> None:
    pane, canvas.em = canvas.whole, EM
    canvas.heading(pane, *title.partition("\n")[::2])
    canvas.scale_bar(pane, pixels_per_mm(renderer, pane))
    if scale:
        canvas.colour_bar(pane.right - 18 * EM, pane.bottom - 3.8 * EM, 17 * EM, scale)
