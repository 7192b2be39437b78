"""EdgeConv (Wang et al., 2019) on batches of clouds in which every point has k neighbours."""

from typing import Any

import torch
import torch_geometric.nn
from torch import Tensor, nn
from torch.nn import functional
from torch_geometric import EdgeIndex

from navlib.completion.networks.layers import Linear, SqueezeExcite, linear
from navlib.completion.networks.pooling import PoolNeighbours
from navlib.ops.cpu.lanes import LANES


class EdgeConv(torch_geometric.nn.EdgeConv):
    """max over neighbours j of LeakyReLU(gate * norm(W [x_i, x_j - x_i])).

    W is linear, so an edge is a term of its centre plus a term of its neighbour, and only the second needs pooling. The
    norm is affine, the gate is positive and LeakyReLU rises, so all three are applied after the maximum. `norm` is a
    batch or group norm over the edges, and `excite` gates by the mean over all of a cloud's edges.
    """

    SUPPORTS_FUSED_EDGE_INDEX = True

    def __init__(
        self, before: int, after: int, norm: nn.BatchNorm1d | nn.GroupNorm | None = None, excite: bool = False
    ) -> None:
        super().__init__(norm or nn.Identity())
        self.linear = Linear(2 * before, after, bias=norm is None)
        self.gate = SqueezeExcite(after).gate if excite else None

    def forward(self, centres: Tensor, sources: Tensor, neighbours: Tensor) -> Tensor:
        """`neighbours` is (clouds, centres, k) and indexes `sources`."""
        weight, bias = self.linear.weight, self.linear.bias
        # Where the norm's scale is negative, the least edge wins. Those channels are pooled upside down.
        sign = None if bias is not None else 1 - 2 * (self.nn.weight < 0).to(weight.dtype)
        of_centre, of_difference = (weight if sign is None else sign[:, None] * weight).chunk(2, dim=1)
        own = linear(centres, of_centre - of_difference, bias).to(weight.dtype)
        top, mean, within = self._pool(linear(sources, of_difference).to(weight.dtype), neighbours)
        strongest, middles = own + top, own + mean
        average = middles.mean(1, keepdim=True)
        if sign is not None:
            variance = within + (middles - average).square().mean(1, keepdim=True)
            centre, variance = self._moments(sign * average, variance, neighbours.numel())
            scale = self.nn.weight * (variance + self.nn.eps).rsqrt()
            shift, scale = self.nn.bias - centre * scale, sign * scale
            strongest, average = torch.addcmul(shift, strongest, scale), torch.addcmul(shift, average, scale)
        return functional.leaky_relu(strongest if self.gate is None else strongest * self.gate(average), 0.2)

    def _moments(self, mean: Tensor, variance: Tensor, edges: int) -> tuple[Tensor, Tensor]:
        """The norm's mean and variance, from those of each cloud and channel."""
        norm = self.nn
        if isinstance(norm, nn.GroupNorm):
            groups, channels = norm.num_groups, norm.num_channels // norm.num_groups
            grouped = _merged(mean.unflatten(2, (groups, -1)), variance.unflatten(2, (groups, -1)), axis=3)
            mean, variance = (part.flatten(2).repeat_interleave(channels, 2) for part in grouped)
            return mean, variance
        if not self.training:
            return norm.running_mean, norm.running_var
        mean, variance = _merged(mean, variance, axis=0)
        with torch.no_grad():
            norm.running_mean.lerp_(mean.flatten(), norm.momentum)
            norm.running_var.lerp_(variance.flatten() * (edges / (edges - 1)), norm.momentum)
            norm.num_batches_tracked += 1
        return mean, variance

    def _pool(self, others: Tensor, neighbours: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        clouds, count, k = neighbours.shape
        starts = neighbours + others.shape[1] * torch.arange(clouds, device=others.device)[:, None, None]
        ends = torch.arange(clouds * count, device=others.device)[:, None].expand(-1, k)
        edges = torch.stack([starts.flatten(), ends.flatten()])
        if others.device.type == "cpu" and others.shape[2] % LANES == 0:
            edges = EdgeIndex(edges, sort_order="col")  # which asks for the fused pass
        size = clouds * others.shape[1], clouds * count
        return self.propagate(edges, size, x=(others.flatten(0, 1), None), others=others, neighbours=neighbours)

    def propagate(self, *arguments: Any, **named: Any) -> Any:
        """Without this, torch-geometric compiles its own, and leaves a file in the temporary folder."""
        return torch_geometric.nn.MessagePassing.propagate(self, *arguments, **named)

    def message_and_aggregate(self, edge_index: Tensor, others: Tensor, neighbours: Tensor) -> Any:
        return PoolNeighbours.apply(others, neighbours)

    def message(self, x_j: Tensor, neighbours: Tensor) -> Tensor:
        return x_j.view(*neighbours.shape, -1)

    def aggregate(self, inputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        variance, mean = torch.var_mean(inputs, 2, correction=0)  # Equal neighbourhoods need no scatter.
        return inputs.max(2).values, mean, variance.mean(1, keepdim=True)


def _merged(means: Tensor, variances: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    """The mean and variance of equally large groups, taken together."""
    mean = means.mean(axis, keepdim=True)
    return mean, (variances + (means - mean).square()).mean(axis, keepdim=True)
