"""Join a kernel's result to torch's graph."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable


class WithGradients(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, value: Tensor, gradients: Callable[..., list[Tensor]], *clouds: Tensor) -> Tensor:
        ctx.gradients = gradients
        ctx.save_for_backward(*clouds)
        # A copy, since `gradients` may hold the original, and the graph would then keep itself alive.
        return value.clone()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        clouds = ctx.saved_tensors  # Raises if one was changed in place since the forward pass.
        gradients = zip(ctx.gradients(upstream), clouds, strict=True)
        return None, None, *(gradient if cloud.requires_grad else None for gradient, cloud in gradients)
