"""Whether VTK can draw here, and the files that it draws to."""

from __future__ import annotations

import os
import subprocess
import sys
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from navlib.errors import FileError, MissingExtraError, NavlibError
from navlib.io.files import FilePath, atomic_path
from navlib.io.meshes import vtk_messages

if TYPE_CHECKING:
    import pyvista as pv

_TRIAL = """
import vtkmodules.vtkRenderingOpenGL2
from vtkmodules.vtkRenderingCore import vtkRenderWindow
window = vtkRenderWindow()
window.SetOffScreenRendering(True)
window.Render()
print(window.GetClassName() if window.GetInitialized() else "")
"""


def has_display() -> bool:
    """Whether a window can open.

    Example:
        >>> picture = None if navlib.view.has_display() else "result.png"
    """
    display = os.environ.get("DISPLAY")
    return sys.platform != "linux" or (bool(display) and _window_class(display) == "vtkXOpenGLRenderWindow")


def check_screen(*, off_screen: bool) -> None:
    if not off_screen and not has_display():
        raise NavlibError("No window can open: there is no display with OpenGL. Write a picture instead, with `save`.")
    if not _window_class(os.environ.get("DISPLAY")):
        raise MissingExtraError("Drawing without a display needs EGL. On Debian: apt install libegl1 libgl1-mesa-dri")


def new_plotter(off_screen: bool, **options: Any) -> pv.Plotter:
    import pyvista as pv

    check_screen(off_screen=off_screen)
    with vtk_messages():  # VTK looks for a display even when it is told to need none
        return pv.Plotter(off_screen=off_screen, border=False, title="navlib", **options)


def picture_path(path: FilePath, *suffixes: str) -> Path:
    if Path(path).suffix.lower() not in suffixes:
        raise FileError(f"{path}: navlib writes no picture of this format. End the name in {' or '.join(suffixes)}")
    return Path(path)


def save_screenshot(plotter: pv.Plotter, path: FilePath) -> None:
    """Render an off-screen plotter to a file, and close it.

    Args:
        plotter: A PyVista plotter made with `off_screen=True`.
        path: A `.png` file.

    Example:
        >>> from navlib.view.screen import save_screenshot
        >>> plotter = pv.Plotter(off_screen=True, window_size=(320, 240))
        >>> actor = plotter.add_mesh(result.surface)
        >>> save_screenshot(plotter, "surface.png")
    """
    with atomic_path(picture_path(path, ".png")) as temporary, vtk_messages():
        plotter.screenshot(temporary)
        plotter.close()


@cache
def _window_class(display: str | None) -> str:
    """The kind of window that VTK opens, or nothing. Without OpenGL VTK ends the process, so another one tries."""
    trial = subprocess.run([sys.executable, "-P", "-c", _TRIAL], capture_output=True, text=True)
    return trial.stdout.strip() if trial.returncode == 0 else ""
