"""Find a liver's axes, landmarks and attachments from its shape."""

from navlib.model.anatomy.finding import find_anatomy

__all__ = ["find_anatomy"]
