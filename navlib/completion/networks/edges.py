"""EdgeConv (Wang et al., 2019) on batches of clouds in which every point has k neighbours."""

import torch
import torch_geometric.nn
from torch import Tensor, nn
from torch.nn import functional

from navlib.completion.networks.layers import Linear, SqueezeExcite


class EdgeConv(torch_geometric.nn.EdgeConv):
    """max over neighbours j of LeakyReLU(gate * norm(W [x_i, x_j - x_i])).

    W is linear, so it is applied to each point before the edges are formed, at 1/k of the cost. The gate is positive
    and LeakyReLU rises, so both are applied after the maximum. `excite` gates by the mean over all of a cloud's edges.
    """

    def __init__(self, before: int, after: int, norm: nn.Module | None = None, excite: bool = False) -> None:
        super().__init__(norm or nn.Identity())
        self.linear = Linear(2 * before, after, bias=norm is None)
        self.gate = SqueezeExcite(after).gate if excite else None

    def forward(self, centres: Tensor, sources: Tensor, neighbours: Tensor) -> Tensor:
        """`neighbours` is (clouds, centres, k) and indexes `sources`."""
        clouds, count, k = neighbours.shape
        of_centre, of_difference = self.linear.weight.chunk(2, dim=1)
        own = functional.linear(centres, of_centre - of_difference, self.linear.bias)
        others = functional.linear(sources, of_difference).flatten(0, 1)
        starts = neighbours + sources.shape[1] * torch.arange(clouds, device=own.device)[:, None, None]
        ends = torch.arange(clouds * count, device=own.device).repeat_interleave(k)
        edge_index = torch.stack([starts.flatten(), ends])
        return self.propagate(edge_index, x=(others, None), own=own, size=(len(others), clouds * count))

    def message(self, x_j: Tensor, own: Tensor) -> Tensor:
        return self.nn(x_j.view(own.shape[0], own.shape[1], -1, own.shape[2]) + own.unsqueeze(2))

    def aggregate(self, inputs: Tensor) -> Tensor:
        # Equal neighbourhoods need no scatter. Pooling is the one maximum that torch vectorises with its indices.
        strongest = functional.max_pool2d(inputs.permute(0, 3, 1, 2), (1, inputs.shape[2]))[..., 0].transpose(1, 2)
        if self.gate is not None:
            strongest = strongest * self.gate(inputs.flatten(1, 2).mean(1, keepdim=True))
        return functional.leaky_relu(strongest, 0.2)


class EdgeGroupNorm(nn.GroupNorm):
    """Over the (points, k) edges of each cloud, in four groups of channels."""

    def __init__(self, width: int) -> None:
        super().__init__(4, width)

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
