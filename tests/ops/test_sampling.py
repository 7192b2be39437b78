import numpy as np
import pytest
from scipy.spatial.distance import cdist

from navlib import NavlibError, ops


@pytest.mark.parametrize(("size", "count"), [(1, 1), (50, 50), (900, 700)])
def test_farthest_points_follow_the_definition(cloud, size, count):
    points = cloud(size)
    clearance, expected = np.full(size, np.inf), []
    for _ in range(count):
        expected.append(clearance.argmax())
        clearance = np.minimum(clearance, ((points - points[expected[-1]]) ** 2).sum(1))
        clearance[expected[-1]] = -1
    assert ops.farthest_points(points, count).tolist() == expected


@pytest.mark.parametrize("spacing", [0.01, 0.3])
@pytest.mark.parametrize(("dtype", "rtol"), [(np.float64, 1e-7), (np.float32, 1e-3)])
def test_each_sample_has_the_least_density(cloud, random, spacing, dtype, rtol):
    points, weights = cloud(600).astype(dtype), random.integers(1, 3, 600)
    chosen = ops.minimum_density_points(points, 500, spacing, weights)
    assert chosen[0] == 0
    assert len(set(chosen)) == 500
    densities = weights * np.exp(-cdist(points[chosen], points, "sqeuclidean") / (5 * spacing**2)).cumsum(0)
    for step in range(1, 500):
        least = np.delete(densities[step - 1], chosen[:step]).min()
        assert densities[step - 1, chosen[step]] <= least * (1 + rtol) + 1e-30


def test_a_batch_is_its_clouds_one_by_one(random):
    points, spacing, weights = random.random((5, 800, 3)), random.uniform(0.02, 0.1, 5), 1 + random.random((5, 800))
    assert np.array_equal(ops.farthest_points(points, 600), [ops.farthest_points(cloud, 600) for cloud in points])
    singly = [ops.minimum_density_points(p, 600, s, w) for p, s, w in zip(points, spacing, weights, strict=True)]
    assert np.array_equal(ops.minimum_density_points(points, 600, spacing, weights), singly)


def test_a_collapsed_network_can_be_sampled(torch):
    points = torch.zeros(2, 8, 3, requires_grad=True)
    _, spacing = ops.expansion_penalty(points, 4)
    assert ops.minimum_density_points(points, 8, spacing).tolist() == 2 * [list(range(8))]


@pytest.mark.parametrize(
    ("spacing", "weights", "message"),
    [
        (-1, 1, "negative"),
        (np.nan, 1, "NaN"),
        ([1, 2, 3], 1, "`spacing` has shape"),
        (1, [1, 2], "`weights` has shape"),
    ],
)
def test_bad_density_settings(spacing, weights, message):
    with pytest.raises(NavlibError, match=message):
        ops.minimum_density_points(np.zeros((2, 5, 3)), 2, spacing, weights)


def test_more_samples_than_points():
    with pytest.raises(NavlibError, match="only 4 points"):
        ops.farthest_points(np.zeros((4, 3)), 5)
    with pytest.raises(NavlibError, match="only 4 points"):
        ops.minimum_density_points(np.zeros((4, 3)), 5, 1)
