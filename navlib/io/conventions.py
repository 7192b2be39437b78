"""The units and axes in which a file holds its coordinates."""

import re
from dataclasses import dataclass

import numpy as np

from navlib.arrays import Floats
from navlib.errors import NavlibError

MAX_MM = 1e7  # no coordinate is larger
MM_PER_UNIT = {"mm": 1.0, "cm": 10.0, "m": 1000.0, "um": 0.001}
AXIS_SIGNS = {"LPS": (1.0, 1.0, 1.0), "RAS": (-1.0, -1.0, 1.0)}


@dataclass(frozen=True)
class Convention:
    """The units and anatomical axes of some coordinates. The default is navlib's own.

    Args:
        units: `"mm"`, `"cm"`, `"m"` or `"um"`.
        space: `"LPS"`, with x to the patient's left, y to the back and z to the head; or `"RAS"`, with x and y negated.

    Example:
        >>> navlib.io.Convention("cm", "RAS").to_navlib([1, 2, 3]).tolist()
        [-10.0, -20.0, 30.0]
    """

    units: str = "mm"
    space: str = "LPS"

    def __post_init__(self) -> None:
        if self.units not in MM_PER_UNIT:
            raise NavlibError(f"Unknown units {self.units!r}. Use one of: {', '.join(MM_PER_UNIT)}.")
        if self.space not in AXIS_SIGNS:
            raise NavlibError(f"Unknown space {self.space!r}. Use one of: {', '.join(AXIS_SIGNS)}.")

    @classmethod
    def of(cls, units: str | None, space: str | None) -> "Convention":
        """The convention that a user's options name, either of which may be missing."""
        return cls(str(units or "mm").lower(), str(space or "LPS").upper())

    def unless_stated(self, units: str | None = None, space: str | None = None) -> "Convention":
        """This convention, overruled by whatever a file says about itself."""
        return Convention.of(units or self.units, space or self.space)

    @property
    def factors(self) -> Floats:
        """What each coordinate is multiplied by to give millimetres and LPS."""
        return MM_PER_UNIT[self.units] * np.array(AXIS_SIGNS[self.space])

    def to_navlib(self, points: Floats) -> Floats:
        """Convert to millimetres and LPS.

        Args:
            points: (..., 3) in this convention.
        """
        if self == Convention():
            return np.ascontiguousarray(points, dtype=np.float64)
        # One pass with a scalar is several times faster on a depth frame than broadcasting three factors.
        scaled = np.multiply(points, MM_PER_UNIT[self.units], dtype=np.float64, order="C")
        if self.space == "RAS":
            scaled[..., 0] *= -1
            scaled[..., 1] *= -1
        return scaled

    def from_navlib(self, points: Floats) -> Floats:
        """Convert to this convention.

        Args:
            points: (..., 3) in millimetres and LPS.
        """
        return points / self.factors


def marked_space(header: str) -> str | None:
    """The frame that 3D Slicer's `SPACE=` mark names in a file's header, if it has one."""
    mark = re.search(r"SPACE=(LPS|RAS)", header)
    return mark[1] if mark else None
