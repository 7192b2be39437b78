"""How each network is optimised. Schedules run over the share of the budget spent, whatever the budget is."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import nn

from navlib.completion.networks.layers import Linear
from navlib.completion.networks.patches import PatchLinear


@dataclass(frozen=True)
class TrainingRecipe:
    rate: float
    batch: int
    epochs: int  # the length of the schedules
    rate_factor: Callable[[float], float] = lambda epoch: 1.0
    norm_momentum: Callable[[float], float] = lambda epoch: 0.1
    betas: tuple[float, float] = (0.9, 0.999)
    weight_decay: float = 0.0  # on matrices only
    normal_start: bool = False  # N(0, 0.02) in layers applied to each point, N(0, 0.01) in those applied to a cloud

    def initialise(self, network: nn.Module) -> None:
        for layer in network.modules():
            if self.normal_start and isinstance(layer, nn.Linear | PatchLinear):
                nn.init.normal_(layer.weight, std=0.02 if isinstance(layer, Linear | PatchLinear) else 0.01)

    def optimiser(self, network: nn.Module) -> torch.optim.Optimizer:
        groups = [
            {"params": [p for p in network.parameters() if p.ndim > 1], "weight_decay": self.weight_decay},
            {"params": [p for p in network.parameters() if p.ndim <= 1], "weight_decay": 0.0},
        ]
        return torch.optim.AdamW(groups, self.rate, self.betas, foreach=True)

    def schedule(self, network: nn.Module, optimiser: torch.optim.Optimizer, progress: float) -> None:
        """Set the learning rate and the batch norms' momentum for a share of the run, from 0 to 1."""
        epoch = progress * self.epochs
        for group in optimiser.param_groups:
            group["lr"] = self.rate * self.rate_factor(epoch)
        for layer in network.modules():
            if isinstance(layer, nn.BatchNorm1d):
                layer.momentum = self.norm_momentum(epoch)


def _warm_up_then_cosine(progress: float) -> float:
    return min(0.1 + progress / 0.03, 1) * (0.01 + 0.99 * math.cos(progress * math.pi / 2) ** 2)


SMALL = TrainingRecipe(2e-3, 8, 1, _warm_up_then_cosine, betas=(0.9, 0.99))
HALVING = TrainingRecipe(1e-4, 32, 150, lambda epoch: 0.5 ** (epoch // 50))
TOPNET = replace(HALVING, rate=1e-3)
POINTR = TrainingRecipe(
    5e-4,
    48,
    300,
    lambda epoch: max(0.9 ** (epoch / 21), 0.02),
    lambda epoch: max(0.9 * 0.5 ** (epoch / 21), 0.01),
    weight_decay=5e-4,
)
ADAPOINTR = replace(POINTR, rate=1e-4, batch=16, epochs=600)
CONSTANT = TrainingRecipe(1e-4, 32, 150, betas=(0.0, 0.9), normal_start=True)
