"""See a registration: in a window, as a picture, or inside your own plotter."""

from typing import TYPE_CHECKING

from navlib._runtime.lazy import on_first_use

if TYPE_CHECKING:
    from navlib.view.embedding import Drawing
    from navlib.view.layers import LAYERS
    from navlib.view.overlay import save_picture
    from navlib.view.screen import has_display
    from navlib.view.state import Pane
    from navlib.view.viewer import Viewer

__all__ = ["LAYERS", "Drawing", "Pane", "Viewer", "has_display", "save_picture"]

# Loaded on first use, so that `save_picture` does not wait for OpenGL.
_HOMES = {
    "LAYERS": "layers",
    "Drawing": "embedding",
    "Pane": "state",
    "Viewer": "viewer",
    "has_display": "screen",
    "save_picture": "overlay",
}
__getattr__, __dir__ = on_first_use(__name__, _HOMES)
