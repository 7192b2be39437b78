"""Complete a partial surface, with a trained network or with the elastic fit."""

from typing import TYPE_CHECKING, Any

from navlib._runtime.lazy import on_first_use
from navlib.completion.extra import require_extra

if TYPE_CHECKING:
    from navlib.completion.anchored.completer import AnchoredCompleter
    from navlib.completion.anchored.learning import Effort, learn
    from navlib.completion.completer import Completer, load
    from navlib.completion.elastic import ElasticCompleter
    from navlib.completion.networks import NETWORKS
    from navlib.completion.settings import Augmentation, Budget, Hardware, Settings
    from navlib.completion.training.run import train

__all__ = [
    "NETWORKS",
    "AnchoredCompleter",
    "Augmentation",
    "Budget",
    "Completer",
    "Effort",
    "ElasticCompleter",
    "Hardware",
    "Settings",
    "learn",
    "load",
    "train",
]

# Loaded on first use, so that the elastic and anchored completers need no torch, and inference no Lightning.
_HOMES = {
    "NETWORKS": "networks",
    "AnchoredCompleter": "anchored.completer",
    "Augmentation": "settings",
    "Budget": "settings",
    "Completer": "completer",
    "Effort": "anchored.learning",
    "ElasticCompleter": "elastic",
    "Hardware": "settings",
    "Settings": "settings",
    "learn": "anchored.learning",
    "load": "completer",
    "train": "training.run",
}
_load, __dir__ = on_first_use(__name__, _HOMES)


def __getattr__(name: str) -> Any:
    if _HOMES.get(name) in ("networks", "completer", "training.run"):
        require_extra()
    return _load(name)
