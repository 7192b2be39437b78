"""The two PointNet encoders. Each gives a (clouds, 1, code) vector."""

from torch import Tensor, nn

from navlib.completion.networks.layers import MLP, BatchNorm, dense_code, max_pool


class PointNet(nn.Module):
    """AtlasNet's and MSN's: 3-64-128-1024 at full size, pooled, then one dense layer."""

    def __init__(self, code: int) -> None:
        super().__init__()
        self.features = nn.Sequential(MLP(3, max(code // 16, 32), max(code // 8, 64), code), BatchNorm(code))
        self.code = dense_code(code, code)

    def forward(self, points: Tensor) -> Tensor:
        return self.code(max_pool(self.features(points)))


class StackedPointNet(nn.Module):
    """PCN's, which FoldingNet and TopNet share: 3-128-256 at full size, then 512-512-1024 on (pooled, own) features."""

    def __init__(self, code: int) -> None:
        super().__init__()
        self.first = MLP(3, code // 8, code // 4)
        self.second = MLP(code // 2, code // 2, code)

    def forward(self, points: Tensor) -> Tensor:
        features = self.first(points)
        return max_pool(self.second(max_pool(features), features))
