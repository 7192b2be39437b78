"""GRNet, the gridding residual network (Xie et al., ECCV 2020)."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from navlib import ops
from navlib.completion.networks import recipes
from navlib.completion.networks.base import Network, Prediction
from navlib.completion.networks.layers import MLP, leaky_relu, relu, start_small, take


class GRNet(Network):
    """A 3D U-Net completes a grid. Points drawn from it gather its features, and each spawns several."""

    PAPER_RECIPE = recipes.HALVING

    def __init__(self, size: str = "small", inputs: int = 512, outputs: int = 2048) -> None:
        super().__init__(size, inputs, outputs)
        paper, dense_output = size == "paper", outputs > 2048
        widths = (1, 32, 64, 128, 256) if paper else (1, 4, 8, 16, 32)
        self.side = 64 if paper and dense_output else 32
        self.zoom = 0.5 if paper else 1.0  # the small grid cannot spare a margin
        self.children_each = 8 if dense_output else 4
        self.down = nn.ModuleList(
            nn.Sequential(nn.Conv3d(a, b, 4, padding=2), nn.BatchNorm3d(b), leaky_relu(), nn.MaxPool3d(2))
            for a, b in pairwise(widths)
        )
        flat = widths[-1] * (self.side // 16) ** 3
        self.dense = MLP(flat, 2048 if paper else 128, flat, between=(), activate_last=True)
        self.up = nn.ModuleList(
            nn.Sequential(nn.ConvTranspose3d(a, b, 4, 2, 1, bias=False), nn.BatchNorm3d(b), relu())
            for a, b in pairwise(widths[::-1])
        )
        gathered = 8 * sum(widths[1:4])
        hidden = (gathered, gathered // 4, gathered // 16) if paper else (96, 64, 32)
        self.offsets = MLP(gathered, *hidden, 3 * self.children_each, between=())
        start_small(self.offsets.rest[-1])

    def forward(self, partial: Tensor) -> Prediction:
        partial = partial * self.zoom
        skips = [ops.gridding(partial, self.side)[:, None]]
        for stage in self.down:
            skips.append(stage(skips[-1]))
        deepest = skips.pop()
        maps = [deepest + self.dense(deepest.flatten(1)).view(deepest.shape)]
        for stage in self.up:
            maps.append(stage(maps[-1]) + skips.pop())

        coarse = self._draw(partial, *ops.reverse_gridding(maps[-1][:, 0]))
        features = [ops.cubic_features(coarse.detach(), grid).flatten(2) for grid in maps[1:4]]
        fine = coarse[:, :, None] + self.offsets(*features).unflatten(2, (-1, 3))
        return {"coarse": coarse / self.zoom, "fine": fine.flatten(1, 2) / self.zoom}

    def _draw(self, partial: Tensor, cells: Tensor, filled: Tensor) -> Tensor:
        """Coarse points, at random from the input and the filled cells. Outside training, the draw is fixed."""
        usable = torch.cat([filled.new_ones(partial.shape[:2]), filled], 1)
        if self.training:
            keys = torch.rand(usable.shape, device=usable.device)
        else:
            keys = torch.rand(usable.shape[1], generator=torch.Generator().manual_seed(0)).to(usable.device)
        count = self.outputs // self.children_each
        order = (keys + usable).topk(count, dim=1).indices
        again_if_too_few = torch.arange(count, device=usable.device) % usable.sum(1, keepdim=True)
        return take(torch.cat([partial, cells], 1), order.gather(1, again_if_too_few))
