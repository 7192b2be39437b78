import json

import numpy as np
import pytest
import pyvista as pv

import navlib
from navlib import poses
from navlib.simulation.sampling import sample_inside
from navlib.transform.warp import Warp


@pytest.mark.parametrize("outside", [-3, 0, 10, 40, 500])
def test_unwarp_inverts_warp(liver, result, outside):
    points = (liver.solid.vertices + outside * liver.solid.normals)[::20]
    np.testing.assert_allclose(result.unwarp(result.warp(points)), points, atol=1e-4)


def test_unwarp_prefers_tissue_where_the_air_between_lobes_folds(liver):
    nodes = liver.lattice.nodes - liver.centre
    angle, reach = nodes[:, 0] / 90, 90 + nodes[:, 1]  # curl the organ until its ends nearly meet
    curled = np.column_stack([reach * np.sin(angle), reach * np.cos(angle) - 90, nodes[:, 2]])
    warp = Warp(liver.lattice, curled - nodes, np.eye(4), liver.tissue)
    points = sample_inside(liver.solid, 3000, 0)
    points = points[points[:, 1] - liver.centre[1] > -60]
    np.testing.assert_allclose(warp.inverse(warp.forward(points)), points, atol=1e-4)


def test_fault_moves_only_its_own_points_any_points_move_alike_in_any_company(liver, result):
    points = sample_inside(liver.solid, 155_000, 0)
    moved = result.warp(points)
    np.testing.assert_allclose(result.warp(points[7]), moved[7])
    np.testing.assert_allclose(result.warp(points[:6].reshape(2, 3, 3).tolist()), moved[:6].reshape(2, 3, 3))
    assert result.warp([]).shape == result.unwarp([]).shape == (0, 3)
    assert result.covariance(points[7]).shape == (3, 3)
    with pytest.raises(navlib.NavlibError, match="NaN"):
        result.warp([0, 0, np.nan])


def test_a_mesh_is_copied_with_its_data_but_not_its_old_normals(liver, result):
    mesh = pv.Sphere(radius=10, center=liver.centre)
    mesh["label"] = np.arange(mesh.n_points)
    before = mesh.copy()
    moved = result.warp(mesh)
    assert mesh == before
    assert moved.point_data.keys() == ["label"]
    np.testing.assert_allclose(moved.points, result.warp(np.array(mesh.points)))
    np.testing.assert_allclose(result.unwarp(moved).points, mesh.points, atol=1e-4)


def test_rigid_is_the_closest_rigid_motion(liver, result):
    points = sample_inside(liver.solid, 5000, 0)
    closest = poses.best_fit(points, result.warp(points))
    assert np.linalg.norm(poses.apply(closest - result.rigid, points), axis=1).mean() < 0.5


def test_ellipsoids_cover_the_truth_without_being_huge(liver, operate):
    distances, predicted, errors = [], [], []
    for case in (operate(seed, visible=visible) for seed in range(8) for visible in (0.25, 0.4)):
        result = navlib.register(liver, case.cloud)
        covariance, error = result.covariance(case.targets), result.warp(case.targets) - case.truth(case.targets)
        distances.append(np.vecdot(error, np.linalg.solve(covariance, error[..., None])[..., 0]))
        predicted.append(np.sqrt(np.trace(covariance, axis1=1, axis2=2)))
        errors.append(np.linalg.norm(error, axis=1))
    assert 0.88 < np.mean(np.array(distances) < 7.815) < 0.995
    assert np.mean(predicted) < 2 * np.mean(errors)


def test_the_hidden_side_is_less_certain(liver, case, result):
    seen = np.isin(np.arange(len(liver.solid.vertices)), liver.solid.faces[case.seen.seen])[::50]
    radii = result.error_radius(liver.solid.vertices[::50])
    assert radii[~seen].mean() > 1.3 * radii[seen].mean()


def test_the_radius_holds_95_percent_of_the_gaussian(case, result):
    draws = np.random.default_rng(0).normal(size=(3, 20_000))
    lengths = np.linalg.norm(np.linalg.cholesky(result.covariance(case.targets)) @ draws, axis=1)
    np.testing.assert_allclose(np.mean(lengths < result.error_radius(case.targets)[:, None], axis=1), 0.95, atol=0.008)


def test_clearance_of_a_tumour_matches_vtk(liver, result):
    tumour = pv.Sphere(radius=12, center=liver.centre)
    centre = result.warp(liver.centre)
    for tip in centre + np.array([[30, 0, 0], [0, 3, 0]]):
        clearance = result.clearance(tip, tumour)
        reference = pv.PolyData(tip[None]).compute_implicit_distance(result.warp(tumour))["implicit_distance"][0]
        assert clearance.distance == pytest.approx(reference, abs=1e-3)
        assert clearance.bound == pytest.approx(result.error_radius(result.unwarp(clearance.nearest)), rel=0.2)
    assert clearance.distance < 0


def test_clearance_knows_the_inside_of_a_badly_wound_tumour(liver, result):
    ball = pv.Sphere(radius=10, center=liver.centre)
    faces = ball.regular_faces.copy()
    faces[::2] = faces[::2, ::-1]
    tumour = pv.PolyData.from_regular_faces(ball.points, faces)
    assert result.clearance(result.warp(liver.centre), tumour).distance == pytest.approx(-10, abs=2)


def test_clearance_of_a_centre_line_and_of_points(liver, result):
    ends = liver.centre + np.array([[-5.0, 0, 0], [5, 0, 0]])
    middle, half = result.warp(ends).mean(axis=0), np.linalg.norm(np.diff(result.warp(ends), axis=0)) / 2
    assert result.clearance(middle, pv.Line(*ends)).distance == pytest.approx(0, abs=1e-3)
    assert result.clearance(middle, ends).distance == pytest.approx(half)


def test_capturing_the_next_view_helps_more_than_other_unseen_patches(liver, operate):
    case = operate(1, visible=0.22)
    result = navlib.register(liver, case.cloud)
    target = liver.probes[result.error_radius(liver.probes).argmax()]
    view, surface = result.next_view(target), case.truth(liver.solid.vertices[::4])

    def radius_after(centre):
        patch = surface[np.linalg.norm(surface - centre, axis=1) < view["radius"]]
        return navlib.register(liver, np.vstack([case.cloud, patch]), initial=result.rigid).error_radius(target)

    others = [radius_after(centre) for centre in case.truth(liver.samples.points[:9])]
    assert radius_after(view["centre"]) < min(np.median(others), 0.8 * result.error_radius(target))
    assert view["expected_error_after"] < view["expected_error_now"]


def test_the_summary_is_plain_json(result):
    assert json.loads(json.dumps(result.summary(), allow_nan=False))["rigid"] == result.rigid.tolist()
