"""What registration asks of a completer."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol, runtime_checkable

import numpy as np

from navlib.arrays import Floats
from navlib.errors import NavlibError

if TYPE_CHECKING:
    from navlib.registration.result import Registration


@dataclass(frozen=True, eq=False)
class Completion:
    """A guess at the whole organ, in mm and in the patient's frame."""

    points: Floats  # (n, 3) on the surface
    errors: Floats  # (n,) RMS: from the true surface, or from the true place of its origin if that is known
    origins: Floats | None = None  # (n, 3) the model's point that each one is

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


@runtime_checkable
class Completer(Protocol):
    def completion(self, result: "Registration", cloud: Floats) -> Completion:
        """Complete a capture, given the elastic fit of that capture alone, trusted or not."""
