import numpy as np
from scipy import stats
from scipy.spatial.transform import Rotation

from navlib.simulation.sampling import random_pose, sample_inside, sample_surface


def test_so3_poses_are_uniform_rotations():
    rng = np.random.default_rng(0)
    turns = np.array([random_pose(rng)[:3, :3] for _ in range(2000)])
    np.testing.assert_allclose(np.linalg.det(turns), 1)
    np.testing.assert_allclose(turns @ turns.mT - np.eye(3), 0, atol=1e-12)
    assert stats.kstest(Rotation.from_matrix(turns).magnitude(), lambda a: (a - np.sin(a)) / np.pi).pvalue > 0.01
    assert np.abs(turns.mean(axis=0)).max() < 0.05


def test_z_poses_turn_evenly_about_z():
    rng = np.random.default_rng(0)
    vectors = Rotation.from_matrix([random_pose(rng, "z")[:3, :3] for _ in range(500)]).as_rotvec()
    np.testing.assert_allclose(vectors[:, :2], 0, atol=1e-12)
    assert stats.kstest(vectors[:, 2], stats.uniform(-np.pi, 2 * np.pi).cdf).pvalue > 0.01


def test_surface_samples_follow_area():
    vertices = np.array([[0.0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 5], [0, 3, 5], [3, 0, 5]])
    points, normals = sample_surface(vertices, np.array([[0, 1, 2], [3, 4, 5]]), 5000, 0)
    large = points[:, 2] > 1
    assert abs(large.sum() - 4500) <= 1
    np.testing.assert_allclose(points[large].mean(axis=0), [1, 1, 5], atol=0.04)
    np.testing.assert_array_equal(normals[:, 2], np.where(large, -1, 1))


def test_inner_samples_fill_the_solid_evenly(liver_solid):
    points = sample_inside(liver_solid, 20_000, 0)
    corners = liver_solid.vertices[liver_solid.faces]
    centroid = np.average(corners.sum(axis=1) / 4, axis=0, weights=np.linalg.det(corners))
    assert points.shape == (20_000, 3)
    assert liver_solid.contains(points).all()
    np.testing.assert_allclose(points.mean(axis=0), centroid, atol=1)
