"""The ten networks, by their lower-case names."""

from navlib.completion.networks.adapointr import AdaPoinTr
from navlib.completion.networks.atlasnet import AtlasNet
from navlib.completion.networks.base import Network
from navlib.completion.networks.foldingnet import FoldingNet
from navlib.completion.networks.grnet import GRNet
from navlib.completion.networks.msenet import MSENet
from navlib.completion.networks.msn import MSN
from navlib.completion.networks.pcn import PCN
from navlib.completion.networks.pointr import PoinTr
from navlib.completion.networks.sparenet import SpareNet
from navlib.completion.networks.topnet import TopNet

__all__ = ["NETWORKS", "Network"]

# Each is built as NETWORKS[name](size, inputs, outputs).
NETWORKS: dict[str, type[Network]] = {
    network.__name__.lower(): network
    for network in (FoldingNet, PCN, TopNet, GRNet, PoinTr, AdaPoinTr, AtlasNet, MSN, SpareNet, MSENet)
}
