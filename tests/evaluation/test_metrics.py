import numpy as np
import pytest
from scipy.spatial.distance import directed_hausdorff

from navlib import NavlibError
from navlib.evaluation import metrics


def on_a_line(*positions):
    return np.array(positions)[:, None] * (0.6, 0.0, 0.8)


def test_conventions_by_hand():
    a, b = on_a_line(0, 10), on_a_line(0.5, 12, 17)  # d is 0.5, 2 one way and 0.5, 2, 7 the other.
    for pair in [(a, b), (b, a)]:
        assert metrics.chamfer_l1(*pair) == pytest.approx((2.5 / 2 + 9.5 / 3) / 2)
        assert metrics.chamfer_l2(*pair) == pytest.approx(4.25 / 2 + 53.25 / 3)
        assert metrics.hausdorff(*pair) == pytest.approx(7)
        assert metrics.hausdorff_95(*pair) == pytest.approx(2 + 0.9 * 5)
        assert metrics.f_score(*pair) == pytest.approx(2 / (2 + 3))
        assert metrics.f_score(*pair, threshold=8) == 1


def test_f_score_counts_only_what_is_strictly_under_the_threshold():
    assert metrics.f_score([[0, 0, 0]], [[0, 1, 0]]) == 0


def test_hausdorff_matches_scipy():
    a, b = np.random.default_rng(0).normal(size=(2, 500, 3))
    assert metrics.hausdorff(a, b) == pytest.approx(max(directed_hausdorff(a, b)[0], directed_hausdorff(b, a)[0]))


def test_emd_on_a_line_pairs_points_in_sorted_order():
    a, b = np.random.default_rng(0).normal(size=(2, 400))
    assert 1 - 1e-12 <= metrics.emd(on_a_line(*a), on_a_line(*b)) / np.abs(np.sort(a) - np.sort(b)).mean() <= 1.01


def test_surface_distances_to_a_square():
    pytest.importorskip("igl")
    points = np.random.default_rng(0).uniform(-20, 30, (300, 3))
    vertices, faces = (
        [[0, 0, 0], [10, 0, 0], [10, 10, 0], [0, 10, 0]],
        np.array([[0, 1, 2], [0, 2, 3], [1, 1, 2]], "u2"),
    )
    expected = np.linalg.norm(points - points.clip(0, (10, 10, 0)), axis=1)
    assert metrics.surface_distances(points, vertices, faces) == pytest.approx(expected)
    assert metrics.surface_distances(points[:1], vertices, faces) == pytest.approx(expected[:1])


def test_target_registration_error_is_the_mean_over_paired_rows():
    estimated, true = on_a_line(0, 10), on_a_line(9, 7)
    assert metrics.target_errors(estimated, true) == pytest.approx([9, 3])
    assert metrics.target_registration_error(estimated, true) == pytest.approx(6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda a: metrics.hausdorff(a, a[:0]), "`b` is empty"),
        (lambda a: metrics.target_errors(a * np.nan, a), "`estimated` holds NaN"),
        (lambda a: metrics.target_errors(a, a[:1]), "Pair them"),
        (lambda a: metrics.chamfer_l1([a, a], a), "one cloud"),
        (lambda a: metrics.f_score(a, a, -1), "above zero"),
        (lambda a: metrics.surface_distances(a, a, [[1, 2, 3]]), "from 0"),
        (lambda a: metrics.surface_distances(a, a, [3, 0, 1, 2]), "regular_faces"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(NavlibError, match=message):
        call(np.eye(3))
