"""Completed clouds side by side, coloured by their distance from the true surface."""

from collections.abc import Sequence

import numpy as np
import pyvista as pv

from navlib.arrays import Floats
from navlib.view.screen import new_plotter
from navlib.view.style import BACKGROUND, TEXT

PANE = (480, 440)
MOST_COLUMNS = 5


def error_panels(panels: Sequence[tuple[str, Floats, Floats]], *, off_screen: bool = False) -> pv.Plotter:
    """Linked panes on one colour scale. Each panel is a title, points and their errors in mm.

    The camera frames the last panel, which should be the true shape.
    """
    rows = -(-len(panels) // MOST_COLUMNS)
    columns = -(-len(panels) // rows)
    plotter = new_plotter(off_screen, shape=(rows, columns), window_size=[PANE[0] * columns, PANE[1] * rows])
    plotter.set_background(BACKGROUND)
    # The middle panel by error sets the scale, so that one failed method does not flatten the colours of the rest.
    worst = [float(np.percentile(errors, 95)) for _, _, errors in panels]
    top = float(f"{np.median([error for error in worst if error > 1e-2] or [1.0]):.1g}")
    bar = {"title": "distance to the true surface, mm", "color": TEXT, "n_labels": 2, "fmt": "%.2g"}
    bar |= {"title_font_size": 15, "label_font_size": 15, "position_x": 0.15, "position_y": 0.02, "width": 0.7}
    for number, (title, points, errors) in enumerate(panels):
        plotter.subplot(*divmod(number, columns))
        plotter.add_points(
            np.asarray(points, float),
            scalars=errors,
            cmap="viridis",
            clim=(0, top),
            point_size=7 if len(points) <= 2048 else 4,
            render_points_as_spheres=True,
            ambient=0.45,
            show_scalar_bar=number == 0,
            scalar_bar_args=bar,  # type: ignore[arg-type]
        )
        plotter.add_text(title, position="upper_edge", font_size=9, color=TEXT)
    plotter.link_views()
    whole = panels[-1][1]
    centre = whole.mean(axis=0)
    thin, middle, _ = np.linalg.eigh(np.cov(whole.T))[1].T
    radius = np.linalg.norm(whole - centre, axis=1).max()
    plotter.camera_position = np.array([centre + 10 * radius * thin, centre, middle]).tolist()
    plotter.enable_parallel_projection()
    plotter.camera.parallel_scale = 1.05 * radius
    plotter.camera.clipping_range = (radius, 20 * radius)
    return plotter
