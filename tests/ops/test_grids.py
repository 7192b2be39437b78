from itertools import product

import pytest

from navlib import NavlibError, ops

torch = pytest.importorskip("torch")


def test_gridding_is_the_adjoint_of_trilinear_interpolation(leaf):
    points, field = 1.5 * leaf(2, 200, 3), leaf(2, 6, 6, 6)  # Some lie outside the grid.
    # grid_sample wants (z, y, x), with the last vertex at 1.
    places = ((points + 1) * 6 / 5 - 1).flip(-1)[:, None, None]
    sampled = torch.nn.functional.grid_sample(field[:, None], places, align_corners=True)
    torch.testing.assert_close((ops.gridding(points, 6) * field).sum((1, 2, 3)), sampled.flatten(1).sum(1))


def test_a_point_on_a_vertex_keeps_its_weight_and_has_a_one_sided_gradient():
    point = torch.tensor([[[-0.5, 0.0, 0.5]]], requires_grad=True)
    grid = ops.gridding(point, 4)
    assert grid[0, 1, 2, 3] == grid.sum() == 1
    assert torch.autograd.grad(grid[0, 2, 2, 3], point)[0].tolist() == [[[2, 0, 0]]]


def test_reverse_gridding_recovers_a_lone_point():
    point = torch.tensor([[[-0.3, 0.1, 0.3]]])
    points, filled = ops.reverse_gridding(ops.gridding(point, 8))
    assert filled.sum() == 27
    torch.testing.assert_close(points.view(7, 7, 7, 3)[2, 4, 5], point[0, 0])
    assert not points[~filled].any()


def test_an_empty_grid_has_no_points_and_a_zero_gradient():
    grid = torch.zeros(1, 3, 3, 3, requires_grad=True)
    points, filled = ops.reverse_gridding(grid)
    assert not filled.any()
    assert not torch.autograd.grad(points.sum(), grid)[0].any()


def test_cubic_features_are_those_of_the_corners(leaf):
    features = leaf(2, 5, 4, 4, 4)
    points = torch.tensor([[-0.9, 0.2, -0.3], [0.7, -0.9, -0.9], [50, 0, 0]]).expand(2, -1, -1)
    inner, edge, outside = ops.cubic_features(points, features).unbind(1)
    for corner, (x, y, z) in enumerate(product((0, 1), repeat=3)):
        assert torch.equal(inner[:, corner], features[:, :, x, 2 + y, 1 + z])
        assert torch.equal(edge[:, corner], features[:, :, 3, y, z] * (x == 0))
    assert not outside.any()


def test_gradcheck(leaf):
    points = leaf(2, 5, 3)
    assert torch.autograd.gradcheck(lambda points: ops.gridding(points, 4), points)
    assert torch.autograd.gradcheck(lambda grid: ops.reverse_gridding(grid)[0], leaf(2, 3, 3, 3) + 1)
    assert torch.autograd.gradcheck(lambda features: ops.cubic_features(points, features), leaf(2, 2, 3, 3, 3))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ops.gridding(torch.zeros(1, 0, 3), 4), "empty"),
        (lambda: ops.gridding(torch.full((1, 2, 3), torch.nan), 4), "NaN"),
        (lambda: ops.gridding(torch.zeros(1, 2, 3).numpy(), 4), "torch tensor"),
        (lambda: ops.gridding(torch.zeros(1, 2, 3), 64**3), "limit"),
        (lambda: ops.reverse_gridding(torch.zeros(1, 4, 4, 5)), "cubic"),
        (lambda: ops.reverse_gridding(torch.full((1, 2, 2, 2), torch.nan)), "NaN"),
        (lambda: ops.cubic_features(torch.zeros(2, 2, 3), torch.zeros(1, 1, 4, 4, 4)), "one grid for each"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(NavlibError, match=message):
        call()
