import numpy as np
import pytest
import pyvista as pv
from PIL import ImageColor
from scipy.spatial.distance import pdist
from scipy.stats import chi2

from navlib import NavlibError, poses
from navlib.view import style
from navlib.view.parts import DrawnModel
from navlib.view.scene import DEFORMED, RIGID, Scene

# Machado, Oliveira and Fernandes (2009), at full severity, on linear RGB.
EYES = {
    "usual": np.eye(3),
    "protan": [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
    "deutan": [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
    "tritan": [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
}


def seen_by(eye, colours):
    return ((np.asarray(colours) / 255) ** 2.2 @ np.transpose(EYES[eye])).clip(0, 1)


@pytest.mark.parametrize("eye", EYES)
def test_colours_can_be_read_with_any_colour_vision(eye):
    for scale in (style.RESIDUAL, style.RADIUS, style.TRUE_ERROR):
        brightness = seen_by(eye, scale.colours(np.linspace(0, scale.top, 13))) @ (0.2126, 0.7152, 0.0722)
        assert (np.diff(brightness) > 0).all()
    kinds = [ImageColor.getrgb(colour) for colour in (style.TUMOUR, style.VESSELS[0], style.ELLIPSOID, style.TRUTH)]
    assert pdist(seen_by(eye, kinds) ** (1 / 2.2)).min() > 0.25


def test_structures_are_told_apart_by_name_and_then_by_form(liver, case):
    ball, pair = pv.Icosphere(5, case.tumour, 1), np.array([case.tumour, (900, 0, 0)])
    given = {"Liver_Tumor": ball, "inferior_vena_cava": ball, "gallbladder": ball, "tree": pv.Line(*pair), "dots": pair}
    model = DrawnModel(liver, given)
    assert [part.layer for part in model.parts] == ["tumours", "vessels", "others", "vessels", "tumours"]
    assert DrawnModel(liver, {"cystic_artery": ball}).parts[0].layer == "vessels"
    assert model.sites[0] == ["Liver_Tumor", "gallbladder", "dots 1"]  # the far dot has no error bound
    with pytest.raises(NavlibError, match="structure 'bad'"):
        DrawnModel(liver, {"bad": [[0, 0, np.nan]]})


@pytest.mark.parametrize("stage", [0, 0.3, 0.999999, 1])
def test_the_organ_only_turns_until_the_rigid_stage(case, stage):
    scene = Scene(DrawnModel(case.organ), case.result)
    vertices, placed = scene.model.surface.vertices, scene.place(scene.model.surface, stage)
    assert np.allclose(pdist(placed[::500]), pdist(vertices[::500]))
    assert np.allclose(placed, poses.apply(case.result.rigid, vertices), atol=0.01) == (stage > 0.9)


def test_residuals_are_vtks_distances_to_the_surface_drawn(case):
    scene, probes = Scene(DrawnModel(case.organ), case.result), pv.PolyData(case.result.capture[::30])
    rigid = case.organ.surface.transform(case.result.rigid, inplace=False)
    for stage, surface in ((RIGID, rigid), (DEFORMED, case.result.surface)):
        expected = np.abs(probes.compute_implicit_distance(surface)["implicit_distance"])
        assert np.allclose(scene.residuals(stage)[::30], expected, atol=1e-3)


def test_an_ellipsoid_is_the_95_percent_region(case):
    (centre,), (stretch,) = Scene(DrawnModel(case.organ), case.result).ellipsoids
    assert np.allclose(centre, case.result.warp(case.tumour), atol=1e-3)
    assert np.allclose(stretch.T @ stretch, chi2.ppf(0.95, 3) * case.result.covariance(case.tumour), atol=0.01)


def test_an_untrusted_result_states_no_error_radius(case):
    ((sure, _),), ((unsure, _),) = (
        Scene(DrawnModel(case.organ), result).labels for result in (case.result, case.doubted)
    )
    assert (sure, unsure) == (f"tumour (±{case.result.error_radius(case.tumour):.1f} mm)", "tumour")
