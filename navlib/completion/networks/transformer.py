"""The geometry-aware transformer that PoinTr and AdaPoinTr share."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from navlib import ops
from navlib.completion.networks.edges import EdgeConv
from navlib.completion.networks.layers import MLP, Linear, max_pool, nearest, take

NEIGHBOURS = 8


@dataclass(frozen=True)
class Dimensions:
    grouper: tuple[int, int, int, int]
    grouper_neighbours: int
    width: int
    heads: int
    encoder_blocks: int
    decoder_blocks: int
    code: int


DIMENSIONS = {
    "paper": Dimensions((32, 64, 64, 128), 16, 384, 6, 6, 8, 1024),
    "small": Dimensions((16, 32, 32, 64), 8, 64, 4, 2, 2, 128),
}


class Grouper(nn.Module):
    """Point proxies: four EdgeConvs, with farthest-point sampling before the second and the fourth."""

    def __init__(self, dimensions: Dimensions, first_centres: int, last_centres: int) -> None:
        super().__init__()
        self.k, self.counts = dimensions.grouper_neighbours, (None, first_centres, None, last_centres)
        self.lift = Linear(3, 8)
        self.layers = nn.ModuleList(EdgeConv(a, b, nn.GroupNorm(4, b)) for a, b in pairwise((8, *dimensions.grouper)))

    def forward(self, points: Tensor) -> tuple[Tensor, Tensor]:
        features = self.lift(points)
        for layer, count in zip(self.layers, self.counts, strict=True):
            centres, own = points, features
            if count:
                kept = ops.farthest_points(points, min(count, points.shape[1]))
                centres, own = take(points, kept), take(features, kept)
            points, features = centres, layer(own, features, nearest(centres, points, self.k))
        return points, features


class Attention(nn.Module):
    """Multi-head attention. If geometry-aware, an EdgeConv over the nearest tokens in space is merged into it."""

    def __init__(self, dimensions: Dimensions, bias: bool, geometry: bool) -> None:
        super().__init__()
        width, self.heads = dimensions.width, dimensions.heads
        self.query, self.key_value = Linear(width, width, bias), Linear(width, 2 * width, bias)
        self.project = Linear(width, width)
        self.edges = EdgeConv(width, width) if geometry else None
        self.merge = Linear(2 * width, width) if geometry else nn.Identity()

    def forward(self, tokens: Tensor, sources: Tensor, neighbours: Tensor, allowed: Tensor | None = None) -> Tensor:
        parts = self.query(tokens), *self.key_value(sources).chunk(2, -1)
        query, key, value = (part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in parts)
        attended = functional.scaled_dot_product_attention(query, key, value, allowed)
        attended = self.project(attended.transpose(1, 2).flatten(2))
        return attended if self.edges is None else self.merge(attended, self.edges(tokens, sources, neighbours))


class Block(nn.Module):
    """Pre-norm self-attention, then cross-attention in a decoder, then an MLP."""

    def __init__(self, dimensions: Dimensions, bias: bool, geometry: bool, decoder: bool) -> None:
        super().__init__()
        width = dimensions.width
        self.norm, self.attention = nn.LayerNorm(width), Attention(dimensions, bias, geometry)
        if decoder:
            self.query_norm, self.memory_norm = nn.LayerNorm(width), nn.LayerNorm(width)
            self.cross_attention = Attention(dimensions, bias, geometry)
        self.mlp = nn.Sequential(nn.LayerNorm(width), gelu_mlp(width, 2 * width, width))

    def forward(
        self,
        tokens: Tensor,
        neighbours: Tensor,
        memory: tuple[Tensor, Tensor] | None = None,
        allowed: Tensor | None = None,
    ) -> Tensor:
        """`memory` is the encoder's tokens, and the nearest of them to each of these."""
        normed = self.norm(tokens)
        tokens = tokens + self.attention(normed, normed, neighbours, allowed)
        if memory is not None:
            tokens = tokens + self.cross_attention(self.query_norm(tokens), self.memory_norm(memory[0]), memory[1])
        return tokens + self.mlp(tokens)


def gelu_mlp(*widths: int) -> MLP:
    return MLP(*widths, between=(), activation=nn.GELU)


def encoder_blocks(dimensions: Dimensions, bias: bool) -> nn.ModuleList:
    """Only the first block is geometry-aware."""
    return nn.ModuleList(Block(dimensions, bias, i == 0, decoder=False) for i in range(dimensions.encoder_blocks))


class Decoder(nn.Module):
    """Decodes a query at each centre into a feature for its patch of points."""

    def __init__(self, dimensions: Dimensions, bias: bool, mlp: Callable[..., MLP]) -> None:
        super().__init__()
        width, code = dimensions.width, dimensions.code
        self.blocks = nn.ModuleList(
            Block(dimensions, bias, i == 0, decoder=True) for i in range(dimensions.decoder_blocks)
        )
        self.code = mlp(width, code, code)
        self.reduce = Linear(code + width + 3, width)

    def forward(self, queries: Tensor, centres: Tensor, tokens: Tensor, proxies: Tensor, real: int) -> Tensor:
        """Queries from number `real` on are for denoising. They see the others, and the others never see them."""
        neighbours, allowed = nearest(centres[:, :real], centres[:, :real], NEIGHBOURS), None
        if real < centres.shape[1]:
            neighbours = torch.cat([neighbours, nearest(centres[:, real:], centres, neighbours.shape[2])], 1)
            allowed = queries.new_ones((centres.shape[1],) * 2, dtype=torch.bool)
            allowed[:real, real:] = False
        memory = tokens, nearest(centres, proxies, NEIGHBOURS)
        for block in self.blocks:
            queries = block(queries, neighbours, memory, allowed)
        return self.reduce(max_pool(self.code(queries[:, :real])), queries, centres)
