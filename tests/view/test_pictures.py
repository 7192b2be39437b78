import os
import re
import subprocess
import sys
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
import pyvista as pv
from PIL import Image, ImageColor, ImageSequence

from navlib import NavlibError, view
from navlib.view import style
from navlib.view.overlay import crossings, paint_overlay
from navlib.view.parts import DrawnModel
from navlib.view.scene import Scene
from navlib.view.screen import new_plotter
from navlib.view.window import Window

SIZE = (480, 320)
TUMOUR_MM = 24


def pixels(picture):
    return np.asarray(picture.convert("RGB"), int)


def alarmed(picture):
    return (np.abs(pixels(picture) - ImageColor.getrgb(style.ALARM)).max(axis=2) < 20).mean() > 0.05


def amber(picture):
    red, green, blue = np.moveaxis(pixels(picture), 2, 0)
    return (red > 1.25 * green) & (green > 3 * blue) & (green > 0.6 * red) & (red > 50)


def tumour_by_the_scale_bar(picture, canvas, columns):
    """Its diameter in mm, read off the picture as a user would."""
    words, box = next(entry for entry in canvas.written if entry[0].partition(" mm")[0].isdigit())
    below = pixels(picture)[round(box.bottom) + 2 : round(box.bottom + 1.3 * canvas.em), columns]
    bar = (below == ImageColor.getrgb(style.TEXT)).all(axis=2).sum(axis=1).max()
    area = amber(picture)[: round(box.top) - 4, columns].sum()
    return 2 * np.sqrt(area / np.pi) * float(words.split()[0]) / bar


def overlaps(canvas):
    return [(a, b) for (a, one), (b, other) in combinations(canvas.written, 2) if one.meets(other)]


def test_the_overlay_is_to_scale_and_marks_distrust(case):
    canvas = paint_overlay(Scene(DrawnModel(case.organ), replace(case.result, given=None)))
    assert tumour_by_the_scale_bar(canvas.image, canvas, np.s_[:780]) == pytest.approx(TUMOUR_MM, rel=0.08)
    doubted = paint_overlay(Scene(DrawnModel(case.organ), case.doubted))
    assert (alarmed(canvas.image), alarmed(doubted.image), overlaps(canvas), overlaps(doubted)) == (False, True, [], [])


def test_a_cut_through_a_sphere_is_its_circle():
    sphere = pv.Icosphere(50, (0, 0, 30), 4)
    segments = crossings(np.asarray(sphere.points), sphere.regular_faces)
    assert np.allclose(np.linalg.norm(segments, axis=2), 40, atol=0.1)
    assert np.linalg.norm(np.diff(segments, axis=1), axis=2).sum() == pytest.approx(2 * np.pi * 40, rel=0.005)


def test_where_nothing_renders_the_overlay_is_still_drawn_and_the_viewer_says_why_not(case, tmp_path):
    case.result.save(tmp_path / "a.result")
    program = (
        "import navlib, navlib.view; result = navlib.Registration.load('a.result'); "
        "navlib.view.save_picture(result, 'overlay.png'); navlib.view.Viewer(result).save('viewer.png')"
    )
    no_driver = {name: value for name, value in os.environ.items() if name != "DISPLAY"}
    no_driver |= {"VTK_DEFAULT_OPENGL_WINDOW": "vtkEGLRenderWindow", "__EGL_VENDOR_LIBRARY_FILENAMES": "absent.json"}
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, env=no_driver, capture_output=True, text=True)
    assert done.returncode == 1 and "MissingExtraError: Drawing without a display needs EGL" in done.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.result", "overlay.png"]


def test_the_viewers_scale_bar_stays_true_on_zoom(case):
    viewer = view.Viewer(case.result, layers={"tumours"}, panes=[view.Pane()], size=(640, 400))
    with Window(viewer, off_screen=True, sliders=False) as window:
        window.picture()
        camera = window.plotter.renderers[0].camera
        camera.focal_point = case.result.warp(case.tumour)
        for zoom in (1, 2.7, 1.7):
            camera.zoom(zoom)
            measured = tumour_by_the_scale_bar(window.picture(), window.hud.canvas, np.s_[190:])
            assert measured == pytest.approx(TUMOUR_MM, rel=0.06)


