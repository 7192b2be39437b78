"""Register a pre-operative liver model to a partial surface seen in surgery."""

from typing import TYPE_CHECKING

from navlib._runtime.lazy import on_first_use
from navlib.errors import FileError, FrameWarning, MissingExtraError, NavlibError, UntrustedError, VersionError

if TYPE_CHECKING:
    from navlib import completion, evaluation, io, ops, output, view  # noqa: F401
    from navlib.model.organ import Organ
    from navlib.pipeline import prepare, register, warm_up
    from navlib.registration.result import Registration
    from navlib.registration.settings import Settings
    from navlib.streaming.server import TrackingServer
    from navlib.tracking import Tracker

__all__ = [
    "FileError",
    "FrameWarning",
    "MissingExtraError",
    "NavlibError",
    "Organ",
    "Registration",
    "Settings",
    "Tracker",
    "TrackingServer",
    "UntrustedError",
    "VersionError",
    "prepare",
    "register",
    "warm_up",
]

# Loaded on first use, so that `import navlib` is instant and `navlib.ops` works without VTK.
_HOMES = {
    "Organ": "model.organ",
    "Registration": "registration.result",
    "Settings": "registration.settings",
    "Tracker": "tracking",
    "TrackingServer": "streaming.server",
    "prepare": "pipeline",
    "register": "pipeline",
    "warm_up": "pipeline",
} | {package: package for package in ("completion", "evaluation", "io", "ops", "output", "view")}
__getattr__, __dir__ = on_first_use(__name__, _HOMES)
