"""Complete a partial surface, with a trained network or with the elastic fit."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from navlib.completion.extra import require_extra

if TYPE_CHECKING:
    from navlib.completion.completer import Completer, load
    from navlib.completion.elastic import ElasticCompleter
    from navlib.completion.networks import NETWORKS
    from navlib.completion.settings import Augmentation, Budget, Hardware, Settings
    from navlib.completion.training import train

__all__ = [
    "NETWORKS",
    "Augmentation",
    "Budget",
    "Completer",
    "ElasticCompleter",
    "Hardware",
    "Settings",
    "load",
    "train",
]

# Loaded on first use, so that the elastic completer needs no torch, and inference no Lightning.
_HOMES = {
    "NETWORKS": "networks",
    "Augmentation": "settings",
    "Budget": "settings",
    "Completer": "completer",
    "ElasticCompleter": "elastic",
    "Hardware": "settings",
    "Settings": "settings",
    "load": "completer",
    "train": "training",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'navlib.completion' has no attribute {name!r}")
    if _HOMES[name] not in ("elastic", "settings"):
        require_extra()
    return getattr(import_module(f"navlib.completion.{_HOMES[name]}"), name)
