import numpy as np
import pytest

from navlib.simulation.fields import Grid, carve, join, tube

GRID = Grid(0.5, np.full(3, -20.0), np.full(3, 20.0))


def ball(centre, radius):
    return GRID.ellipsoid(centre, [radius] * 3)


def test_a_tube_has_the_volume_of_a_capsule():
    field = GRID.pipes(tube([(-8, -6, 0), (0, 0, 0), (8, 6, 0)], 5), reach=2)
    assert GRID.contour(field).volume == pytest.approx(np.pi * 5**2 * 20 + 4 / 3 * np.pi * 5**3, rel=0.01)


def test_a_ball_is_the_signed_distance_to_its_surface():
    points = np.random.default_rng(0).uniform(-15, 15, (50, 3))
    expected = np.linalg.norm(points - (2, -3, 1), axis=1) - 9
    np.testing.assert_allclose(GRID.sample(ball((2, -3, 1), 9), points), expected, atol=0.05)


def test_joining_only_adds_and_carving_only_removes():
    a, b = ball((-5, 0, 0), 8), ball((5, 0, 0), 8)
    union, joined = (a < 0) | (b < 0), join(a, b, 4) < 0
    rest, carved = (a < 0) & (b > 0), carve(a, b, 4) < 0
    assert joined[union].all() and joined.sum() > union.sum()
    assert rest[carved].all() and 0 < carved.sum() < rest.sum()
