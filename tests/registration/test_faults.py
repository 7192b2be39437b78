"""A theatre's faults are corrected, widen the radii, or are named."""

from dataclasses import replace

import numpy as np
import pytest
import pyvista as pv

import navlib
from navlib import poses
from navlib.io.structures import Structure
from navlib.registration import Level, State
from navlib.registration.capture import Capture
from navlib.registration.terms.calibration import Mixture, SensorModel
from navlib.registration.terms.correspondence import Matches
from navlib.registration.terms.surface import _whitened_together
from navlib.registration.trust import suspicion
from navlib.simulation.camera import Camera
from navlib.simulation.sampling import random_pose, sample_inside, sample_surface, unit
from navlib.simulation.sensors import Sensor, capture
from navlib.simulation.simulator import Recipe, Simulator


def depth_image(liver, eye, target=None):
    camera = Camera.looking_at(liver.centre if target is None else target, liver.centre + eye, 80, 120, 90)
    depth = camera.render(liver.solid.vertices, liver.solid.faces)
    return navlib.io.DepthImage(depth, camera.intrinsics, pose=camera.camera_to_world, units="mm")


def test_the_sensors_columns_are_the_slopes_of_its_corrections(liver):
    captured = Capture.read([depth_image(liver, eye) for eye in ([-40, -160, 0], [50, -150, -30])])
    captured = replace(captured, points=poses.apply(pose := random_pose(0, shift=30), captured.points))
    cameras = tuple(replace(each, camera_to_world=pose @ each.camera_to_world) for each in captured.cameras)
    sensor, state = SensorModel.of(replace(captured, cameras=cameras), False), State.undeformed(liver, pose[None])
    matches = Matches.find(state, sensor.points, Level(), np.zeros((1, 3)), np.zeros(1))
    matches, count = matches._replace(residuals=0 * matches.residuals), len(sensor.points)
    twists = np.hstack([np.cross(matches.arms[0], matches.normals[0]), matches.normals[0]])
    columns = sensor.columns(state, matches, np.ones(count), np.arange(count), twists)
    assert list(sensor.deviations) == ["scale", "bowing", "views"]
    for column, step in enumerate(1e-6 * np.eye(14)):
        blocks = dict(zip(sensor.deviations, np.split(step[None], [1, 2], axis=1), strict=True))
        moves = (sensor.corrected(replace(state, blocks=blocks)) - sensor.points) @ pose[:3, :3] / 1e-6
        np.testing.assert_allclose(columns[:, column], -np.vecdot(moves, matches.normals[0]), atol=0.01)


def test_overlapping_views_are_whitened_by_their_dense_covariance():
    rng = np.random.default_rng(0)
    rows, precisions, regions = rng.normal(size=(12, 4)), rng.uniform(1, 3, 12), rng.integers(4, size=12)
    whitened = _whitened_together(rows, precisions, regions, 0.7)
    covariance = np.diag(1 / precisions) + 0.7 * (regions[:, None] == regions)
    np.testing.assert_allclose(whitened.T @ whitened, rows.T @ np.linalg.solve(covariance, rows), atol=1e-5)


@pytest.mark.parametrize("estimate", [0.1, 1.0, 4.0])
def test_a_mixtures_equivalent_gaussian_has_its_posterior_mean(estimate):
    x = np.linspace(-20, 20, 40_001)
    density = (0.8 * np.exp(-(x**2) / 0.18) / 0.3 + 0.2 * np.exp(-(x**2) / 18) / 3) * np.exp(-((x - estimate) ** 2))
    variance = Mixture(0.3, 3.0, 0.2).equivalent_deviation(estimate, 0.5) ** 2
    assert estimate * variance / (variance + 0.5) == pytest.approx(x @ density / density.sum(), rel=1e-4)


@pytest.mark.parametrize("scale", [0.95, 1.05])
def test_a_wrong_depth_scale_is_corrected_or_named(liver, operate, scale):
    case = operate(visible=0.45)
    camera = case.cloud.mean(axis=0) + 200 * unit(case.seen.sensor - case.cloud.mean(axis=0))
    wrong = camera + scale * (case.cloud - camera)
    result = navlib.register(liver, wrong, sensor=camera)
    assert result.trusted and case.error(result) < 4
    assert result.diagnostics.scale == pytest.approx(scale, abs=0.02) and "depths were" in result.notes[0]
    assert "than this organ" in navlib.register(liver, camera + scale**2 * (case.cloud - camera)).reason


