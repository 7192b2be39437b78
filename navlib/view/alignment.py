"""The organ over its capture, before and after it is deformed."""

from __future__ import annotations

import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pyvista as pv

from navlib import poses
from navlib.arrays import Floats
from navlib.io.meshes import vtk_messages

if TYPE_CHECKING:
    from navlib import Registration

# Yellow, blue and white stay apart in every common kind of colour blindness.
BACKGROUND, TEXT, ALARM = "#12161d", "#e8ecf2", "#d55e00"
ORGAN, CAPTURE, TUMOUR, TRUTH = "#d98f7a", "#3fd0a8", "#f0c93a", "#ffffff"
VEINS = ["#56b4e9", "#3d6fd6"]
WINDOW = (1600, 760)
DRAWN_POINTS = 5000


@dataclass(frozen=True)
class Anatomy:
    """Pre-operative meshes, in the model's frame."""

    organ: pv.DataSet
    vessels: pv.DataSet | None = None
    tumours: pv.DataSet | None = None


def before_and_after(
    result: Registration,
    anatomy: Anatomy,
    capture: Floats,
    *,
    true_tumours: pv.DataSet | None = None,
    captions: tuple[str, str] = ("", ""),
    off_screen: bool = False,
) -> pv.Plotter:
    """Two linked panes in the patient's frame: the rigid alignment, and the deformed one.

    `capture` and `true_tumours` are in the patient's frame. An untrusted result gets a banner across both panes.
    """
    with vtk_messages():  # VTK looks for a display even when it is told to need none
        plotter = pv.Plotter(
            shape=(1, 2), window_size=list(WINDOW), off_screen=off_screen, border=False, title="navlib"
        )
    plotter.set_background(BACKGROUND)
    moves: list[Callable[[Floats], Floats]] = [lambda points: poses.apply(result.rigid, points), result.warp]
    for pane, (title, move) in enumerate(zip(("Rigid alignment", "Elastic registration"), moves, strict=True)):
        plotter.subplot(0, pane)
        _draw(plotter, anatomy, move, capture, true_tumours)
        _write(plotter, title, (0.5, 0.94), 26, bold=True)
        _write(plotter, captions[pane], (0.5, 0.885), 20)
        if not result.trusted:
            _banner(plotter, result.reason)
    layers = [(0, "organ", ORGAN), (0, "capture", CAPTURE)]
    layers += [(0, "vessels", VEINS[0])] * (anatomy.vessels is not None)
    layers += [(1, "estimated tumours", TUMOUR)] * (anatomy.tumours is not None)
    layers += [(1, "true tumours (mesh)", TRUTH)] * (true_tumours is not None)
    _legend(plotter, layers)
    plotter.link_views()
    _face_the_capture(plotter, moves[0](np.asarray(anatomy.organ.points)), capture, up=result.rigid[:3, 2])
    return plotter


def _draw(
    plotter: pv.Plotter,
    anatomy: Anatomy,
    move: Callable[[Floats], Floats],
    capture: Floats,
    true_tumours: pv.DataSet | None,
) -> None:
    def moved(mesh: pv.DataSet) -> pv.DataSet:
        mesh = mesh.copy()
        mesh.points = move(np.asarray(mesh.points))
        return mesh

    plotter.add_mesh(moved(anatomy.organ), color=ORGAN, opacity=0.32, smooth_shading=True, ambient=0.45, culling="back")
    if anatomy.vessels is not None:
        vessels = moved(anatomy.vessels)
        portal = vessels.point_data.get("portal", np.zeros(vessels.n_points))
        plotter.add_mesh(vessels, scalars=portal, cmap=VEINS, clim=(0, 1), show_scalar_bar=False, smooth_shading=True)
    if anatomy.tumours is not None:
        plotter.add_mesh(moved(anatomy.tumours), color=TUMOUR, smooth_shading=True, ambient=0.2, specular=0.3)
    if true_tumours is not None:
        plotter.add_mesh(true_tumours, color=TRUTH, style="wireframe", lighting=False)
    drawn = capture[:: -(-len(capture) // DRAWN_POINTS)]
    plotter.add_points(np.asarray(drawn, float), color=CAPTURE, point_size=2, lighting=False)


def _write(
    plotter: pv.Plotter, words: str, place: tuple[float, float], size: int, colour: str = TEXT, bold: bool = False
) -> pv.Text:
    """Centre text on a place that is given in shares of the pane."""
    text = pv.Text(words, position=place)
    style = text.prop
    style.color, style.font_size, style.bold = colour, size, bold
    style.justification_horizontal = style.justification_vertical = "center"
    text.GetPositionCoordinate().SetCoordinateSystemToNormalizedViewport()
    plotter.add_actor(text)
    return text


def _banner(plotter: pv.Plotter, reason: str) -> None:
    lines = ["UNTRUSTED: DO NOT NAVIGATE", *textwrap.wrap(reason, 64)]
    style = _write(
        plotter, "\n".join(["", *(f"   {line}   " for line in lines), ""]), (0.5, 0.2), 19, "white", True
    ).prop
    style.SetBackgroundColor(pv.Color(ALARM).float_rgb)
    style.SetBackgroundOpacity(1.0)


def _legend(plotter: pv.Plotter, layers: list[tuple[int, str, str]]) -> None:
    for pane in (0, 1):
        plotter.subplot(0, pane)
        entries = [(name, colour) for side, name, colour in layers if side == pane]
        for n, (name, colour) in enumerate(entries, 1):
            _write(plotter, name, (n / (len(entries) + 1), 0.04), 19, colour, bold=True)


def _face_the_capture(plotter: pv.Plotter, organ: Floats, capture: Floats, up: Floats) -> None:
    centre = organ.mean(axis=0)
    towards = np.median(capture, axis=0) - centre
    # Halfway between the capture and the level keeps the organ upright, and never looks along `up`.
    towards -= 0.5 * (towards @ up) * up
    towards /= np.linalg.norm(towards).clip(1e-9)
    right = np.cross(up, towards)
    axes = np.array([right, np.cross(towards, right)]) / np.linalg.norm(right).clip(1e-9)
    seen = (organ - centre) @ axes.T
    centre = centre + (seen.min(axis=0) + seen.max(axis=0)) / 2 @ axes
    plotter.camera_position = np.array([centre + 1000 * towards, centre, up]).tolist()
    plotter.enable_parallel_projection()
    width, height = np.ptp(seen, axis=0)
    plotter.camera.parallel_scale = max(0.58 * width * WINDOW[1] / (WINDOW[0] / 2), 0.72 * height)
    plotter.reset_camera_clipping_range()
