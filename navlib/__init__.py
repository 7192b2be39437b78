"""Register a pre-operative liver model to a partial surface seen in surgery."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from navlib.errors import NavlibError

if TYPE_CHECKING:
    from navlib.pipeline import prepare, register
    from navlib.registration.organ import Organ
    from navlib.registration.result import Registration
    from navlib.registration.tracking import Tracker
    from navlib.streaming.server import TrackingServer

__all__ = ["NavlibError", "Organ", "Registration", "Tracker", "TrackingServer", "prepare", "register"]

# Loaded on first use, so that `import navlib` is instant and `navlib.ops` works without VTK.
_HOMES = {
    "Organ": "navlib.registration.organ",
    "Registration": "navlib.registration.result",
    "Tracker": "navlib.registration.tracking",
    "TrackingServer": "navlib.streaming.server",
    "prepare": "navlib.pipeline",
    "register": "navlib.pipeline",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'navlib' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
