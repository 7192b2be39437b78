import torch
import torch_geometric.nn
from torch import nn
from torch.nn import functional
from torch.testing import assert_close

from navlib.completion.networks import NETWORKS
from navlib.completion.networks.edges import EdgeConv
from navlib.completion.networks.layers import BatchNorm, Linear, nearest, take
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


def test_gated_edge_conv_follows_msenets_equations():
    points, layer = random(2, 30, 3), EdgeConv(3, 8, BatchNorm(8), excite=True)
    neighbours = nearest(points, points, 5)
    own = points[:, :, None].expand(-1, -1, 5, -1)
    edges = layer.nn(layer.linear(torch.cat([own, take(points, neighbours) - own], -1)))
    gated = edges * layer.gate(edges.mean((1, 2), keepdim=True))
    assert_close(layer(points, points, neighbours), functional.leaky_relu(gated, 0.2).amax(2))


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
