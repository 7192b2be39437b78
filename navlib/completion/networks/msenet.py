"""MSENet, the multi-scope feature extraction network (Ma et al., Cells 11(24):4107, 2022).

The paper gives no widths, scopes or refiner. The widths are SpareNet's and the refiner is MSN's.
"""

from itertools import pairwise

import torch
from torch import Tensor, nn

from navlib.completion.networks import recipes
from navlib.completion.networks.base import Network, Prediction
from navlib.completion.networks.edges import EdgeConv
from navlib.completion.networks.layers import (
    MLP,
    BatchNorm,
    dense_code,
    leaky_relu,
    max_and_mean_pool,
    nearest,
    start_small,
    take,
)
from navlib.completion.networks.patches import StyleDecoder, as_cloud
from navlib.completion.networks.refiner import EXPANSION_WEIGHT, Refiner
from navlib.completion.networks.sparenet import DIMENSIONS, PATCHES

SCOPES = (5, 10, 20)
SURROUNDINGS = 48  # input points, about enough to reach across a vessel


class MultiScope(nn.Module):
    """Lifts the features, runs a gated EdgeConv at each scope, and fuses them by softmax weights for each channel."""

    def __init__(self, before: int, after: int, scopes: tuple[int, ...]) -> None:
        super().__init__()
        self.scopes = scopes
        self.lift = MLP(before, after, activation=leaky_relu, activate_last=True)
        self.branches = nn.ModuleList(EdgeConv(after, after, BatchNorm(after), excite=True) for _ in scopes)
        self.choose = MLP(after, after // 2, len(scopes) * after, between=()) if len(scopes) > 1 else None

    def forward(self, features: Tensor, neighbours: Tensor) -> Tensor:
        lifted = self.lift(features)
        scoped = [
            edges(lifted, lifted, neighbours[..., :k]) for edges, k in zip(self.branches, self.scopes, strict=True)
        ]
        if self.choose is None:
            return lifted + scoped[0]
        stacked = torch.stack(scoped, 1)
        weights = self.choose(stacked.mean((1, 2))).view(len(lifted), len(scoped), 1, -1).softmax(1)
        return lifted + (weights * stacked).sum(1)


def patch_guides(partial: Tensor, patch_size: int) -> Tensor:
    """An input point for each grid point: (patches, channels, clouds, patch_size). Its first three are x, y, z.

    The input is halved across its longest side until the cells hold about a patch each, and the patches take the cells
    in turn. A patch is then compact, and has much the same place in every cloud.
    """
    clouds, count, channels = partial.shape
    cells = 1
    while cells < PATCHES and 2 * cells * patch_size <= count:
        cells *= 2
    points = partial[:, torch.arange(cells * patch_size) % count]
    while len(points) < clouds * cells:
        side = (points.amax(1) - points.amin(1))[:, :3].argmax(1)
        order = points[torch.arange(len(points)), :, side].argsort(dim=1, stable=True)
        points = take(points, order).view(2 * len(points), -1, channels)
    return points.view(clouds, cells, patch_size, channels).repeat(1, PATCHES // cells, 1, 1).permute(1, 3, 0, 2)


class MSENet(Network):
    """Four multi-scope modules, style-based folding of 32 patches guided by the input, and refinement.

    The paper's ablations are `multi_scope=False`, which keeps k = 5 alone, and `partial_input=False`, which hides the
    input from the decoder. With `residual`, a patch is an offset from its input points. That suits shapes that differ
    as much as vessels do, but one known organ is learned far sooner without. Version 1 weights have no `places`.
    """

    PAPER_RECIPE = recipes.CONSTANT
    TRUE_SAMPLES = 2

    def __init__(
        self,
        size: str = "small",
        inputs: int = 512,
        outputs: int = 2048,
        multi_scope: bool = True,
        partial_input: bool = True,
        residual: bool = True,
        places: bool = True,
    ) -> None:
        super().__init__(size, inputs, outputs)
        widths, code, folds = DIMENSIONS[size]
        self.scopes, self.partial_input = SCOPES if multi_scope else SCOPES[:1], partial_input
        self.encoder = nn.ModuleList(MultiScope(a, b, self.scopes) for a, b in pairwise((3, *widths)))
        self.code = dense_code(2 * widths[-1], code)
        self.decoder = StyleDecoder(
            code, folds, PATCHES, outputs, guides=6 * partial_input, batch_norm=False, places=places
        )
        self.refiner = Refiner(size, PATCHES)
        self.residual = residual and partial_input
        if self.residual:
            start_small(self.decoder.last)
        else:
            self.decoder.favour_grid()

    def forward(self, partial: Tensor) -> Prediction:
        features, neighbours = partial, nearest(partial, partial, SURROUNDINGS)
        for module in self.encoder:
            features = module(features, neighbours)
        code = self.code(max_and_mean_pool(features))
        if self.partial_input:
            # Relative to its surroundings a point's coordinates tell which way the wall faces, and so where the far
            # wall is. The factor brings them to the size of the grid's.
            relative = 16 * (partial - take(partial, neighbours).mean(2))
            guides = patch_guides(torch.cat([partial, relative], -1), self.outputs // PATCHES)
            coarse = self.decoder(code, guides) + (as_cloud(guides[:, :3]) if self.residual else 0)
        else:
            coarse = self.decoder(code)
        fine, expansion = self.refiner(coarse, partial)
        return {"coarse": coarse, "fine": fine, "expansion": expansion}

    def loss(self, prediction: Prediction, complete: Tensor) -> Tensor:
        """The paper's joint loss, with a true sample of its own for each EMD."""
        for_coarse, for_fine = complete.chunk(2, dim=1)
        matching = self.emd(prediction["coarse"], for_coarse) + self.emd(prediction["fine"], for_fine)
        return matching + EXPANSION_WEIGHT * prediction["expansion"]
