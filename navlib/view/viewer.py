"""The viewer: a window, a picture or an animation of an organ or its registration."""

import numpy as np
from PIL.Image import Image
from tqdm import tqdm

from navlib.errors import NavlibError
from navlib.io.files import FilePath, atomic_path
from navlib.registration.result import Registration
from navlib.view.panes import FRAME_MS
from navlib.view.scene import DEFORMED, PREOPERATIVE
from navlib.view.screen import picture_path
from navlib.view.state import ViewState
from navlib.view.window import Window

MOST_GIF_FRAMES = 200
STEPS_A_STAGE = 8
HOLD_MS = 1200


class Viewer(ViewState):
    """[Shows](viewer.md#from-python) an organ, a registration or a tracked sequence, in a window or a file.

    Args:
        source: An `Organ`, a `Registration`, or a sequence of registrations of one organ.
        structures: More meshes or points to show, by name, in the model's frame.
        layers: The [layers](viewer.md#the-window) that are on at first. By default all but `uncertainty` and
            `completion`.
        panes: The linked panes. By default the rigid alignment stands beside the deformed organ.
        truth: A function from points of the model to their true places in the patient, if those are known.
        table: Rows of text for the side panel. A row of one cell is a heading.
        register_again: A function from (k, 2, 3) landmark pairs to a new result. By default the same capture is
            registered with them.
        size: The width and height in pixels, each from 320 to 8,192.

    Attributes:
        landmarks: The (k, 2, 3) picked pairs that `result` was registered with.

    Example:
        >>> viewer = navlib.view.Viewer(result, structures={"tumour": tumour}, size=(640, 400))
        >>> viewer.switch("uncertainty")
        >>> viewer.save("result.png")
    """

    def show(self) -> Registration | None:
        """Open a window, and wait until it is closed.

        Returns:
            The result that was on show then, which is a new one if landmarks were picked. `None` for an organ alone.
        """
        with Window(self, off_screen=False) as window:
            window.plotter.show()
        return self.result

    def save(self, path: FilePath) -> None:
        """Write a picture. This needs no display.

        Args:
            path: A `.png` file, or a `.gif` that plays the sequence or moves the slider.
        """
        moving = picture_path(path, ".png", ".gif").suffix.lower() == ".gif"
        if moving and not len(self.results):
            raise NavlibError(f"{path}: an organ alone does not move. End the name in .png")
        with (
            atomic_path(path) as temporary,
            Window(self, off_screen=True, sliders=moving or len(self.results) > 1) as window,
        ):
            if moving:
                (first, *others), durations = self._animate(window)
                first.save(temporary, save_all=True, append_images=others, duration=durations, loop=0)
            else:
                window.picture().save(temporary)

    def _animate(self, window: Window) -> tuple[list[Image], list[int]]:
        frame, stage, count = self.frame, self.stage, len(self.results)
        if count > 1:
            frames = np.linspace(0, count - 1, min(count, MOST_GIF_FRAMES)).round().astype(int).tolist()
            steps = [(number, stage, FRAME_MS) for number in frames]
        else:
            stages = np.linspace(PREOPERATIVE, DEFORMED, 2 * STEPS_A_STAGE + 1).tolist()
            steps = [(0, step, FRAME_MS if step % 1 else HOLD_MS) for step in stages]
        window.picture()  # aims the camera
        pictures = []
        try:
            for number, self.stage, _ in tqdm(steps, desc="Drawing", unit="frame", disable=None, leave=False):
                if number != self.frame:
                    self.go_to(number)
                pictures.append(window.picture().quantize(method=2))
        finally:
            self.stage = stage
            self.go_to(frame)
        return pictures, [duration for *_, duration in steps]
