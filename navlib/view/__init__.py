"""PyVista scenes of a registration."""

from navlib.view.alignment import Anatomy, before_and_after
from navlib.view.screen import has_display, save_picture

__all__ = ["Anatomy", "before_and_after", "has_display", "save_picture"]
