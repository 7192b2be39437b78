"""FoldingNet (Yang et al., CVPR 2018), with the PointNet encoder of the code base that the liver paper ran."""

from torch import Tensor

from navlib.completion.networks import recipes
from navlib.completion.networks.base import Network, Prediction
from navlib.completion.networks.encoders import StackedPointNet
from navlib.completion.networks.layers import MLP, favour_coordinates, flat_grid


class FoldingNet(Network):
    """Folds one square grid twice. The output is the square number nearest to `outputs`."""

    PAPER_RECIPE = recipes.HALVING
    grid: Tensor

    def __init__(self, size: str = "small", inputs: int = 512, outputs: int = 2048) -> None:
        super().__init__(size, inputs, outputs)
        code, hidden = (1024, 512) if size == "paper" else (128, 48)
        self.register_buffer("grid", flat_grid(round(outputs**0.5) ** 2, -0.5, 0.5), persistent=False)
        self.encoder = StackedPointNet(code)
        self.first_fold = MLP(2 + code, hidden, hidden, 3)
        self.second_fold = MLP(3 + code, hidden, hidden, 3)
        if size == "small":
            favour_coordinates(self.first_fold.first, 2)
            favour_coordinates(self.second_fold.first, 3)

    def forward(self, partial: Tensor) -> Prediction:
        code = self.encoder(partial)
        return {"fine": self.second_fold(self.first_fold(self.grid, code), code)}
