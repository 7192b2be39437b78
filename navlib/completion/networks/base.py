"""What every network offers to training and inference."""

from typing import ClassVar, Literal

import torch
from torch import Tensor, nn

from navlib import ops
from navlib.arrays import Floats
from navlib.completion.networks.recipes import SMALL, TrainingRecipe
from navlib.completion.settings import check_shape

Prediction = dict[str, Tensor]  # "fine" is the completed cloud; the rest is for the network's own loss

_SPARSE_POINTS = 256


class Network(nn.Module):
    """Maps (clouds, inputs, 3) partial clouds to complete ones of about `outputs` points, all within [-1, 1]^3."""

    PAPER_RECIPE: ClassVar[TrainingRecipe]
    CHAMFER_NORM: ClassVar[Literal[1, 2]] = 2
    TRUE_SAMPLES: ClassVar[int] = 1  # `loss` takes this many samples of `outputs` true points, end to end

    def __init__(self, size: str = "small", inputs: int = 512, outputs: int = 2048) -> None:
        super().__init__()
        check_shape(size, inputs, outputs)
        self.size, self.inputs, self.outputs = size, inputs, outputs
        self.recipe = self.PAPER_RECIPE if size == "paper" else SMALL

    @torch.inference_mode()
    def infer(self, points: Floats) -> Floats:
        """Complete one float32 cloud, in the network's frame."""
        return self(torch.from_numpy(points)[None].to(next(self.parameters()).device))["fine"][0].cpu().numpy()

    def loss(self, prediction: Prediction, complete: Tensor) -> Tensor:
        """One value for each cloud: the Chamfer distance of the coarse and the fine output, or twice the only one's."""
        terms = [ops.chamfer(prediction[s], complete, self.CHAMFER_NORM) for s in ("coarse", "fine") if s in prediction]
        return terms[0] + terms[-1]

    def emd(self, points: Tensor, complete: Tensor) -> Tensor:
        """The EMD loss. `complete` is in random order.

        The authors' auction stops long before any point is matched far away, so it hardly moves points to where there
        are too few. A short run cannot wait for that, and adds an auction on a sample small enough to settle.
        """
        if self.size == "paper":
            return ops.emd_loss(points, complete)
        sample = points[:, torch.randperm(points.shape[1], device=points.device)[:_SPARSE_POINTS]]
        far = ops.emd_loss(sample, complete[:, :_SPARSE_POINTS], epsilon=0.02, rounds=300)
        return (ops.emd_loss(points, complete, rounds=15) + far) / 2
