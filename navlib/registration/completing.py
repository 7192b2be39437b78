"""What registration asks of a completer."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol, runtime_checkable

from navlib.arrays import Floats

if TYPE_CHECKING:
    from navlib.registration.result import Registration


@dataclass(frozen=True, eq=False)
class Completion:
    """A guess at the whole organ, in mm and in the patient's frame."""

    points: Floats  # (n, 3) on the surface
    errors: Floats  # (n,) RMS: from the true surface, or from the true place of its origin if that is known
    origins: Floats | None = None  # (n, 3) the model's point that each one is


@runtime_checkable
class Completer(Protocol):
    def completion(self, result: "Registration", cloud: Floats) -> Completion:
        """Complete a capture, given the elastic fit of that capture alone, trusted or not."""
