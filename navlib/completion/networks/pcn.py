"""PCN, the point completion network (Yuan et al., 3DV 2018)."""

from torch import Tensor

from navlib.completion.networks import recipes
from navlib.completion.networks.base import Network, Prediction
from navlib.completion.networks.encoders import StackedPointNet
from navlib.completion.networks.layers import MLP, flat_grid, start_small

PATCH = 16


class PCN(Network):
    """Dense layers give coarse points, and a 4 x 4 grid is folded around each."""

    PAPER_RECIPE = recipes.HALVING
    grid: Tensor

    def __init__(self, size: str = "small", inputs: int = 512, outputs: int = 2048) -> None:
        super().__init__(size, inputs, outputs)
        code, dense, hidden = (1024, 1024, 512) if size == "paper" else (128, 256, 48)
        self.register_buffer("grid", flat_grid(PATCH, -0.05, 0.05), persistent=False)
        self.encoder = StackedPointNet(code)
        self.coarse = MLP(code, dense, dense, 3 * outputs // PATCH, between=())
        self.fold = MLP(code + 2 + 3, hidden, hidden, 3)
        start_small(self.fold.rest[-1])

    def forward(self, partial: Tensor) -> Prediction:
        code = self.encoder(partial)
        coarse = self.coarse(code).view(len(partial), -1, 1, 3).float()
        fine = coarse + self.fold(code[:, None], self.grid, coarse)
        return {"coarse": coarse[:, :, 0], "fine": fine.flatten(1, 2)}
