import warnings
from dataclasses import replace

import numpy as np
import pytest
import pyvista as pv
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

import navlib
from navlib import view
from navlib.io.structures import Structure
from navlib.model.anatomy import find_anatomy, warn_of_frame
from navlib.model.anatomy.given import misplacement, recognise
from navlib.model.anatomy.template import Match
from navlib.simulation import phantom
from navlib.simulation.fields import Grid, carve
from navlib.simulation.solid import solidify

TURN, SHIFT = Rotation.from_rotvec((1.0, -2.0, 0.7)).as_matrix(), np.array([300.0, -500.0, 90.0])
HALF_TURN, MIRROR = np.diag([-1.0, -1.0, 1.0]), np.diag([-1.0, 1.0, 1.0])
GRID = Grid(6.0, np.full(3, -160.0), np.full(3, 160.0))


def degrees(a, b):
    return np.degrees(Rotation.from_matrix(a.T @ b).magnitude())


def gap(a, b):
    distances = cdist(a, b)
    return max(distances.min(axis=0).mean(), distances.min(axis=1).mean())


def parts(anatomy):
    return [anatomy.ridge, anatomy.falciform, anatomy.vena_cava, anatomy.bare_area, *anatomy.ligaments.values()]


def solid_of(mesh):
    return solidify(mesh.points, mesh.regular_faces)


def test_the_phantom_is_found_as_it_was_drawn(liver):
    anatomy = liver.anatomy
    assert not anatomy.mirrored and degrees(anatomy.axes, np.eye(3)) < 10
    assert all(cdist(points, liver.solid.vertices).min(axis=1).max() == 0 for points in parts(anatomy))
    assert np.abs(anatomy.falciform[:, 0] - 22).max() < 10 and (np.diff(anatomy.falciform[:, 2]) > -1).all()
    assert anatomy.ridge[0, 0] < -60 and anatomy.ridge[-1, 0] > 50 and anatomy.ridge[:, 1].max() < -20
    assert np.linalg.norm(np.diff(anatomy.ridge, axis=0), axis=1).max() < 5
    assert not liver.contains(anatomy.ridge - (0, 0, 4)).any()  # nothing lies under it
    axis = np.linspace(phantom.VENA_CAVA[:-1], phantom.VENA_CAVA[1:], 30).reshape(-1, 3)
    assert np.median(cdist(anatomy.vena_cava, axis).min(axis=1)) == pytest.approx(12.5, abs=2)
    assert (anatomy.bare_area.mean(axis=0) * (-1, 1, 1) > (10, 40, 15)).all()
    assert anatomy.ligaments["left_triangular"][:, 0].min() > 45
    assert anatomy.ligaments["right_triangular"][:, 0].max() < -45


@pytest.mark.parametrize("turn", [TURN, 0.8 * TURN @ MIRROR], ids=["turned", "mirrored and small"])
def test_the_anatomy_moves_with_the_liver(liver, turn):
    anatomy = find_anatomy(solidify(liver.solid.vertices @ turn.T + SHIFT, liver.solid.faces))
    assert anatomy.mirrored == (np.linalg.det(turn) < 0)
    assert np.allclose(anatomy.axes.T @ anatomy.axes, np.eye(3)) and np.linalg.det(anatomy.axes) > 0
    assert np.allclose(anatomy.axes[:, 1:], anatomy.directions[:, 1:])
    assert degrees(anatomy.directions, turn @ liver.anatomy.axes) < 8
    for found, expected in zip(parts(anatomy), parts(liver.anatomy), strict=True):
        assert gap((found - SHIFT) @ np.linalg.inv(turn).T, expected) < 5


def test_an_organ_from_a_file_has_the_same_anatomy(liver, tmp_path):
    liver.save(tmp_path / "liver.organ")
    loaded = navlib.Organ.load(tmp_path / "liver.organ").anatomy
    assert degrees(loaded.axes, liver.anatomy.axes) < 1
    assert all(gap(a, b) < 1 for a, b in zip(parts(loaded), parts(liver.anatomy), strict=True))


def test_a_liver_without_its_left_lateral_section():
    anatomy = find_anatomy(solid_of(GRID.contour(carve(phantom.standard_liver(GRID), 35 - GRID.xyz[0], 5))))
    assert not anatomy.mirrored and degrees(anatomy.axes, np.eye(3)) < 20


@pytest.mark.parametrize(
    "field",
    [
        GRID.ellipsoid((0, 0, 0), (90, 60, 45)),
        GRID.ellipsoid((0, 0, 0), (70, 50, 35), power=12),
        carve(GRID.ellipsoid((0, 0, 0), (60, 32, 25)), GRID.ellipsoid((5, 32, 6), (18, 20, 20)), 6),
        carve(GRID.ellipsoid((0, 0, 0), (100, 75, 60)), GRID.ellipsoid((0, 0, -55), (95, 75, 60)), 6),
        GRID.pipes([((0, 0, -110), np.array((0, 0, 110)), 24, 30), ((0, 0, 110), np.array((60, 20, 125)), 30, 26)], 12),
    ],
    ids=["ellipsoid", "box", "kidney", "dome", "bone"],
)
def test_other_shapes_have_none(field):
    assert find_anatomy(solid_of(GRID.contour(field))) is None


