"""Layers on (clouds, points, channels) tensors."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from navlib import ops

relu = partial(nn.ReLU, inplace=True)
leaky_relu = partial(nn.LeakyReLU, 0.2, inplace=True)


def linear(features: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """On the CPU a large product runs as a 1 x 1 convolution, since oneDNN is about twice as fast as torch's BLAS."""
    rows = features.shape[:-1].numel()
    # On one thread, torch uses oneDNN only for 16 images or more.
    images = next((count for count in range(16, 65) if rows % count == 0), 0)
    if not (features.is_cpu and images and rows >= 512 and len(weight) >= 16 and rows * weight.numel() >= 2**22):
        return functional.linear(features, weight, bias)
    pixels = features.reshape(images, 1, -1, features.shape[-1]).permute(0, 3, 1, 2)
    products = functional.conv2d(pixels, weight[:, :, None, None], bias)
    return products.permute(0, 2, 3, 1).reshape(*features.shape[:-1], -1)


class Linear(nn.Linear):
    """A linear layer on the concatenation of its arguments, which need only broadcast against each other.

    The concatenation is never made, so a code that all points share is multiplied once, not once for each point.
    """

    def forward(self, *parts: Tensor) -> Tensor:
        if self.out_features == 3:  # Half precision would round a liver's coordinates to half a millimetre.
            with torch.autocast(self.weight.device.type, enabled=False):
                return self._joined([part.to(self.weight.dtype) for part in parts])
        return self._joined(parts)

    def _joined(self, parts: Sequence[Tensor]) -> Tensor:
        if len(parts) == 1:
            return linear(parts[0], self.weight, self.bias)
        weights = self.weight.split([part.shape[-1] for part in parts], dim=1)
        biases = [self.bias] + [None] * (len(parts) - 1)
        return add_smallest_first([linear(*term) for term in zip(parts, weights, biases, strict=True)])


def add_smallest_first(terms: list[Tensor]) -> Tensor:
    return reduce(torch.add, sorted(terms, key=Tensor.numel))


class BatchNorm(nn.BatchNorm1d):
    """Over every axis but the last."""

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input) if input.ndim == 2 else super().forward(input.flatten(0, -2)).view(input.shape)


class SqueezeExcite(nn.Module):
    """Scales each channel by a gate from 0 to 1, computed from the cloud's mean feature."""

    def __init__(self, width: int) -> None:
        super().__init__()
        narrow = squeezed(width)
        self.gate = nn.Sequential(
            nn.Linear(width, narrow, bias=False), nn.ReLU(), nn.Linear(narrow, width, bias=False), nn.Sigmoid()
        )

    def forward(self, features: Tensor) -> Tensor:
        return features * self.gate(features.mean(1, keepdim=True))


def squeezed(width: int) -> int:
    return max(width // 16, 4)


class MLP(nn.Module):
    """Linear layers of the given widths. After each but the last come `between`, in order, and the activation."""

    def __init__(
        self,
        *widths: int,
        between: Sequence[Callable[[int], nn.Module]] = (BatchNorm,),
        activation: Callable[[], nn.Module] = relu,
        activate_last: bool = False,
    ) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for depth, (before, after) in enumerate(pairwise(widths), start=2):
            layers.append(Linear(before, after))
            if activate_last or depth < len(widths):
                layers += [*(layer(after) for layer in between), activation()]
        self.first, self.rest = layers[0], nn.Sequential(*layers[1:])
        self.pointwise = SqueezeExcite not in between

    def forward(self, *parts: Tensor) -> Tensor:
        features = self.first(*parts)
        if not self.pointwise or not self.rest:
            return self.rest(features)
        # As plain rows, no layer's result is a view. An activation in place on a view costs three copies going back.
        return self.rest(features.flatten(0, -2)).unflatten(0, features.shape[:-1])


def start_small(layer: nn.Module) -> None:
    """Shrink a residual's last layer, so that training does not begin by undoing random offsets."""
    with torch.no_grad():
        for parameter in layer.parameters():
            parameter.mul_(0.05)


def favour_coordinates(layer: nn.Module, count: int) -> None:
    """Start a layer's first `count` inputs stronger than all the rest: a wide code would drown them for long."""
    weight = layer.get_parameter("weight")
    with torch.no_grad():
        weight[..., :count] *= (weight.shape[-1] / count) ** 0.5 * 4


def dense_code(before: int, after: int) -> nn.Module:
    """The last layer of an encoder, on one vector for each cloud."""
    return nn.Sequential(nn.Linear(before, after), BatchNorm(after), relu())


def max_pool(features: Tensor) -> Tensor:
    """(clouds, 1, channels). `max` keeps the winners' indices, so its backward pass is cheaper than that of `amax`."""
    return features.max(1, keepdim=True).values


def max_and_mean_pool(features: Tensor) -> Tensor:
    return torch.cat([max_pool(features), features.mean(1, keepdim=True)], -1)


def take(values: Tensor, indices: Tensor) -> Tensor:
    """The rows of each cloud that its (clouds, ...) indices name."""
    rows = indices.flatten(1)[..., None].expand(-1, -1, values.shape[-1])
    return values.gather(1, rows).view(*indices.shape, -1)


def farthest(points: Tensor, count: int) -> Tensor:
    """A farthest-point sample. Points repeat if there are too few."""
    order = ops.farthest_points(points, min(count, points.shape[1]))
    return take(points, order[:, torch.arange(count) % order.shape[1]])


def nearest(queries: Tensor, points: Tensor, k: int) -> Tensor:
    """(clouds, queries, k) indices, nearest first."""
    return ops.knn(queries.detach(), points.detach(), min(k, points.shape[1]))[1]


def flat_grid(count: int, low: float, high: float) -> Tensor:
    """(count, 2) regular points on [low, high]^2, in rows and columns as nearly equal as `count` allows."""
    rows = max(n for n in range(1, int(count**0.5) + 1) if count % n == 0)
    return torch.cartesian_prod(torch.linspace(low, high, rows), torch.linspace(low, high, count // rows))
