import copy

import pytest
import torch
import torch_geometric.nn
from torch import nn
from torch.nn import functional
from torch.testing import assert_close

from navlib import ops
from navlib.completion.networks import NETWORKS
from navlib.completion.networks.edges import EdgeConv
from navlib.completion.networks.layers import BatchNorm, Linear, linear, nearest, take
from navlib.completion.networks.msenet import patch_guides
from navlib.completion.networks.patches import PatchLinear, adain
from navlib.completion.networks.topnet import branching


def random(*shape):
    torch.manual_seed(sum(shape))
    return torch.randn(shape)


def test_linear_equals_a_layer_on_the_concatenation():
    code, points, layer = random(2, 1, 5), random(2, 7, 3), Linear(8, 4)
    joined = torch.cat([code.expand(-1, 7, -1), points], -1)
    assert_close(layer(code, points), functional.linear(joined, layer.weight, layer.bias))


def test_each_patch_has_its_own_layer():
    features, layer = random(4, 5, 2, 7), PatchLinear(4, 5, 6)
    assert_close(layer(features), torch.einsum("poi,pibn->pobn", layer.weight, features) + layer.bias)


def test_adain_sets_each_channels_mean_and_deviation():
    scale, shift = random(5, 2, 1).abs() + 0.1, random(5, 2, 1) * 3
    styled = adain(random(4, 5, 2, 64) * 7 + 2, scale, shift)
    assert_close(styled.mean(3), shift[..., 0].expand(4, -1, -1))
    assert_close(styled.std(3, correction=0), scale[..., 0].expand(4, -1, -1))


def test_edge_conv_equals_torch_geometrics():
    points, layer = random(2, 30, 3), EdgeConv(3, 8)
    neighbours = nearest(points, points, 5)
    stock = torch_geometric.nn.EdgeConv(nn.Sequential(nn.Linear(6, 8), nn.LeakyReLU(0.2)))
    stock.nn[0].load_state_dict(layer.linear.state_dict())
    ends = torch.arange(30).repeat_interleave(5)
    expected = [
        stock(cloud, torch.stack([near.flatten(), ends])) for cloud, near in zip(points, neighbours, strict=True)
    ]
    assert_close(layer(points, points, neighbours), torch.stack(expected))


@pytest.mark.parametrize("width", [8, 32], ids=["by edges", "fused"])
@pytest.mark.parametrize("grouped", [False, True])
def test_gated_edge_conv_follows_msenets_equations(width, grouped):
    points = random(2, 30, 3).double().requires_grad_()
    layer = EdgeConv(3, width, nn.GroupNorm(4, width) if grouped else BatchNorm(width), excite=True).double()
    nn.init.normal_(layer.nn.weight)  # half of the scales are negative
    nn.init.normal_(layer.nn.bias)
    plain, neighbours, upstream = (
        copy.deepcopy(layer),
        nearest(points[:, :20], points, 5),
        random(2, 20, width).double(),
    )
    for training in (True, False):
        own = points[:, :20, None].expand(-1, -1, 5, -1)
        edges = plain.train(training).linear(torch.cat([own, take(points, neighbours) - own], -1))
        edges = plain.nn(edges.movedim(3, 1)).movedim(1, 3) if grouped else plain.nn(edges)
        expected = functional.leaky_relu(edges * plain.gate(edges.mean((1, 2), keepdim=True)), 0.2).amax(2)
        found = layer.train(training)(points[:, :20], points, neighbours)
        assert_close(found, expected)
        assert_close(layer.state_dict(), plain.state_dict())
        assert_close(
            torch.autograd.grad(found, [points, *layer.parameters()], upstream),
            torch.autograd.grad(expected, [points, *plain.parameters()], upstream),
        )


@pytest.mark.parametrize("rows", [2048, 7 * 289])
def test_a_large_product_is_the_same_as_a_convolution(rows):
    given = [random(*shape).requires_grad_() for shape in ((2, rows, 40), (48, 40), (48,))]
    found, expected, upstream = linear(*given), functional.linear(*given), random(2, rows, 48) / 64
    assert_close(found, expected, atol=1e-4, rtol=1e-4)
    gradients = (torch.autograd.grad(result, given, upstream) for result in (found, expected))
    assert_close(*gradients, atol=1e-4, rtol=1e-4)


def test_the_small_emd_loss_sends_spare_points_far():
    """Both ends of a rod have points, but one has 90% of them and should have half."""
    truth = random(1, 2048, 3) * 0.1
    points = truth.flip(1).clone()
    truth[:, ::2, 0] += 2
    points[:, ::10, 0] += 2
    points.requires_grad_()

    def pull(loss):
        return -torch.autograd.grad(loss(points, truth), points)[0][..., 0].sum()

    assert pull(NETWORKS["msn"]().emd) > 0.15 > 3 * pull(ops.emd_loss)  # the true EMD's is 0.4


def test_patch_guides_use_every_input_point_equally_and_are_compact():
    partial = random(2, 512, 3)
    guides = patch_guides(partial, 64).permute(2, 0, 3, 1)
    for cloud, patches in zip(partial, guides, strict=True):
        points, counts = patches.flatten(0, 1).unique(dim=0, return_counts=True)
        assert points.equal(cloud.unique(dim=0)) and (counts == 4).all()
        assert patches.var(1).mean() < 0.5 * cloud.var(0).mean()


def test_topnet_branches_as_published():
    assert branching(2048, 8) == [2, 2, 2, 2, 2, 4, 4, 4]
    assert branching(8192, 8) == [2, 2, 2, 4, 4, 4, 4, 4]


def test_denoising_queries_do_not_change_the_completion():
    network, partial = NETWORKS["adapointr"](inputs=128, outputs=512), random(2, 128, 3)
    training = network(partial)
    assert "denoised" in training
    assert_close(training["fine"], network.eval()(partial)["fine"])
