"""Find a liver's axes, landmarks and attachments from its shape."""

from navlib.model.anatomy.finding import find_anatomy
from navlib.model.anatomy.frames import frame_warning

__all__ = ["find_anatomy", "frame_warning"]
