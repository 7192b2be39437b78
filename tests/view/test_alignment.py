from types import SimpleNamespace

import numpy as np
import pytest
import pyvista as pv
from PIL import Image

from navlib import NavlibError, view
from navlib.view import alignment

ORGAN, TUMOUR = pv.Icosphere(radius=80), pv.Icosphere(radius=12)
POSE = pv.Transform().rotate_y(70).translate((300, -500, 90)).matrix


def to_patient(points):
    return points @ POSE[:3, :3].T + POSE[:3, 3]


def scene(trusted):
    """Seen from the front, the deformation moves the tumour 30 mm to the right of the screen."""
    result = SimpleNamespace(
        rigid=POSE, warp=lambda points: to_patient(points + np.array([30, 0, 0])), trusted=trusted, reason="Ambiguous."
    )
    capture = to_patient(ORGAN.points[ORGAN.points[:, 1] < -40])
    return view.before_and_after(result, view.Anatomy(ORGAN, tumours=TUMOUR), capture, off_screen=True)


@pytest.mark.parametrize("trusted", [True, False])
def test_panes_show_the_motion_and_the_banner_shows_distrust(tmp_path, capfd, trusted):
    plotter = scene(trusted)
    pixels_per_mm = alignment.WINDOW[1] / 2 / plotter.camera.parallel_scale
    view.save_picture(plotter, tmp_path / "scene.png")
    assert capfd.readouterr() == ("", "")
    columns = []
    for pane in np.hsplit(np.asarray(Image.open(tmp_path / "scene.png"), int), 2):
        assert ((pane == pv.Color(alignment.ALARM).int_rgb).all(axis=2).mean() > 0.01) != trusted
        _, green, blue = np.moveaxis(pane[200:500], 2, 0)
        columns.append(np.median(np.nonzero(green - blue > 50)[1]))
    assert (columns[1] - columns[0]) / pixels_per_mm == pytest.approx(30, abs=3)


def test_a_picture_that_cannot_be_made_names_the_cause(tmp_path, monkeypatch):
    plotter = scene(True)
    with pytest.raises(NavlibError, match="PNG"):
        view.save_picture(plotter, tmp_path / "liver.stl")
    monkeypatch.setattr("navlib.view.screen.has_display", lambda: False)
    monkeypatch.setattr("navlib.view.screen.find_library", lambda name: None)
    with pytest.raises(NavlibError, match="EGL"):
        view.save_picture(plotter, tmp_path / "scene.png")
    plotter.close()
    assert not list(tmp_path.iterdir())
