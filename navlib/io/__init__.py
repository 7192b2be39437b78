"""Read and write the user's files. Whatever their units and frame, all that is returned is in millimetres and LPS.

[Files](files.md) lists what each reader takes. A missing, damaged or ambiguous file raises `navlib.FileError`.
"""

from navlib.io.clouds import read_capture, read_cloud
from navlib.io.conventions import Convention
from navlib.io.depth import DepthImage
from navlib.io.files import atomic_folder, atomic_path
from navlib.io.models import Model, read_model
from navlib.io.poses import read_landmarks, read_matrix
from navlib.io.targets import Target, read_target

__all__ = [
    "Convention",
    "DepthImage",
    "Model",
    "Target",
    "atomic_folder",
    "atomic_path",
    "read_capture",
    "read_cloud",
    "read_landmarks",
    "read_matrix",
    "read_model",
    "read_target",
]
