"""TopNet (Tchapmi et al., CVPR 2019)."""

from torch import Tensor, nn

from navlib.completion.networks import recipes
from navlib.completion.networks.base import Network, Prediction
from navlib.completion.networks.encoders import StackedPointNet
from navlib.completion.networks.layers import MLP

NODE_FEATURES = 8


def branching(outputs: int, levels: int) -> list[int]:
    """Children for each node of each level: powers of two, as even as can be, the larger ones last."""
    doublings, more = divmod(outputs.bit_length() - 1, levels)
    return [2**doublings] * (levels - more) + [2 ** (doublings + 1)] * more


class TopNet(Network):
    """A tree whose every node splits by its level's MLP, given the code. The leaves are the points."""

    PAPER_RECIPE = recipes.TOPNET

    def __init__(self, size: str = "small", inputs: int = 512, outputs: int = 2048) -> None:
        super().__init__(size, inputs, outputs)
        code, hidden, levels = (1024, (516, 258, 129), 8) if size == "paper" else (128, (96, 64, 48), 4)
        first, *middle, last = branching(outputs, levels)
        self.encoder = StackedPointNet(code)
        self.root = MLP(code, 256, 64, NODE_FEATURES * first)
        self.levels = nn.ModuleList(MLP(code + NODE_FEATURES, *hidden, NODE_FEATURES * count) for count in middle)
        self.leaves = MLP(code + NODE_FEATURES, *hidden, 3 * last)

    def forward(self, partial: Tensor) -> Prediction:
        code = self.encoder(partial)
        nodes = self.root(code).tanh().view(len(code), -1, NODE_FEATURES)
        for level in self.levels:
            nodes = level(code, nodes).tanh().view(len(code), -1, NODE_FEATURES)
        return {"fine": self.leaves(code, nodes).float().tanh().view(len(code), -1, 3)}
