"""MSN's second stage, which SpareNet and MSENet share."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from navlib import ops
from navlib.completion.networks.layers import MLP, BatchNorm, SqueezeExcite, max_pool, start_small, take

EXPANSION_WEIGHT = 0.1
_WIDTHS = {"paper": ((64, 128, 1024), (512, 256, 128)), "small": ((16, 32, 32), (32, 32, 16))}


class Refiner(nn.Module):
    """Merges a patched cloud with the input, samples it evenly, and moves each point by a residual."""

    def __init__(self, size: str, patches: int, excite: bool = False) -> None:
        super().__init__()
        (local, middle, code), decoder = _WIDTHS[size]
        between = (BatchNorm, SqueezeExcite) if excite else (BatchNorm,)
        self.patches = patches
        self.local = MLP(4, local, between=between, activate_last=True)
        self.code = nn.Sequential(MLP(local, middle, code, between=between), BatchNorm(code))
        self.residual = MLP(code + local, *decoder, 3, between=between)
        start_small(self.residual.rest[-1])

    def forward(self, coarse: Tensor, partial: Tensor) -> tuple[Tensor, Tensor]:
        """The refined cloud, and the expansion penalty of the coarse one."""
        count = coarse.shape[1]
        penalty, spacing = ops.expansion_penalty(coarse, count // self.patches)
        merged = torch.cat([functional.pad(coarse, (0, 1)), functional.pad(partial, (0, 1), value=1)], 1)
        # Input points count double, so that they are taken where the prediction is thin.
        chosen = ops.minimum_density_points(merged[..., :3], count, spacing, 1 + merged[..., 3])
        sampled = take(merged, chosen)
        local = self.local(sampled)
        return sampled[..., :3] + self.residual(max_pool(self.code(local)), local).tanh(), penalty
