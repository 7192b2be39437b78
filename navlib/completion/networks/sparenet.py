"""SpareNet (Xie et al., CVPR 2021), without its optional adversarial loss on rendered views."""

from itertools import pairwise

from torch import Tensor, nn

from navlib import ops
from navlib.completion.networks import recipes
from navlib.completion.networks.base import Network, Prediction
from navlib.completion.networks.edges import EdgeConv
from navlib.completion.networks.layers import MLP, BatchNorm, Linear, dense_code, leaky_relu, max_and_mean_pool, nearest
from navlib.completion.networks.patches import StyleDecoder
from navlib.completion.networks.refiner import EXPANSION_WEIGHT, Refiner

PATCHES = 32
NEIGHBOURS = 8
# The encoder's widths, the code, and each patch's hidden widths.
DIMENSIONS = {"paper": ((256, 256, 512, 1024), 4096, (1026, 513, 256)), "small": ((16, 16, 32, 32), 128, (48, 32, 16))}


class ChannelAttentiveEncoder(nn.Module):
    """Four gated EdgeConvs over neighbours in feature space, with residual links."""

    def __init__(self, widths: tuple[int, ...], code: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(EdgeConv(a, b, BatchNorm(b), excite=True) for a, b in pairwise((3, *widths)))
        self.links = nn.ModuleList(Linear(a, b, bias=False) for a, b in pairwise(widths))
        self.join = MLP(sum(widths), code // 2, activation=leaky_relu, activate_last=True)
        self.code = dense_code(code, code)

    def forward(self, points: Tensor) -> Tensor:
        levels = [self.layers[0](points, points, nearest(points, points, NEIGHBOURS))]
        for layer, link in zip(self.layers[1:], self.links, strict=True):
            features = levels[-1]
            levels.append(layer(features, features, nearest(features, features, NEIGHBOURS)) + link(features))
        return self.code(max_and_mean_pool(self.join(*levels)))


class SpareNet(Network):
    """Style-based folding of 32 patches, refined twice by one refiner."""

    PAPER_RECIPE = recipes.CONSTANT

    def __init__(self, size: str = "small", inputs: int = 512, outputs: int = 2048) -> None:
        super().__init__(size, inputs, outputs)
        widths, code, folds = DIMENSIONS[size]
        self.encoder = ChannelAttentiveEncoder(widths, code)
        self.decoder = StyleDecoder(code, folds, PATCHES, outputs, guides=0, batch_norm=True)
        self.refiner = Refiner(size, PATCHES, excite=True)

    def forward(self, partial: Tensor) -> Prediction:
        coarse = self.decoder(self.encoder(partial))
        middle, expansion = self.refiner(coarse, partial)
        return {"coarse": coarse, "middle": middle, "fine": self.refiner(middle, partial)[0], "expansion": expansion}

    def loss(self, prediction: Prediction, complete: Tensor) -> Tensor:
        matching = sum(self.emd(prediction[stage], complete) for stage in ("coarse", "middle", "fine"))
        fidelity = ops.knn(prediction["fine"], complete, 1)[0].square().mean((1, 2))
        return matching + EXPANSION_WEIGHT * prediction["expansion"] + 0.5 * fidelity
