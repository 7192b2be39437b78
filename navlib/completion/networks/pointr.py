"""PoinTr (Yu et al., ICCV 2021)."""

from functools import partial as bind

import torch
from torch import Tensor

from navlib.completion.networks import recipes
from navlib.completion.networks.base import Network, Prediction
from navlib.completion.networks.layers import MLP, farthest, flat_grid, leaky_relu, max_pool, nearest, start_small
from navlib.completion.networks.transformer import DIMENSIONS, NEIGHBOURS, Decoder, Grouper, encoder_blocks


class PoinTr(Network):
    """Translates proxies of the seen part into proxies of the missing part. The output includes the input."""

    PAPER_RECIPE = recipes.POINTR
    CHAMFER_NORM = 1
    grid: Tensor

    def __init__(self, size: str = "small", inputs: int = 512, outputs: int = 2048) -> None:
        super().__init__(size, inputs, outputs)
        dimensions = DIMENSIONS[size]
        width, code = dimensions.width, dimensions.code
        paper = size == "paper"
        patch = 64 if paper or outputs > 2048 else 16
        self.queries = -((inputs - outputs) // patch)
        self.register_buffer("grid", flat_grid(patch, -1, 1), persistent=False)
        mlp = bind(MLP, activation=leaky_relu)
        self.grouper = Grouper(dimensions, 512, 128) if paper else Grouper(dimensions, 256, 64)
        self.tokens, self.position = mlp(dimensions.grouper[-1], width, width), mlp(3, 128, width)
        self.encoder = encoder_blocks(dimensions, bias=False)
        self.code = mlp(width, code, code)
        self.centres = MLP(code, code, 3 * self.queries, between=())
        self.query = mlp(code + 3, code, code, width, between=())
        self.decoder = Decoder(dimensions, False, mlp)
        hidden = (256, 128) if paper else (32, 16)
        self.first_fold, self.second_fold = MLP(2 + width, *hidden, 3), MLP(3 + width, *hidden, 3)
        start_small(self.second_fold.rest[-1])

    def forward(self, partial: Tensor) -> Prediction:
        proxies, features = self.grouper(partial)
        tokens, position = self.tokens(features), self.position(proxies)
        neighbours = nearest(proxies, proxies, NEIGHBOURS)
        for block in self.encoder:
            tokens = block(tokens + position, neighbours)
        code = max_pool(self.code(tokens))
        centres = self.centres(code).view(len(partial), -1, 3).float()
        features = self.decoder(self.query(code, centres), centres, tokens, proxies, self.queries)[:, :, None]
        patches = centres[:, :, None] + self.second_fold(self.first_fold(self.grid, features), features)
        return {
            "coarse": torch.cat([centres, farthest(partial, self.queries)], 1),
            "fine": torch.cat([patches.flatten(1, 2), partial], 1),
        }
