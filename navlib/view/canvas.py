"""Words, scale bars, colour bars and the banner, painted on an image. Pixels count from the top left."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from navlib.registration.result import Registration
from navlib.view import style

WARNING = "UNTRUSTED: DO NOT NAVIGATE"


class Box(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def height(self) -> float:
        return self.bottom - self.top

    @property
    def centre(self) -> tuple[float, float]:
        return (self.left + self.right) / 2, (self.top + self.bottom) / 2

    def grown(self, margin: float) -> "Box":
        return Box(self.left - margin, self.top - margin, self.right + margin, self.bottom + margin)

    def holds(self, x: float, y: float) -> bool:
        return self.left <= x <= self.right and self.top <= y <= self.bottom

    def meets(self, other: "Box") -> bool:
        across = self.left < other.right and other.left < self.right
        return across and self.top < other.bottom and other.top < self.bottom


class Canvas:
    """A clear image. Sizes of type are in units of `em` pixels."""

    def __init__(self, size: tuple[int, int], em: float) -> None:
        self.image, self.em = Image.new("RGBA", size), em
        self.pen, self.whole = ImageDraw.Draw(self.image), Box(0, 0, *size)
        self.written: list[tuple[str, Box]] = []

    def fill(self, box: Box, colour: str | None, outline: str | None = None, radius: float = 0) -> None:
        if box.width > 0 and box.height > 0:
            self.pen.rounded_rectangle(box, radius * self.em, colour, outline)

    def dot(self, x: float, y: float, radius: float, colour: str) -> None:
        self.pen.circle((x, y), radius * self.em, colour, style.BACKGROUND)

    def measure(self, x: float, y: float, words: str, size: float = 1, anchor: str = "lm", bold: bool = False) -> Box:
        return Box(*self.pen.textbbox((x, y), words, self._font(size, bold), anchor))

    def write(
        self,
        x: float,
        y: float,
        words: str,
        size: float = 1,
        anchor: str = "lm",
        *,
        colour: str = style.TEXT,
        bold: bool = False,
        room: float = np.inf,
        ground: str | None = None,
    ) -> Box:
        """One line, made smaller if it is wider than `room`. The anchors are Pillow's."""
        size *= min(1, 0.97 * room / max(self.measure(x, y, words, size, anchor, bold).width, 1))
        box = self.measure(x, y, words, size, anchor, bold)
        if words:
            if ground:
                self.fill(box.grown(0.3 * self.em), ground, radius=0.3)
            self.pen.text((x, y), words, colour, self._font(size, bold), anchor)
            self.written.append((words, box))
        return box

    def wrap(self, words: str, room: float, size: float = 1) -> list[str]:
        lines: list[str] = []
        for word in words.split():
            if lines and self._font(size, False).getlength(f"{lines[-1]} {word}") <= room:
                lines[-1] += f" {word}"
            else:
                lines.append(word)
        return lines

    def heading(self, pane: Box, title: str, caption: str) -> None:
        x, room = pane.centre[0], pane.width - self.em
        self.write(x, pane.top + 1.3 * self.em, title, 1.3, "mm", bold=True, room=room, ground=style.BACKGROUND)
        self.write(
            x, pane.top + 2.9 * self.em, caption, 1, "mm", colour=style.FAINT, room=room, ground=style.BACKGROUND
        )

    def scale_bar(self, pane: Box, pixels_per_mm: float, note: str = "") -> None:
        """Paint a bar of the longest round length that fits in a fifth of the pane."""
        most = pane.width / 5 / pixels_per_mm
        decade = 10.0 ** np.floor(np.log10(most))
        length = decade * max(step for step in (1, 2, 5) if step <= max(most / decade, 1))
        x, y = round(pane.left + self.em), round(pane.bottom - self.em)
        bar = Box(x, y - 2, x + round(length * pixels_per_mm) - 1, y)
        self.fill(bar.grown(0.4 * self.em), style.BACKGROUND, radius=0.3)
        self.write(x, y - self.em, f"{length:g} mm{note}", 0.9, ground=style.BACKGROUND)
        self.fill(bar, style.TEXT)

    def colour_bar(self, left: float, top: float, width: float, scale: style.Scale) -> float:
        """Paint a colour scale, and return the row below it."""
        em = self.em
        self.write(left, top + 0.6 * em, scale.title, 0.9, room=width)
        colours = scale.colours(np.linspace(0, scale.top, max(round(width), 1)))
        self.image.paste(
            Image.fromarray(np.tile(colours, (round(0.7 * em), 1, 1))), (round(left), round(top + 1.4 * em))
        )
        for share, anchor, sign in ((0, "lm", ""), (0.5, "mm", ""), (1, "rm", "≥ ")):
            self.write(left + share * width, top + 2.8 * em, f"{sign}{share * scale.top:g}", 0.85, anchor)
        return top + 3.9 * em

    def banner(self, reason: str) -> float:
        """A band across the top, and a frame round everything. Returns the band's height."""
        em, (x, _), room = self.em, self.whole.centre, self.whole.width - 2 * self.em
        lines = self.wrap(reason, room)
        height = (3.2 + 1.3 * len(lines)) * em
        self.fill(Box(0, 0, self.whole.right, height), style.ALARM)
        self.pen.rectangle(self.whole, None, style.ALARM, round(0.35 * em))
        self.write(x, 1.5 * em, WARNING, 1.7, "mm", colour="white", bold=True, room=room)
        for number, line in enumerate(lines):
            self.write(x, (3.3 + 1.3 * number) * em, line, 1, "mm", colour="white", room=room)
        return height

    def _font(self, size: float, bold: bool) -> ImageFont.FreeTypeFont:
        return _font(max(round(2 * size * self.em) / 2, 1), bold)


def verdict(result: Registration) -> str:
    return f"Trusted, expected error {result.diagnostics.expected_error:.1f} mm" if result.trusted else "Not trusted"


@cache
def _font(pixels: float, bold: bool) -> ImageFont.FreeTypeFont:
    """The font that ships with Matplotlib, found without the slow import."""
    spec = find_spec("matplotlib")
    assert spec and spec.origin
    name = "DejaVuSans-Bold.ttf" if bold else "DejaVuSans.ttf"
    return ImageFont.truetype(Path(spec.origin).parent / "mpl-data" / "fonts" / "ttf" / name, pixels)