def test_a_scale_that_drifts_under_a_tracker_is_corrected_or_lost(liver, operate):
    case = operate(visible=0.45)
    start = navlib.register(liver, case.cloud)
    camera = poses.compose(np.eye(3), case.seen.sensor)
    placed, unplaced = navlib.Tracker(liver, start), navlib.Tracker(liver, start)
    for scale in np.linspace(1, 1.06, 12):
        cloud = scale * (case.cloud - case.seen.sensor)
        corrected, lost = placed.update((cloud, camera)), unplaced.update(cloud + case.seen.sensor)
        for result in (corrected, lost):
            assert not result.trusted or case.error(result) < 10
    assert "larger than this organ" in lost.reason
    assert corrected.trusted and corrected.diagnostics.scale == pytest.approx(1.06, abs=0.015)


def test_views_that_breathing_moved_apart_are_brought_together(liver, case, result, tmp_path):
    offsets = case.cloud - case.cloud.mean(axis=0)
    side = offsets @ np.linalg.svd(offsets, full_matrices=False)[2][0] + np.resize([-30, 30], len(offsets)) > 0
    shift = 4 * case.pose[:3, :3] @ liver.anatomy.axes[:, 2]
    apart = navlib.register(liver, [case.cloud[side] + shift, case.cloud[~side] - shift])
    assert apart.trusted and case.error(apart) < case.error(result) + 0.5
    middle = case.cloud.mean(axis=0)[None]
    first, second = poses.apply(apart.view_corrections, middle)[:, 0]
    np.testing.assert_allclose(second - first, 2 * shift, atol=1)
    assert "breathing" in apart.notes[0]
    apart.save(tmp_path / "a.result", organ=False)
    np.testing.assert_equal(navlib.Registration.load(tmp_path / "a.result", liver).unknowns, apart.unknowns)


def test_ranges_given_as_depths_are_named(liver):
    image = depth_image(liver, [0, -150, -30])
    rays = np.linalg.inv(image.intrinsics) @ np.stack([*np.indices((90, 120))[::-1], np.ones((90, 120))], 2)[..., None]
    assert navlib.register(liver, image).trusted
    assert (
        "range" in navlib.register(liver, replace(image, depth=image.depth * np.linalg.norm(rays, axis=(2, 3)))).reason
    )


@pytest.mark.parametrize("height", [-3, 3])
def test_a_stylus_that_presses_in_or_hovers_is_corrected(liver, case, height):
    points, normals = liver.solid.vertices, liver.solid.normals
    seen = capture(points + height * normals, liver.solid.faces, Sensor(0.45, 500, 0.7, stylus=True), 0)
    result = navlib.register(liver, seen.cloud)
    assert result.trusted and result.diagnostics.offset == pytest.approx(height, abs=1)
    assert np.linalg.norm(result.warp(case.targets) - poses.apply(seen.pose, case.targets), axis=1).mean() < 2


def test_an_open_cut_is_named(liver):
    front = sample_surface(
        liver.solid.vertices, liver.solid.faces[liver.solid.normals[liver.solid.faces[:, 0], 1] < 0], 3000, 0
    )[0]
    face = liver.centre + np.random.default_rng(0).uniform([0, -60, -30], [0, 0, 30], (500, 3))
    assert navlib.register(liver, front).trusted
    assert "cut open" in navlib.register(liver, np.vstack([front, face[liver.contains(face)]])).reason


