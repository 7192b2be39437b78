import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from navlib import NavlibError, ops


def check_knn(query, points, k, rtol=1e-12):
    distances, indices = ops.knn(query, points, k)
    matrix = cdist(query, points)
    assert_allclose(distances, np.sort(matrix)[:, :k], rtol=rtol)
    assert_allclose(distances, np.take_along_axis(matrix, indices, 1), rtol=rtol)
    assert np.diff(np.sort(indices)).all()


@pytest.mark.parametrize(("count", "others", "k"), [(1, 1, 1), (700, 333, 1), (17, 1200, 12), (40, 70, 70)])
def test_matches_the_sorted_matrix(cloud, count, others, k):
    query, points = cloud(count), cloud(others)
    check_knn(query, points, k)
    check_knn(query.astype(np.float32), points.astype(np.float32), k, rtol=1e-6)


@pytest.mark.parametrize("dimensions", [1, 2, 4, 67])
def test_any_number_of_dimensions(random, dimensions):
    # The offset would ruin distances that were taken from dot products.
    check_knn(1e7 + random.random((37, dimensions)), 1e7 + random.random((101, dimensions)), 5)


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(st.data())
def test_any_cloud(data):
    clouds = arrays(float, st.tuples(st.integers(1, 80), st.just(3)), elements=st.floats(-1e4, 1e4, width=16))
    query, points = data.draw(clouds), data.draw(clouds)
    check_knn(query, points, data.draw(st.integers(1, len(points))))


@pytest.mark.parametrize("dimensions", [3, 8])
def test_a_batch_is_its_clouds_one_by_one(random, dimensions):
    query, points = random.random((5, 1500, dimensions)), random.random((5, 4100, dimensions))
    distances, indices = ops.knn(query, points, 3)
    for row in range(5):
        assert np.array_equal(indices[row], ops.knn(query[row], points[row], 3)[1])
        assert_allclose(distances[row, -50:], np.sort(cdist(query[row, -50:], points[row]))[:, :3])


@pytest.mark.parametrize("dimensions", [3, 5])
def test_gradcheck(torch, leaf, dimensions):
    assert torch.autograd.gradcheck(lambda a, b: ops.knn(a, b, 3)[0], (leaf(2, 5, dimensions), leaf(2, 7, dimensions)))


def test_gradcheck_of_a_cloud_against_itself(torch, leaf):
    assert torch.autograd.gradcheck(lambda a: ops.knn(a, a, 3)[0], leaf(6, 3))


def test_changing_the_indices_does_not_reach_the_backward_pass(torch, leaf):
    a, b = leaf(6, 3), leaf(9, 3)
    (expected,) = torch.autograd.grad(ops.knn(a, b, 2)[0].sum(), a)
    distances, indices = ops.knn(a, b, 2)
    indices.zero_()
    assert torch.equal(torch.autograd.grad(distances.sum(), a)[0], expected)


@pytest.mark.parametrize(("k", "message"), [(5, "only 4 points"), (0, "1 or more"), (2.0, "whole number")])
def test_bad_k(k, message):
    with pytest.raises(NavlibError, match=message):
        ops.knn(np.zeros((9, 3)), np.zeros((4, 3)), k)


def test_refuses_more_neighbours_than_memory_holds():
    with pytest.raises(NavlibError, match="in parts"):
        ops.knn(np.zeros((50_000, 3)), np.zeros((50_000, 3)), 50_000)
