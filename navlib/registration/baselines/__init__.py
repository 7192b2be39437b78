"""The methods of Open3D and probreg."""

from navlib.arrays import Floats
from navlib.registration.capture import Capture
from navlib.registration.completing import Completion
from navlib.registration.organ import Organ
from navlib.registration.warp import Warp

METHODS: tuple[str, ...] = ()


def run(method: str, organ: Organ, capture: Capture, found: Floats, completion: Completion | None) -> Warp:
    raise NotImplementedError
