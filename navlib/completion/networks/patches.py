"""Decoders that fold many patches, each with weights of its own, in one batched product.

Features here are (patches, channels, clouds, points). Any axis but the channels may have length 1 and broadcast.
"""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from navlib.completion.networks.layers import add_smallest_first, favour_coordinates, flat_grid, relu, squeezed


class PatchLinear(nn.Module):
    """One linear layer for each patch, on the concatenation of its arguments."""

    def __init__(self, patches: int, before: int, after: int, bias: bool = True) -> None:
        super().__init__()
        bound = before**-0.5
        self.weight = nn.Parameter(torch.empty(patches, after, before).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(patches, after, 1, 1).uniform_(-bound, bound)) if bias else None

    def forward(self, *parts: Tensor) -> Tensor:
        weights = self.weight.split([part.shape[1] for part in parts], dim=2)
        terms = [(w @ part.flatten(2)).unflatten(2, part.shape[2:]) for w, part in zip(weights, parts, strict=True)]
        return add_smallest_first(terms if self.bias is None else [*terms, self.bias])


class PatchNorm(nn.BatchNorm1d):
    """Batch norm with statistics for each patch."""

    def __init__(self, patches: int, width: int) -> None:
        super().__init__(patches * width)

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.reshape(1, self.num_features, -1)).view(input.shape)


class PatchExcite(nn.Module):
    """Squeeze and excitation for each patch."""

    def __init__(self, patches: int, width: int) -> None:
        super().__init__()
        self.squeeze = PatchLinear(patches, width, squeezed(width), bias=False)
        self.excite = PatchLinear(patches, squeezed(width), width, bias=False)

    def forward(self, features: Tensor) -> Tensor:
        return features * self.excite(self.squeeze(features.mean(3, keepdim=True)).relu()).sigmoid()


class AtlasDecoder(nn.Module):
    """Maps points (u, v) of the unit square, with the code, to each patch. They are random only in training."""

    grid: Tensor

    def __init__(self, code: int, widths: tuple[int, ...], patches: int, outputs: int) -> None:
        super().__init__()
        self.patches = patches
        self.register_buffer("grid", flat_grid(outputs // patches, 0, 1).T[None, :, None], persistent=False)
        self.first = PatchLinear(patches, 2 + code, widths[0])
        favour_coordinates(self.first, 2)  # the paper's recipe draws all weights again
        self.rest = nn.Sequential()
        for before, after in pairwise((*widths, 3)):
            self.rest.extend([PatchNorm(patches, before), nn.ReLU(), PatchLinear(patches, before, after)])

    def forward(self, code: Tensor) -> Tensor:
        uv = self.grid
        if self.training:
            uv = torch.rand(self.patches, 2, len(code), uv.shape[-1], device=uv.device)
        return as_cloud(self.rest(self.first(uv, code.permute(2, 0, 1)[None])))


class StyleDecoder(nn.Module):
    """SpareNet's style-based folding: the code sets the mean and deviation of every hidden layer, by AdaIN.

    `guides` more channels are joined to the grid. AdaIN wipes out their mean over a patch, which says where the patch
    is and which way it faces, so `places` adds that to the shifts. `batch_norm` follows each AdaIN, as in SpareNet.
    """

    grid: Tensor

    def __init__(
        self,
        code: int,
        widths: tuple[int, ...],
        patches: int,
        outputs: int,
        *,
        guides: int,
        batch_norm: bool,
        places: bool = False,
    ) -> None:
        super().__init__()
        self.widths = widths
        self.register_buffer("grid", flat_grid(outputs // patches, -1, 1).T[None, :, None], persistent=False)
        self.style = nn.Sequential(nn.Linear(code, code), relu(), nn.Linear(code, 2 * sum(widths)))
        # With no batch norm to restore them, scales that start near zero would silence each layer.
        self.base_scale = 0.0 if batch_norm else 1.0
        self.folds = nn.ModuleList(PatchLinear(patches, a, b) for a, b in pairwise((2 + guides, *widths)))
        self.gates = nn.ModuleList(
            nn.Sequential(PatchNorm(patches, w) if batch_norm else nn.Identity(), PatchExcite(patches, w), relu())
            for w in widths
        )
        self.last = PatchLinear(patches, widths[-1], 3)
        self.places = PatchLinear(patches, guides, sum(widths), bias=False) if guides and places else None

    @torch.no_grad()
    def favour_grid(self) -> None:
        """Start with weak guides, so that the patches begin as smooth sheets."""
        self.folds[0].get_parameter("weight")[..., 2:] *= 0.1
        if self.places is not None:
            self.places.weight.mul_(0.1)

    def forward(self, code: Tensor, *guide: Tensor) -> Tensor:
        shifts, scales = self.style(code).permute(2, 0, 1)[None].chunk(2, 1)
        if self.places is not None:
            shifts = shifts + self.places(guide[0].mean(3, keepdim=True))
        styles = zip(scales.split(self.widths, 1), shifts.split(self.widths, 1), strict=True)
        parts = (self.grid, *guide)
        for fold, gate, (scale, shift) in zip(self.folds, self.gates, styles, strict=True):
            parts = (gate(adain(fold(*parts), self.base_scale + scale, shift)),)
        return as_cloud(self.last(*parts)).tanh()


def adain(features: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    """Give each channel of each patch and cloud this deviation and mean, over its points."""
    return torch.addcmul(shift, functional.layer_norm(features, features.shape[-1:]), scale)


def as_cloud(patches: Tensor) -> Tensor:
    """(clouds, points, 3), patch after patch."""
    return patches.permute(2, 0, 3, 1).flatten(1, 2).float()