def test_only_a_mirror_or_a_half_turn_is_reported(liver):
    with warnings.catch_warnings(action="error"):
        for anatomy in (None, *(replace(liver.anatomy, axes=axes) for axes in (np.eye(3), TURN, -MIRROR))):
            warn_of_frame(anatomy)
    with pytest.warns(navlib.FrameWarning, match="half a turn"):
        warn_of_frame(replace(liver.anatomy, axes=HALF_TURN @ Rotation.from_rotvec((0.5, 0.2, 0)).as_matrix()))
    with pytest.warns(navlib.FrameWarning, match="mirrored"):
        warn_of_frame(replace(liver.anatomy, mirrored=True))


def test_the_command_warns_of_ras_read_as_lps_and_prepares_it_as_it_is(liver, run, monkeypatch):
    monkeypatch.setattr("navlib.pipeline.Organ.from_solid", lambda solid: replace(liver, solid=solid))
    (turned := liver.surface.scale((-1, -1, 1))).save("liver.ply")
    done = run("prepare", "liver.ply", "--out", "liver.organ")
    assert done.status == 0 and done.err.startswith("Warning: The liver lies half a turn") and "--space" in done.err
    assert navlib.Organ.load("liver.organ").surface.bounds == pytest.approx(turned.bounds, abs=2)


def test_given_lines_are_used_and_put_in_order(liver):
    front = liver.solid.vertices[liver.solid.normals[:, 1] < -0.5]
    line = front[cdist(np.linspace((-20, -10), (-10, 35), 10), front[:, ::2]).argmin(axis=1)]
    ridge = liver.anatomy.ridge[:60:3]
    shuffled = np.random.default_rng(0).permutation
    given = {"Falciform_Ligament": shuffled(line), "ridge 1": shuffled(ridge[:9]), "ridge 2": ridge[9:]}
    anatomy = find_anatomy(liver.solid, {name: Structure.of_points(points) for name, points in given.items()})
    assert np.array_equal(anatomy.falciform, line) and np.array_equal(anatomy.ridge, ridge)


@pytest.mark.parametrize("is_surface", [True, False])
def test_a_given_vena_cava_is_used_and_draws_the_upright(liver, is_surface):
    ends = np.array([(-5.0, 75.0, -60.0), (-5.0, 35.0, 120.0)])
    vessel = pv.Line(*ends).tube(radius=11, n_sides=12) if is_surface else pv.Line(*ends)
    anatomy = find_anatomy(liver.solid, {"InferiorVenaCava": Structure.of_mesh(vessel)})
    assert cdist(anatomy.vena_cava, np.linspace(*ends, 200)).min(axis=1).max() < 18
    course = (ends[1] - ends[0]) / np.linalg.norm(ends[1] - ends[0])
    assert np.arccos(anatomy.axes[:, 2] @ course) < 0.7 * np.arccos(liver.anatomy.axes[:, 2] @ course)


def test_misleading_structures_are_passed_over(liver):
    near, far = Structure.of_points(liver.centre[None]), Structure.of_points(np.full((3, 3), 900.0))
    given = {"tumour by the vena cava": near, "superior_vena_cava": near, "bridge": near, "portal": near, "IVC": far}
    assert recognise(given, liver.solid) == {}


def test_veins_favour_the_right_pose(liver):
    vessels = phantom.liver_phantom().vessels
    trees = (Structure.of_mesh(vessels.extract_points(vessels["portal"] == portal)) for portal in (0, 1))
    given = recognise(dict(zip(("hepatic_veins", "Portal vein"), trees, strict=True)), liver.solid)
    turns = np.eye(3), HALF_TURN, -MIRROR, MIRROR @ -HALF_TURN
    right, *wrong = (misplacement(given, Match(turn, liver.centre - turn @ liver.centre, 0.0)) for turn in turns)
    assert len(given) == 2 and right < min(wrong) - 0.5


def test_the_viewer_draws_it(liver, tmp_path):
    from PIL import Image, ImageColor

    from navlib.view import style

    counts = []
    for layers in (["organ"], ["organ", "anatomy"]):
        view.Viewer(liver, layers=layers, panes=[view.Pane()], size=(640, 400)).save(tmp_path / "liver.png")
        pane = np.asarray(Image.open(tmp_path / "liver.png").convert("RGB"), int)[:, 200:]
        counts.append(np.sum(np.abs(pane - ImageColor.getrgb(style.RIDGE)).max(axis=2) < 40))
    assert counts[0] == 0 and counts[1] > 100


def test_real_livers_that_set_the_parameters(data):
    errors = []
    with np.load(data / "anatomy.npz") as arrays:
        for name in sorted({key.split("__")[0] for key in arrays})[::12]:
            vertices, ridge, falciform = (arrays[f"{name}__{key}"] @ TURN.T for key in ("v", "ridge", "falciform"))
            anatomy = find_anatomy(solidify(vertices, arrays[f"{name}__f"]))
            assert not anatomy.mirrored
            errors.append((degrees(anatomy.axes, TURN), gap(anatomy.ridge, ridge), gap(anatomy.falciform, falciform)))
    assert (np.median(errors, axis=0) < (25, 8, 15)).all()


def test_real_organs_that_are_no_livers(data):
    from navlib.io.models import read_model_and_structures

    abdomen = data / "awkward/example_seg_fast_force_split.nii.gz"
    for path, label in ((data / "prostate/MR_model.ply", None), (abdomen, "spleen"), (abdomen, "kidney_right")):
        assert find_anatomy(solidify(*read_model_and_structures(path, label=label)[0])) is None
