"""Find a liver's axes, landmarks and attachments from its shape."""

from navlib.model.anatomy.finding import find_anatomy
from navlib.model.anatomy.frames import warn_of_frame

__all__ = ["find_anatomy", "warn_of_frame"]
