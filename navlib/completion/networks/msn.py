"""MSN, the morphing and sampling network (Liu et al., AAAI 2020), with the 32 patches of MSENet's comparison."""

from torch import Tensor

from navlib.completion.networks import recipes
from navlib.completion.networks.atlasnet import DIMENSIONS
from navlib.completion.networks.base import Network, Prediction
from navlib.completion.networks.encoders import PointNet
from navlib.completion.networks.patches import AtlasDecoder
from navlib.completion.networks.refiner import EXPANSION_WEIGHT, Refiner


class MSN(Network):
    """AtlasNet's patches, kept compact by the expansion penalty, then merged with the input and refined."""

    PAPER_RECIPE = recipes.CONSTANT

    def __init__(self, size: str = "small", inputs: int = 512, outputs: int = 2048) -> None:
        super().__init__(size, inputs, outputs)
        code, widths, patches = DIMENSIONS[size]
        self.encoder = PointNet(code)
        self.decoder = AtlasDecoder(code, widths, patches, outputs)
        self.refiner = Refiner(size, patches)

    def forward(self, partial: Tensor) -> Prediction:
        coarse = self.decoder(self.encoder(partial)).tanh()
        fine, expansion = self.refiner(coarse, partial)
        return {"coarse": coarse, "fine": fine, "expansion": expansion}

    def loss(self, prediction: Prediction, complete: Tensor) -> Tensor:
        matching = self.emd(prediction["coarse"], complete) + self.emd(prediction["fine"], complete)
        return matching + EXPANSION_WEIGHT * prediction["expansion"]
