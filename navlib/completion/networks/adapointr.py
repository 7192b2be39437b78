"""AdaPoinTr (Yu et al., TPAMI 2023)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from navlib import ops
from navlib.completion.networks import recipes
from navlib.completion.networks.base import Network, Prediction
from navlib.completion.networks.layers import farthest, max_pool, nearest, start_small, take
from navlib.completion.networks.transformer import DIMENSIONS, NEIGHBOURS, Decoder, Grouper, encoder_blocks, gelu_mlp


class QueryBank(nn.Module):
    """Scores predicted centres and half as many input points, and keeps the best two thirds.

    A sort passes no gradient, so each kept query is also scaled by its score, through which the scorer learns. Each
    slot has a score of its own too. A score of position alone would leave one whole region without queries.
    """

    def __init__(self, code: int, hidden: int, count: int) -> None:
        super().__init__()
        self.count = count
        self.centres = gelu_mlp(code, code, 3 * count)
        self.scorer = gelu_mlp(3, hidden, hidden, 1)
        self.slots = nn.Parameter(torch.cat([torch.linspace(3, -3, count), torch.linspace(3, -3, count // 2)]))
        start_small(self.scorer.rest[-1])

    def forward(self, code: Tensor, partial: Tensor) -> tuple[Tensor, Tensor]:
        """The kept centres, and their scores from 0 to 1."""
        bank = torch.cat([self.centres(code).view(len(code), -1, 3).float(), farthest(partial, self.count // 2)], 1)
        scores, kept = (self.scorer(bank.detach())[..., 0] + self.slots).topk(self.count, dim=1)
        return take(bank, kept), scores.sigmoid()[..., None]


class AdaPoinTr(Network):
    """PoinTr with adaptive queries that rebuild the whole shape, and with denoising queries in training."""

    PAPER_RECIPE = recipes.ADAPOINTR
    CHAMFER_NORM = 1

    def __init__(self, size: str = "small", inputs: int = 512, outputs: int = 2048) -> None:
        super().__init__(size, inputs, outputs)
        dimensions = DIMENSIONS[size]
        width, code = dimensions.width, dimensions.code
        queries, self.noisy_queries, hidden = (512, 64, 512) if size == "paper" else (128, 16, 128)
        self.queries = min(queries, outputs)
        self.patch = outputs // self.queries
        self.grouper = Grouper(dimensions, 512, 256) if size == "paper" else Grouper(dimensions, 256, 96)
        self.tokens, self.position = gelu_mlp(dimensions.grouper[-1], hidden, width), gelu_mlp(3, 128, width)
        self.encoder = encoder_blocks(dimensions, bias=True)
        self.code = gelu_mlp(width, code, code)
        self.bank = QueryBank(code, hidden // 2, self.queries)
        self.query = gelu_mlp(code + 3, code, code, width)
        self.decoder = Decoder(dimensions, True, gelu_mlp)
        self.offsets = gelu_mlp(2 * width, hidden, 3 * self.patch)
        start_small(self.offsets.rest[-1])

    def forward(self, partial: Tensor) -> Prediction:
        proxies, features = self.grouper(partial)
        tokens = self.tokens(features) + self.position(proxies)
        neighbours = nearest(proxies, proxies, NEIGHBOURS)
        for block in self.encoder:
            tokens = block(tokens, neighbours)
        code = max_pool(self.code(tokens))
        centres, scores = self.bank(code, partial)
        if self.training:
            clean = farthest(partial, self.noisy_queries)
            centres = torch.cat([centres, clean + (0.01 * torch.randn_like(clean)).clamp(-0.05, 0.05)], 1)
            scores = functional.pad(scores, (0, 0, 0, self.noisy_queries), value=1)

        real = self.queries
        features = self.decoder(self.query(code, centres) * scores, centres, tokens, proxies, real)
        patches = centres[:, :, None] + self.offsets(max_pool(features[:, :real]), features).unflatten(2, (-1, 3))
        prediction = {"coarse": centres[:, :real], "fine": patches[:, :real].flatten(1, 2)}
        if self.training:
            prediction |= {"noisy": centres[:, real:], "denoised": patches[:, real:].flatten(1, 2)}
        return prediction

    def loss(self, prediction: Prediction, complete: Tensor) -> Tensor:
        loss = super().loss(prediction, complete)
        if "noisy" in prediction:
            around = take(complete, nearest(prediction["noisy"], complete, self.patch)).flatten(1, 2)
            loss = loss + 0.5 * ops.chamfer(prediction["denoised"], around)
        return loss
