import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from navlib import NavlibError, ops


def optimum(a, b):
    matrix = cdist(a, b)
    return matrix[linear_sum_assignment(matrix)].mean()


def test_chamfer_conventions(cloud):
    a, b = cloud(301), cloud(77)
    forth, back = cdist(a, b).min(1), cdist(a, b).min(0)
    assert ops.chamfer(a, b) == pytest.approx((forth.mean() + back.mean()) / 2)
    assert ops.chamfer(a, b, norm=2) == pytest.approx((forth**2).mean() + (back**2).mean())


@pytest.mark.parametrize("count", [1, 2, 17, 300])
@pytest.mark.parametrize("tolerance", [0.01, 1e-6])
def test_emd_is_one_to_one_and_within_its_tolerance(cloud, count, tolerance):
    a, b = cloud(count), cloud(count)
    partners = ops.emd_matching(a, b, tolerance)
    assert sorted(partners) == list(range(count))
    length = np.linalg.norm(a - b[partners], axis=1).mean()
    assert ops.emd(a, b, tolerance) == pytest.approx(length, rel=1e-12)
    assert length <= optimum(a, b) * (1 + tolerance)


def test_emd_of_unlike_shapes(cloud, random):
    a, b = cloud(200), random.normal(size=(200, 3))
    for pair in [(a, b), (b, a)]:
        assert 1 - 1e-12 <= ops.emd(*pair) / optimum(a, b) <= 1.01


def test_emd_of_a_shuffled_copy_is_its_shift(cloud, random):
    a = cloud(500)
    b = random.permutation(a)
    assert ops.emd(a, b) == 0
    for shift in (1e-4, 1e3):
        assert 1 - 1e-6 <= ops.emd(a, b + np.array([0, shift, 0])) / shift <= 1.01


def test_emd_loss_converges_to_within_epsilon_of_the_optimum(random):
    a, b = random.random((150, 3)) ** 2, random.random((150, 3))
    assert -1e-12 <= ops.emd_loss(a, b, epsilon=0.001, rounds=100_000) - optimum(a, b) <= 0.001


def test_emd_loss_starts_from_nearest_neighbours(random):
    a, b = random.random((99, 3)), random.random((99, 3))
    assert ops.emd_loss(a, b, rounds=1) == pytest.approx(cdist(a, b).min(1).mean())
    assert ops.emd_loss(a[:1], b[:1]) == pytest.approx(np.linalg.norm(a[0] - b[0]))


def test_emd_loss_is_at_least_the_distance_to_the_nearest(cloud):
    a, b = cloud(130), cloud(130)
    assert cdist(a, b).min(1).mean() * (1 - 1e-12) <= ops.emd_loss(a, b) <= cdist(a, b).max(1).mean()


def test_emd_loss_does_not_depend_on_units(random):
    a, b = random.random((300, 3)), random.random((300, 3))
    assert ops.emd_loss(256 * a + 1024, 256 * b + 1024) == pytest.approx(256 * ops.emd_loss(a, b))


def test_descending_emd_loss_spreads_a_blob_over_its_target(torch, random):
    target = torch.from_numpy(random.random((128, 3)))
    points = torch.from_numpy(random.normal(0.5, 0.01, (128, 3))).requires_grad_()
    before = ops.emd(points, target)
    for step in range(60):
        points.data -= 128 * 0.05 * 0.95**step * torch.autograd.grad(ops.emd_loss(points, target), points)[0]
    assert ops.emd(points, target) < before / 10


def chamfer_l2(a, b):
    return ops.chamfer(a, b, 2)


@pytest.mark.parametrize("distance", [ops.chamfer, chamfer_l2, ops.emd, ops.emd_loss])
class TestEveryDistance:
    def test_gradcheck(self, torch, leaf, distance):
        others = 9 if distance in (ops.chamfer, chamfer_l2) else 6
        assert torch.autograd.gradcheck(distance, (leaf(2, 6, 3), leaf(2, others, 3)))
        assert torch.autograd.gradcheck(distance, (leaf(6, 3), leaf(others, 3).detach()))

    def test_coincident_points_have_zero_gradient(self, torch, leaf, distance):
        a = leaf(20, 3)
        assert not torch.autograd.grad(distance(a, a.detach().clone()), a)[0].any()

    def test_a_batch_is_its_clouds_one_by_one(self, random, distance):
        a, b = random.random((2, 3, 200, 3))
        assert distance(a, b) == pytest.approx([distance(*pair) for pair in zip(a, b, strict=True)], rel=1e-12)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda a: ops.emd(a, a[:4]), r"farthest_points\(cloud, 4\)"),
        (lambda a: ops.emd_loss(a, a[:4]), "one to one"),
        (lambda a: ops.emd(a, a, tolerance=0), "above zero"),
        (lambda a: ops.emd_loss(a, a, epsilon=np.nan), "above zero"),
        (lambda a: ops.emd_loss(a, a, rounds=0), "1 or more"),
        (lambda a: ops.chamfer(a, a, norm="l2"), "Pass 1"),
        (lambda a: ops.emd(*2 * [np.zeros((140_000, 3))]), "limit is 131,072"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(NavlibError, match=message):
        call(np.zeros((5, 3)))
