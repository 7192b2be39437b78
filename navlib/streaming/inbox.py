"""The newest frame and instrument that the clients have sent."""

import logging
import threading
import time
from dataclasses import dataclass

import numpy as np

from navlib.arrays import Floats
from navlib.errors import NavlibError
from navlib.io.conventions import MAX_MM
from navlib.io.igtl.messages import Message

OWN_PREFIX = "navlib_"
MAX_WARNINGS = 16

_log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Frame:
    message: Message
    number: int  # counts the frames that were skipped too
    arrival: float
    camera: Floats | None


class Inbox:
    """Keeps only the newest frame and poses. A TRANSFORM holds for `pose_life` seconds."""

    def __init__(self, device: str | None, instrument: str, camera: str | None, pose_life: float) -> None:
        self._device, self._instrument, self._camera, self._pose_life = device, instrument, camera, pose_life
        self._filled = threading.Condition()
        self._frame: Frame | None = None
        self._count = 0
        self._sensor = "", -np.inf
        self._poses: dict[str | None, tuple[Floats | None, float]] = {}
        self._ignored: set[tuple[str, str]] = set()

    def put(self, message: Message, arrival: float) -> None:
        if message.device.startswith(OWN_PREFIX):
            return  # a relay has sent a reply back, and the organ must not be fitted to itself
        if message.kind == "TRANSFORM" and message.device in (self._instrument, self._camera):
            self._poses[message.device] = _valid_pose(message), arrival
        elif self._is_frame(message, arrival):
            with self._filled:
                self._count += 1
                self._frame = Frame(message, self._count, arrival, self._pose(self._camera, arrival))
                self._filled.notify()
        elif (message.kind, message.device) not in self._ignored and len(self._ignored) < MAX_WARNINGS:
            self._ignored.add((message.kind, message.device))
            _log.warning("Ignoring the %s %r: it is no frame, instrument or camera.", message.kind, message.device)

    def take(self, timeout: float) -> Frame | None:
        with self._filled:
            self._filled.wait_for(lambda: self._frame, timeout)
            frame, self._frame = self._frame, None
        return frame

    def lock_to(self, device: str, until: float) -> None:
        """Take frames from this device only, for a time. Another's points may be the pre-operative model."""
        self._sensor = device, until

    def tip(self) -> Floats | None:
        """Where the instrument is, in RAS."""
        pose = self._pose(self._instrument, time.monotonic())
        return None if pose is None else pose[:3, 3]

    def _pose(self, device: str | None, now: float) -> Floats | None:
        pose, arrival = self._poses.get(device, (None, now))
        return pose if now - arrival < self._pose_life else None

    def _is_frame(self, message: Message, arrival: float) -> bool:
        sensor, until = self._sensor
        wanted = sensor if arrival < until else self._device
        if message.kind not in ("POINT", "POLYDATA", "IMAGE") or wanted not in (None, message.device):
            return False
        return self._device is not None or not message.is_picture


def _valid_pose(message: Message) -> Floats | None:
    try:
        matrix = message.matrix()
    except NavlibError:
        return None
    # Some trackers send the identity for what they cannot see.
    seen = message.metadata.get("TransformStatus", "OK") == "OK" and not np.array_equal(matrix, np.eye(4))
    return matrix if seen and np.abs(matrix).max() < MAX_MM else None
