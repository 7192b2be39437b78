"""Track an organ for OpenIGTLink clients."""

import logging
import threading
import time
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from navlib import poses
from navlib._runtime.blas import one_blas_thread
from navlib.arrays import Floats
from navlib.errors import NavlibError
from navlib.io.files import FilePath
from navlib.io.igtl.connections import Batch, Connections
from navlib.io.igtl.messages import DEVICE_BYTES
from navlib.streaming.decoding import Decoder, refuse_the_model
from navlib.streaming.inbox import OWN_PREFIX, Frame, Inbox
from navlib.streaming.placing import Placement
from navlib.streaming.replies import Replies, Status
from navlib.tracking import Tracker

POSE_SECONDS = 0.25  # for which a TRANSFORM counts: hands move faster than organs
IDLE_SECONDS = 0.05  # between frames that are further apart, the clearance follows the instrument at this pace

_WAITING = Status("WAITING", "No frame has been answered since this client connected.")
_STOPPED = Status("STOPPED", "navlib has stopped.")

_log = logging.getLogger(__name__)


class TrackingServer:
    """Tracks the organ [live for OpenIGTLink clients](tracking.md#live-over-openigtlink), such as 3D Slicer.

    It listens from the moment that it is made, on threads of its own, and answers the newest frame from any client to
    all of them. Coordinates on the wire are RAS. Use it in a `with` block, or call `close`.

    Args:
        tracker: The tracker, which nothing else may update from now on. Its organ's structures are sent too.
        host: The address to listen on. The default serves this computer only.
        port: The port, or 0 for any free one.
        units: Of the frames' points and depths: `"mm"`, `"cm"` or `"m"`, or the millimetres in one count of depth.
        intrinsics: The camera's, for depth images: a 3x3 matrix, `(fx, fy, cx, cy)` or a file.
        device: The only device whose messages are frames. By default any.
        instrument: The name of the TRANSFORM from the instrument's tip to the patient.
        camera: The name of the TRANSFORM from the camera to the patient, if frames are in the camera's frame.
        stale_after: The seconds after its frame's arrival at which a result is withdrawn.

    Example:
        >>> with navlib.TrackingServer(navlib.Tracker(organ), port=0) as server:
        ...     server.status.state
        'WAITING'
    """

    def __init__(
        self,
        tracker: Tracker,
        *,
        host: str = "127.0.0.1",
        port: int = 18944,
        units: str | float | None = None,
        intrinsics: ArrayLike | FilePath | None = None,
        device: str | None = None,
        instrument: str = "Instrument",
        camera: str | None = None,
        stale_after: float = 1.0,
    ) -> None:
        _check(tracker, host, [device, instrument, camera], stale_after)
        self._tracker, self._device, self._stale_after = tracker, device, stale_after
        self._stale = Status("STALE", f"No frame of the last {stale_after:g} s has been answered. Check the sensor.")
        self._inbox = Inbox(device, instrument, camera, min(POSE_SECONDS, stale_after))
        self._decoder = Decoder(units, intrinsics, camera)
        self._replies = Replies(tracker.organ)
        self._warm_up()
        self._warning_place = np.zeros(3)
        self._latest = _WAITING, np.inf
        self._shown: tuple[Frame, Placement, Floats | None] | None = None
        self._closing = threading.Event()
        self._connections = Connections(host, port, self._inbox.put, self._withdrawal(None, _WAITING))
        self._thread = threading.Thread(target=self._run, name="Tracking", daemon=True)
        self._thread.start()

    @property
    def address(self) -> tuple[str, int]:
        """The host and port that it listens on."""
        return self._connections.address

    @property
    def status(self) -> Status:
        """The present `state`, which is WAITING, TRUSTED, UNTRUSTED, STALE or STOPPED, and its `reason`."""
        status, deadline = self._latest
        return status if time.monotonic() < deadline else self._stale

    def close(self) -> None:
        """Withdraw the result from every client, and free the port."""
        if not self._closing.is_set():
            self._closing.set()
            self._thread.join()
            self._latest = _STOPPED, np.inf
            self._connections.announce(self._withdrawal(None, _STOPPED))
            self._connections.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _run(self) -> None:
        while not self._closing.is_set():
            frame = self._inbox.take(IDLE_SECONDS)
            try:
                with one_blas_thread(), np.errstate(invalid="ignore"):  # bytes from outside may be signalling NaN
                    self._answer(frame) if frame else self._follow_instrument()
            except Exception as fault:
                if not isinstance(fault, NavlibError):
                    _log.exception("A frame could not be answered.")
                if frame := frame or (self._shown and self._shown[0]):
                    self._refuse(frame, str(fault) or type(fault).__name__)

    def _answer(self, frame: Frame) -> None:
        if self._device is None:
            refuse_the_model(frame.message, self._tracker.organ)
        result = self._tracker.update(self._decoder.capture(frame), units=self._decoder.units, space="RAS")
        if not result.trusted:
            return self._refuse(frame, result.reason)
        self._inbox.lock_to(frame.message.device, frame.arrival + self._stale_after)
        placement = self._replies.placer.place(result)
        self._warning_place = poses.apply(result.rigid, result.organ.centre)[0]
        self._show(frame, placement, self._replies.geometry(frame, placement))

    def _follow_instrument(self) -> None:
        if self._shown and self.status.state == "TRUSTED":
            frame, placement, tip = self._shown
            if not np.array_equal(tip, self._inbox.tip()):  # type: ignore[arg-type]
                self._show(frame, placement, {})

    def _show(self, frame: Frame, placement: Placement, geometry: Batch) -> None:
        tip = self._inbox.tip()
        self._publish(frame, Status("TRUSTED"), geometry | self._replies.figures(frame, placement, tip))
        self._shown = frame, placement, tip

    def _refuse(self, frame: Frame, reason: str) -> None:
        self._shown, status = None, Status("UNTRUSTED", reason)
        self._publish(frame, status, self._withdrawal(frame, status))

    def _publish(self, frame: Frame, status: Status, batch: Batch) -> None:
        deadline = frame.arrival + self._stale_after
        self._latest = status, deadline
        self._connections.publish(batch, frame.arrival, deadline, self._withdrawal(frame, self._stale))

    def _withdrawal(self, frame: Frame | None, status: Status) -> Batch:
        return self._replies.withdrawal(frame, status, self._warning_place)

    def _warm_up(self) -> None:
        """Load every kernel and fill every cache now, or the first frames would be stale before they are answered."""
        organ = self._tracker.organ
        tracker, placer = Tracker(organ), self._replies.placer
        for _ in range(2):
            placement = placer.place(tracker.update(organ.samples.points[:500]))
        for points in placement.structures.values():
            placer.clearances(placement, points.mean(axis=0))


def _check(tracker: object, host: str, devices: list[str | None], stale_after: float) -> None:
    if not isinstance(tracker, Tracker):
        raise NavlibError(f"The tracker is a {type(tracker).__name__}. Give navlib.Tracker(organ).")
    if not host:
        raise NavlibError("The host is empty. Give 127.0.0.1, or this computer's address on the network to serve.")
    if not 0 < stale_after < np.inf:
        raise NavlibError(f"A result cannot be stale after {stale_after} s. Give a positive time, such as 1.")
    for name in filter(None, devices):
        if len(name.encode()) > DEVICE_BYTES or name.startswith(OWN_PREFIX) or devices.count(name) > 1:
            raise NavlibError(
                f"{name!r} cannot name this device. Give each its own name, of at most {DEVICE_BYTES} bytes, "
                f"that does not start with {OWN_PREFIX}."
            )