def test_a_lifted_lobe_is_followed_and_its_radii_widen(liver):
    hinge = liver.solid.vertices[:, 0].max() - 90
    beyond = liver.tissue[liver.tissue[:, 0] > hinge]
    up = np.r_[0, np.linalg.eigh(np.cov(beyond[:, 1:].T))[1][:, 0]]  # the lobe's thin direction
    up *= -np.sign(up[1])

    def lift(points):
        angles, arms = (points[:, 0] - hinge).clip(0) / 85, 85 - (points - beyond.mean(axis=0)) @ up
        return (
            points
            + np.outer(arms * np.sin(angles) - 85 * angles, [1, 0, 0])
            + np.outer(arms * (1 - np.cos(angles)), up)
        )

    cloud = capture(lift(liver.solid.vertices), liver.solid.faces, Sensor(0.45, pose="none"), 0, up).cloud
    targets = sample_inside(liver.solid, 1000, 0)
    result, lobe = navlib.register(liver, cloud), targets[:, 0] > hinge + 40
    errors, radii = np.linalg.norm(result.warp(targets) - lift(targets), axis=1), result.error_radius(targets)
    assert errors[lobe].mean() < np.linalg.norm(lift(targets) - targets, axis=1)[lobe].mean() / 3
    assert np.mean(errors > 2 * radii) < 0.01 and radii[lobe].mean() > 1.3 * np.median(radii)


def test_a_small_organ_registers_as_a_large_one_does(liver):
    small = navlib.prepare(liver.surface.scale(0.25))
    deformation = Simulator(small.solid, 4.0).deform(0, Recipe(size=(1, 1.5)))
    seen = capture(deformation.warp(small.solid.vertices), small.solid.faces, Sensor(0.4, noise=0.25), 0)
    result = navlib.register(small, seen.cloud)
    errors = result.warp(small.probes) - poses.apply(seen.pose, deformation.warp(small.probes))
    assert result.trusted and np.linalg.norm(errors, axis=1).mean() < 0.8


def test_a_rigid_organ_neither_deforms_nor_passes_for_a_deformed_one(liver, case, tmp_path):
    replace(liver, rigid=True, expectations=None).save(tmp_path / "bone.organ")
    bone, seen = navlib.Organ.load(tmp_path / "bone.organ"), capture(liver.solid.vertices, liver.solid.faces, seed=0)
    result = navlib.register(bone, seen.cloud)
    assert result.trusted and result.error_radius(case.targets).max() < result.diagnostics.noise + 2
    np.testing.assert_allclose(result.warp(case.targets), poses.apply(seen.pose, case.targets), atol=0.3)
    assert not navlib.register(bone, case.cloud).trusted


def test_a_tracker_confirms_a_doubtful_organ_before_it_follows(liver, operate):
    cloud = operate(points=300, stylus=True).cloud
    barely = navlib.Settings(
        max_suspicion=suspicion(navlib.register(liver, cloud).diagnostics, navlib.Settings()) / 0.8
    )
    tracker = navlib.Tracker(liver, settings=barely)
    assert ["not confirmed" in tracker.update(cloud).reason for _ in range(3)] == [True, True, False]


def test_a_warped_structure_or_its_name_is_not_warped_again(liver, case, result):
    tumour = pv.Sphere(radius=10, center=liver.centre)
    result = replace(result, organ=replace(liver, stored_structures={"tumour": Structure.of_mesh(tumour)}))
    tip = result.structures["tumour"].points[0]
    for structure in (tumour, "tumour", result.structures["tumour"]):
        assert result.clearance(tip, structure).distance == pytest.approx(0, abs=1e-3)
    np.testing.assert_array_equal(result.error_radius(result.warp(tumour)), result.error_radius(tumour))
    with pytest.raises(navlib.NavlibError, match="It has: tumour"):
        result.clearance(tip, "tumor")
    with pytest.raises(TypeError):
        result.organ.structures["another"] = tumour


def test_only_close_targets_inside_a_trusted_organ_are_vouched_for(liver, result):
    top = liver.solid.vertices[liver.solid.vertices[:, 2].argmax()]
    points = np.array([liver.centre, *(top + np.array([0, 0, height]) for height in (2, 15, 60))])
    radii, doubted = result.error_radius(points), replace(result, reason="No.")
    assert radii[1] < 15 < radii[2] < radii[3] == np.inf == result.clearance(top, points[3]).bound
    assert result.vouches_for(points[[0, 2, 3]]).tolist() == [True, False, False]
    assert result and not doubted and not doubted.vouches_for(liver.centre)