def test_a_drawing_lives_in_the_users_plotter_and_leaves_it_as_it_was(case):
    plotter = new_plotter(True, shape=(1, 2), window_size=(800, 360))
    plotter.add_mesh(pv.Cube(), color="grey")
    plotter.subplot(0, 1)
    centre = case.result.warp(case.organ.centre)
    beside = case.result.warp(case.tumour) - centre
    plotter.camera_position = [centre + np.cross(beside, (0, 0, 9)), centre, (0, 0, 1)]
    plotter.camera.clipping_range = (1, 5000)

    def picture():
        plotter.render()
        return Image.fromarray(plotter.screenshot())

    empty = picture()
    drawing = view.Drawing(plotter, case.result, layers={"tumours"})
    assert tumour_by_the_scale_bar(picture(), drawing._hud.canvas, np.s_[400:]) == pytest.approx(TUMOUR_MM, rel=0.08)
    assert not alarmed(picture())
    drawing.update(case.doubted, layers=())
    assert alarmed(picture()) and np.array_equal(pixels(picture())[:, :400], pixels(empty)[:, :400])
    drawing.remove()
    assert picture() == empty
    plotter.close()


def test_a_gif_plays_a_sequence_and_marks_its_lost_frames(case, tmp_path, capfd):
    empty = replace(case.result, reason="The frame shows too few points.", given=None)
    viewer = view.Viewer([empty, case.result, case.doubted], size=SIZE)
    viewer.save(tmp_path / "play.gif")
    assert [alarmed(frame) for frame in ImageSequence.Iterator(Image.open(tmp_path / "play.gif"))] == [
        True,
        False,
        True,
    ]
    assert (viewer.result, capfd.readouterr()) == (case.result, ("", ""))


def test_a_gif_of_one_result_moves_the_slider(case, tmp_path, monkeypatch):
    monkeypatch.setattr("navlib.view.viewer.STEPS_A_STAGE", 1)
    view.Viewer(case.result, layers={"tumours"}, panes=[view.Pane()], size=SIZE).save(tmp_path / "slide.gif")
    frames = ImageSequence.Iterator(Image.open(tmp_path / "slide.gif"))
    first, rigid, deformed = (np.argwhere(amber(frame)[:, 190:]).mean(axis=0) for frame in frames)
    assert np.linalg.norm(first - rigid) > 5 > np.linalg.norm(rigid - deformed)


def test_an_untrusted_result_in_any_pane_raises_the_banner(case):
    panes = [view.Pane("Before", result=case.doubted), view.Pane()]
    with Window(view.Viewer(case.result, panes=panes, size=(640, 400)), off_screen=True) as window:
        assert alarmed(window.picture()) and not overlaps(window.hud.canvas)


def test_mistakes_are_named(case, tmp_path):
    lattice = replace(case.organ.lattice, nodes=case.organ.lattice.nodes + 1)
    for message, call in {
        "is a str": lambda: view.Viewer("a.result"),
        "is a Organ": lambda: view.save_picture(case.organ, tmp_path / "a.png"),
        "no results": lambda: view.Viewer([]),
        "no layer 'liver'": lambda: view.Viewer(case.result, layers=["liver"]),
        "out of range": lambda: view.Viewer(case.result, size=(10**6, 500)),
        r"End the name in \.png$": lambda: view.save_picture(case.result, tmp_path / "liver.stl"),
        "does not move": lambda: view.Viewer(case.organ).save(tmp_path / "a.gif"),
        "different organs": lambda: Scene(DrawnModel(replace(case.organ, lattice=lattice)), case.result),
    }.items():
        with pytest.raises(NavlibError, match=message):
            call()
    assert not list(tmp_path.iterdir())


def test_the_manuals_example_runs(case, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (Path(__file__).parents[2] / "docs" / "viewer.md").read_text(encoding="utf-8")
    (example,) = re.findall(r"(?s)```python\n(.*?)```", page)
    exec(example, {"result": case.result, "next_result": case.doubted, "tumour": pv.Icosphere(9, case.tumour)})
    assert [alarmed(Image.open(name)) for name in ("overlay.png", "result.png", "mine.png")] == [False, False, True]
