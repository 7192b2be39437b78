"""What a completer returns."""

from dataclasses import dataclass

import numpy as np

from navlib.arrays import Floats
from navlib.errors import NavlibError


@dataclass(frozen=True, eq=False)
class Completion:
    """A guess at the whole organ's surface, in mm and in the patient's frame.

    Attributes:
        points: (n, 3) on the surface.
        errors: (n,) the expected RMS distance of each from the true surface, or from its origin's true place.
        origins: (n, 3) the model's point that each one is, if the correspondence is known.

    Example:
        >>> from navlib.registration.completing import Completion
        >>> points = result.surface.points
        >>> guess = Completion(points, errors=np.full(len(points), 2.0))
    """

    points: Floats
    errors: Floats
    origins: Floats | None = None

    def __post_init__(self) -> None:
        count = len(self.points)
        for name, shape in (("points", (count, 3)), ("errors", (count,)), ("origins", (count, 3))):
            if (given := getattr(self, name)) is not None:
                array = np.asarray(given, float)
                if not count or array.shape != shape or not np.isfinite(array).all():
                    raise NavlibError(
                        f"The completion's {name} have the shape {array.shape}. Give {shape}, all finite."
                    )
                object.__setattr__(self, name, array)
