"""Drawing where there is no window."""

import os
import sys
from ctypes.util import find_library
from pathlib import Path

import pyvista as pv

from navlib.errors import NavlibError
from navlib.io.files import FilePath, atomic_path
from navlib.io.meshes import vtk_messages


def has_display() -> bool:
    """Whether a window can open."""
    return sys.platform != "linux" or bool(os.environ.get("DISPLAY"))


def save_picture(plotter: pv.Plotter, path: FilePath) -> None:
    """Render an off-screen plotter to a PNG file, and close it."""
    if Path(path).suffix.lower() != ".png":
        raise NavlibError(f"{path}: pictures are PNG files. Give a name that ends in .png.")
    # With nothing to draw through, VTK ends the process.
    if not (has_display() or find_library("EGL") or find_library("OSMesa")):
        raise NavlibError(
            f"{path}: drawing without a display needs EGL. On Debian: apt install libegl1 libgl1-mesa-dri"
        )
    with atomic_path(path) as temporary, vtk_messages():
        plotter.screenshot(temporary)
        plotter.close()
