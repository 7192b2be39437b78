"""MSN, the morphing and sampling network (Liu et al., AAAI 2020), with the 32 patches of MSENet's comparison."""

from torch import Tensor

from navlib.completion.networks.atlasnet import AtlasNet
from navlib.completion.networks.base import Prediction
from navlib.completion.networks.refiner import EXPANSION_WEIGHT, Refiner


class MSN(AtlasNet):
    """AtlasNet's patches, kept compact by the expansion penalty, then merged with the input and refined."""

    def __init__(self, size: str = "small", inputs: int = 512, outputs: int = 2048) -> None:
        super().__init__(size, inputs, outputs)
        self.refiner = Refiner(size, self.decoder.patches)

    def forward(self, partial: Tensor) -> Prediction:
        coarse = self.decoder(self.encoder(partial)).tanh()
        fine, expansion = self.refiner(coarse, partial)
        return {"coarse": coarse, "fine": fine, "expansion": expansion}

    def loss(self, prediction: Prediction, complete: Tensor) -> Tensor:
        matching = self.emd(prediction["coarse"], complete) + self.emd(prediction["fine"], complete)
        return matching + EXPANSION_WEIGHT * prediction["expansion"]
