import numpy as np
import pytest


def _surface(random, count):
    points = random.normal(size=(count, 3))
    return points / np.linalg.norm(points, axis=1, keepdims=True) * (3, 2, 1)


SHAPES = {
    "surface": _surface,
    "lattice": lambda random, count: random.integers(0, 5, (count, 3)).astype(float),
    "one point": lambda random, count: np.full((count, 3), 0.25),
    "line": lambda random, count: random.random((count, 1)) * (1, 0, 0),
    "zero padded": lambda random, count: _surface(random, count) * (np.arange(count) < count / 2)[:, None],
    "far from the origin": lambda random, count: _surface(random, count) + 1e5,
    "many scales": lambda random, count: _surface(random, count) * 10 ** random.uniform(-6, 6, (count, 1)),
}


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture(params=SHAPES)
def cloud(request, random):
    """Makes a cloud of a given count, of each awkward shape in turn."""
    return lambda count: SHAPES[request.param](random, count)


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def leaf(torch, random):
    """Makes a random tensor of a given shape for gradcheck."""
    return lambda *shape: torch.from_numpy(random.uniform(-0.9, 0.9, shape)).requires_grad_()
