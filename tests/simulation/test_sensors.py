import numpy as np
import pytest
from scipy.spatial import cKDTree

from navlib import NavlibError
from navlib.simulation.camera import Camera
from navlib.simulation.sensors import INSTRUMENT, STRAY, SURFACE, Noise, Sensor, capture, scan


def unposed(seen):
    inverse = np.linalg.inv(seen.pose)
    return (points @ inverse[:3, :3].T + inverse[:3, 3] for points in (seen.cloud, seen.sensor))


def blocked(vertices, faces, eye, points):
    """By Embree's rays: whether anything lies over a millimetre in front of each point."""
    import igl.embree

    rays = igl.embree.EmbreeIntersector()
    rays.init(np.asarray(vertices, np.float32), np.asarray(faces, np.int32))
    lengths = np.linalg.norm(points - eye, axis=1)
    hits = [rays.intersectRay(np.float32(eye), np.float32((p - eye) / d)) for p, d in zip(points, lengths, strict=True)]
    return np.array(
        [bool(found) and found[0][1] < length - 1 for (found, _), length in zip(hits, lengths, strict=True)]
    )


def test_a_frame_shows_the_near_side_of_a_sphere_at_its_true_size(ball):
    camera = Camera.looking_at((0, 0, 0), (120, -160, 0), 60, 200, 150)
    points = scan(*ball, camera, noise=0)
    np.testing.assert_allclose(np.linalg.norm(points, axis=1), 50, atol=0.02)
    assert (points @ [0.6, -0.8, 0]).min() > 50**2 / 200 - 1
    assert len(points) == pytest.approx(np.pi * (100 / np.tan(np.pi / 6) * np.tan(np.arcsin(0.25))) ** 2, rel=0.01)


def test_depth_is_exact_across_a_large_slanted_triangle_and_the_nearest_wins():
    slanted = np.array([[-500.0, -500, 100], [500, -500, 100], [0, 900, 1500]])
    vertices, faces = np.r_[slanted + np.array([0, 0, 50]), slanted], np.array([[0, 1, 2], [3, 5, 4]])
    for order in (faces, faces[::-1]):
        points = scan(vertices, order, Camera.looking_at((0, 0, 1), (0, 0, 0), 10, 40, 30), noise=0)
        assert len(points) == 1200
        np.testing.assert_allclose(points[:, 2], 600 + points[:, 1])
        assert np.abs(points[:, :2] / points[:, 2:]).max() == pytest.approx(np.tan(np.radians(5)) * 39 / 40)


def test_a_camera_that_looks_away_sees_nothing(ball):
    assert scan(*ball, Camera.looking_at((0, 0, 300), (0, 0, 200))).shape == (0, 3)


def test_a_narrow_capture_is_not_occluded(liver_solid):
    mesh = liver_solid.vertices, liver_solid.faces
    for seed in range(4):
        cloud, eye = unposed(capture(*mesh, Sensor(0.15, 400, noise=0), seed))
        assert blocked(*mesh, eye, cloud).mean() < 0.01
        assert blocked(*mesh, eye, liver_solid.vertices[::200]).mean() > 0.5


@pytest.mark.parametrize("visible", [0.05, 0.22, 0.4, 0.75])
def test_the_cloud_covers_the_share_asked_for(ball, visible):
    seen = capture(*ball, Sensor(visible, 100_000, noise=0), 1)
    cloud, _ = unposed(seen)
    assert len(cloud) == 100_000
    assert seen.visible == pytest.approx(visible, abs=1e-3)
    assert np.mean(cKDTree(cloud).query(ball[0], distance_upper_bound=1)[0] < 1) == pytest.approx(visible, abs=0.03)


def test_the_camera_stands_at_the_front(ball):
    seen = capture(*ball, Sensor(pose="none"), 2, front=(0, -3, 0))
    np.testing.assert_array_equal(seen.pose, np.eye(4))
    assert seen.sensor[1] / np.linalg.norm(seen.sensor) < -0.86
    assert seen.cloud[:, 1].mean() < -25


def test_clutter_comes_in_the_shares_asked_for_and_hides_surface(ball):
    seen = capture(*ball, Sensor(0.25, 4000, 0, holes=3, instrument=0.15, strays=0.05), 3)
    cloud, eye = unposed(seen)
    assert np.bincount(seen.sources).tolist() == [3200, 600, 200]
    heights = np.abs(np.linalg.norm(cloud, axis=1) - 50)
    assert heights[seen.sources == SURFACE].max() < 0.05
    assert min(np.median(heights[seen.sources == source]) for source in (INSTRUMENT, STRAY)) > 5
    assert 0.12 < seen.visible < 0.23
    sights = (cloud - eye) / np.linalg.norm(cloud - eye, axis=1, keepdims=True)
    gaps = cKDTree(sights[seen.sources == SURFACE]).query(sights[seen.sources == INSTRUMENT])[0]
    usual = cKDTree(sights[seen.sources == SURFACE]).query(sights[seen.sources == SURFACE], 2)[0][:, 1]
    assert np.median(gaps) > 2 * np.median(usual)


def test_a_stylus_sweeps_lines_in_order(ball):
    cloud, _ = unposed(capture(*ball, Sensor(0.35, 400, 0, stylus=True), 4))
    spread, _ = unposed(capture(*ball, Sensor(0.35, 400, 0), 4))
    assert np.median(np.linalg.norm(np.diff(cloud, axis=0), axis=1)) < 3
    assert np.median(cKDTree(cloud).query(cloud, 2)[0][:, 1]) < 0.6 * np.median(
        cKDTree(spread).query(spread, 2)[0][:, 1]
    )
    noisy, _ = unposed(capture(*ball, Sensor(0.35, 400, 1.5, stylus=True), 4))
    np.testing.assert_allclose(np.std(noisy - cloud, axis=0), 1.5, rtol=0.12)


def test_noise_grows_with_the_square_of_the_depth():
    points = np.repeat([[0.0, 0, 100], [0, 0, 200]], 20_000, axis=0)
    errors = Noise(1.0, lateral=0.2).add(np.random.default_rng(0), points, np.zeros(3)) - points
    deviations = errors.reshape(2, -1, 3).std(axis=1)
    np.testing.assert_allclose(deviations[:, 2], [0.4, 1.6], rtol=0.02)
    np.testing.assert_allclose(deviations[:, 0], 0.2 * np.sqrt([0.4, 1.6]), rtol=0.02)


def test_correlated_noise_has_its_size_and_length():
    rng, points = np.random.default_rng(0), np.array([[0.0, 0, 1e4], [1, 0, 1e4], [20, 0, 1e4], [200, 0, 1e4]])
    noise = Noise(0, correlated=2, length=20)
    errors = np.array([noise.add(rng, points, np.zeros(3))[:, 2] - 1e4 for _ in range(3000)])
    np.testing.assert_allclose(np.cov(errors.T)[0] / 4, [1, 1, np.exp(-0.5), 0], atol=0.07)


@pytest.mark.parametrize(
    "settings",
    [{"visible": 0}, {"visible": 30}, {"points": 0}, {"strays": 1}, {"holes": -1}, {"noise": -1}, {"pose": "xyz"}],
)
def test_bad_sensors_are_refused(ball, settings):
    with pytest.raises(NavlibError):
        capture(*ball, Sensor(**settings))


def test_bad_meshes_are_refused(ball):
    vertices, faces = ball
    for mesh in [(vertices * np.nan, faces), (vertices, faces + 1), (vertices, faces[:0]), (vertices * 0, faces)]:
        with pytest.raises(NavlibError):
            capture(*mesh)
