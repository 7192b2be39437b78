import numpy as np
import pytest
from scipy.spatial import cKDTree

from navlib import NavlibError
from navlib.simulation.protocols import TEST_VIEWPOINTS, crop, depth_views, random_crop
from navlib.simulation.sampling import sample_surface


@pytest.mark.parametrize("removed", [2048, 4096, 6144])
def test_a_crop_removes_the_cap_under_the_viewpoint_in_any_frame(ball, removed):
    complete, centre = sample_surface(*ball, 8192, 0)[0], np.array([300, -20, 70])
    for viewpoint in TEST_VIEWPOINTS[[0, 3]]:
        partial = crop(complete + centre, viewpoint, removed) - centre
        assert len(np.unique(partial, axis=0)) == 2048
        assert cKDTree(complete).query(partial)[0].max() < 1e-9
        heights = partial @ viewpoint / np.sqrt(3) / 50
        assert heights.max() == pytest.approx(1 - 2 * removed / 8192, abs=0.02)
        assert heights.min() < -0.99


def test_random_crops_remove_a_quarter_to_three_quarters(ball):
    complete = sample_surface(*ball, 2000, 0)[0]
    removed = [np.linalg.norm(random_crop(complete, seed, 500).mean(axis=0)) / 50 for seed in range(60)]
    assert 0.2 < min(removed) < 0.32  # what is left of a sphere has its centroid this share of the radius off centre
    assert 0.68 < max(removed) < 0.8


def test_a_crop_that_leaves_too_few_is_refused(ball):
    with pytest.raises(NavlibError, match="fewer"):
        crop(ball[0][:3000], (1, 1, 1), 2048)


def test_depth_views_each_show_one_side(ball):
    views = depth_views(ball[0] + 100, ball[1], 0) - 100
    assert views.shape == (8, 512, 3)
    np.testing.assert_allclose(np.linalg.norm(views, axis=2), 50, atol=0.02)
    sides = views.mean(axis=1) / np.linalg.norm(views.mean(axis=1), axis=1, keepdims=True)
    assert np.einsum("vpi,vi->vp", views, sides).min() > 5
    assert (sides @ sides.T).min() < 0
    assert len(np.unique(views[0], axis=0)) == 512
