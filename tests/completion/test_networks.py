import pytest
import torch

from navlib import NavlibError, ops
from navlib.completion import NETWORKS
from navlib.completion.settings import NAMES

# Of the authors' code, less the weights that it never uses.
PUBLISHED = [
    ("foldingnet", 16384, 2_407_430),
    ("pcn", 2048, 4_109_187),
    ("pcn", 16384, 6_864_387),
    ("topnet", 2048, 6_032_929),
    ("topnet", 16384, 6_039_169),
    ("grnet", 16384, 76_707_626),
    ("pointr", 16384, 42_498_054 - 11_200_000),
    ("adapointr", 16384, 32_494_657),
    ("atlasnet", 16384, 56_122_688),
    ("msn", 16384, 57_788_946 - 800_000),
    ("sparenet", 16384, 82_562_191),
]
STEPS = {"foldingnet": 500, "pcn": 500, "grnet": 350}  # the others need fewer


def parameter_count(*arguments, network, **switches):
    with torch.device("meta"):
        return sum(parameter.numel() for parameter in NETWORKS[network](*arguments, **switches).parameters())


def two_shapes(inputs, count):
    """A ball and a flat ring, and the half of each that has x > 0."""
    torch.manual_seed(0)
    ball = 0.5 * torch.nn.functional.normalize(torch.randn(4096, 3), dim=1)
    ring = 0.8 * torch.nn.functional.normalize(ball * torch.tensor([1, 1, 0]), dim=1) + 0.02 * torch.randn(4096, 3)
    return torch.stack([s[s[:, 0] > 0][-inputs:] for s in (ball, ring)]), torch.stack([ball, ring])[:, :count]


def test_the_names_are_the_networks():
    assert tuple(NETWORKS) == NAMES


@pytest.mark.parametrize(("name", "outputs", "published"), PUBLISHED)
def test_paper_sizes_have_the_published_parameter_counts(name, outputs, published):
    count = parameter_count("paper", min(outputs // 4, 2048), outputs, network=name)
    assert count == pytest.approx(published, rel=0.002)


@pytest.mark.parametrize("name", NETWORKS)
def test_overfits_a_small_batch(name):
    partial, complete = two_shapes(128, 512 * NETWORKS[name].TRUE_SAMPLES)
    network, steps = NETWORKS[name]("small", 128, 512), STEPS.get(name, 120)
    optimiser = network.recipe.optimiser(network)
    for step in range(steps):
        network.recipe.schedule(network, optimiser, step / steps)
        optimiser.zero_grad()
        network.loss(network(partial), complete).mean().backward()
        optimiser.step()
    fine = network(partial)["fine"]
    error = ops.chamfer(fine, complete)
    assert (error < 0.5 * ops.chamfer(partial, complete)).all()
    assert (error < 0.3 * ops.chamfer(fine.flip(0), complete)).all(), "it ignores its input"


@pytest.mark.parametrize("mixed", [False, True])
@pytest.mark.parametrize("name", NETWORKS)
def test_every_weight_gets_a_gradient(name, mixed):
    partial, complete = two_shapes(100, 256 * NETWORKS[name].TRUE_SAMPLES)
    network = NETWORKS[name]("small", 100, 256)
    with torch.autocast("cpu", enabled=mixed):
        prediction = network(partial)
        loss = network.loss(prediction, complete)
    loss.mean().backward()
    assert (loss.shape, prediction["fine"].dtype) == ((2,), torch.float32)
    assert [key for key, p in network.named_parameters() if p.grad is None or not p.grad.isfinite().all()] == []


@pytest.mark.parametrize("name", NETWORKS)
def test_inference_is_repeatable_and_independent_of_the_batch(name):
    partial, _ = two_shapes(128, 1)
    network = NETWORKS[name]("small", 128, 512).eval()
    with torch.no_grad():
        fine = network(partial)["fine"]
        assert fine.equal(network(partial)["fine"])
        assert ops.chamfer(fine[1:], network(partial[1:])["fine"]) < 2e-3


def test_msenets_ablations_remove_what_they_name():
    assert parameter_count(network="msenet", multi_scope=False) < parameter_count(network="msenet")
    partial, _ = two_shapes(128, 1)
    for partial_input in (True, False):
        network = NETWORKS["msenet"]("small", 128, 512, partial_input=partial_input).eval()
        network.code.register_forward_hook(lambda _, __, code: torch.zeros_like(code))
        first, second = network(partial)["coarse"]
        assert first.allclose(second, atol=1e-5) != partial_input


@pytest.mark.parametrize("arguments", [("huge",), ("small", 512, 3000), ("small", 2048, 2048), ("small", 8, 256)])
def test_refuses_a_bad_shape(arguments):
    with pytest.raises(NavlibError):
        NETWORKS["pcn"](*arguments)
