"""AtlasNet (Groueix et al., CVPR 2018), as SpareNet's and MSENet's authors ran it."""

from torch import Tensor

from navlib.completion.networks import recipes
from navlib.completion.networks.base import Network, Prediction
from navlib.completion.networks.encoders import PointNet
from navlib.completion.networks.patches import AtlasDecoder

# The code, each patch's hidden widths, and the number of patches.
DIMENSIONS = {"paper": (1024, (1026, 513, 256), 32), "small": (128, (64, 32, 16), 32)}


class AtlasNet(Network):
    """Covers the shape with 32 patches, each the image of a square under its own MLP."""

    PAPER_RECIPE = recipes.CONSTANT

    def __init__(self, size: str = "small", inputs: int = 512, outputs: int = 2048) -> None:
        super().__init__(size, inputs, outputs)
        code, widths, patches = DIMENSIONS[size]
        self.encoder = PointNet(code)
        self.decoder = AtlasDecoder(code, widths, patches, outputs)

    def forward(self, partial: Tensor) -> Prediction:
        return {"fine": self.decoder(self.encoder(partial))}

    def loss(self, prediction: Prediction, complete: Tensor) -> Tensor:
        return self.emd(prediction["fine"], complete)
