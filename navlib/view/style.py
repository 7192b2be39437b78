"""Colours that stay apart in every common kind of colour blindness."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import ImageColor

BACKGROUND, PANEL, RULE = "#12161d", "#1b212b", "#3a4453"
TEXT, FAINT, ACCENT, ALARM = "#e8ecf2", "#9aa6b8", "#56b4e9", "#c83200"
ORGAN, TUMOUR, TRUTH, ELLIPSOID = "#d98f7a", "#f0a81e", "#ffffff", "#c2189c"
VESSELS = ("#3f7fe0", "#8fa6e8", "#2f4fb8")
RIDGE, LIGAMENT = "#f0e442", "#2fd0a8"
OTHERS = ("#b8bfa8", "#8a9a7b")

# The lighter parts of viridis and plasma: their dark ends would vanish into the background.
COOL = ("#287d8e", "#1f948c", "#25ac82", "#48c16e", "#7fd34e", "#c0df25", "#fde725")
WARM = ("#4903a0", "#8405a7", "#b42e8d", "#d9586a", "#f3854b", "#febb2b", "#f0f921")


@dataclass(frozen=True)
class Scale:
    """Colours for 0 to `top` mm. The tops are fixed, so that panes, frames and patients can be compared."""

    title: str
    top: float
    stops: tuple[str, ...]

    def colours(self, values: ArrayLike) -> NDArray[np.uint8]:
        places = np.linspace(0, self.top, len(self.stops))
        channels = np.array([ImageColor.getrgb(stop) for stop in self.stops]).T
        return np.stack([np.interp(np.asarray(values), places, c) for c in channels], axis=-1).round().astype(np.uint8)


RESIDUAL = Scale("Capture to surface, mm", 6, COOL)
RADIUS = Scale("95% error radius, mm", 20, WARM)
EXPECTED_ERROR = Scale("Completion's expected error, mm", 10, WARM)
TRUE_ERROR = Scale("Completion to true surface, mm", 10, WARM)
