"""What clients are told, in RAS. Only a trusted, fresh result has geometry: any other status takes it away."""

import json
from itertools import chain, count
from typing import Any, NamedTuple

import numpy as np

from navlib.arrays import Floats
from navlib.io import Convention
from navlib.io.igtl import messages
from navlib.io.igtl.connections import Batch
from navlib.model.organ import Organ
from navlib.streaming.inbox import OWN_PREFIX, Frame
from navlib.streaming.placing import Placement, Placer

VERSION = 1
POSE, ORGAN, TARGETS, CLEARANCE, STATUS, REPORT = _RESERVED = tuple(
    OWN_PREFIX + name for name in ("pose", "organ", "targets", "clearance", "status", "report")
)
_RAS = Convention(space="RAS")
_BLUE, _YELLOW, _RED, _HIDDEN = (86, 180, 233, 255), (240, 228, 66, 255), (255, 40, 0, 255), (0, 0, 0, 0)


class Status(NamedTuple):
    state: str  # WAITING, TRUSTED, UNTRUSTED, STALE or STOPPED
    reason: str = ""

    def __str__(self) -> str:
        return f"{self.state}: {self.reason}" if self.reason else self.state


class Replies:
    """Every message of a reply has the timestamp of the frame that it answers. The report comes last."""

    def __init__(self, organ: Organ) -> None:
        self.placer = Placer(organ)
        self._surface = messages.Cells(organ.solid.faces)
        self._meshes: dict[str, tuple[str, messages.Cells]] = {}
        for name, structure in organ.stored_structures.items():
            if structure.cells.shape[1] > 1:
                self._meshes[self._free_device(name)] = name, messages.Cells(structure.cells)

    def geometry(self, frame: Frame, placement: Placement) -> Batch:
        """The part of a trusted reply that the instrument does not change."""
        stamp, signs = frame.message.stamp, np.r_[_RAS.factors, 1]
        labels = [_label(name, _bound(radius)) for name, radius in zip(self.placer.names, placement.radii, strict=True)]
        return {
            POSE: messages.pack_transform(POSE, stamp, placement.result.rigid * np.outer(signs, signs)),
            TARGETS: _markers(TARGETS, stamp, placement.targets, labels, placement.radii, _BLUE),
            ORGAN: self._surface.pack(ORGAN, stamp, _RAS.from_navlib(placement.surface)),
        } | {
            device: cells.pack(device, stamp, _RAS.from_navlib(placement.structures[name]))
            for device, (name, cells) in self._meshes.items()
        }

    def figures(self, frame: Frame, placement: Placement, tip: Floats | None) -> Batch:
        """The clearances, the status and the report of a trusted reply. `tip` is in RAS."""
        stamp = frame.message.stamp
        found = [] if tip is None else self.placer.clearances(placement, _RAS.to_navlib(tip))
        labels = [_label(name, f"{each.distance:.1f} {_bound(each.bound)}") for name, each in found]
        nearest, bounds = np.array([each.nearest for _, each in found]), np.array([each.bound for _, each in found])
        targets = zip(self.placer.names, placement.targets, placement.radii, strict=True)
        report = {
            "expected_error": _figure(placement.result.diagnostics.expected_error),
            "targets": [
                {"name": _name(name), "position": _position(point), "error_radius_95": _figure(radius)}
                for name, point, radius in targets
            ],
            "tip": None if tip is None else tip.round(3).tolist(),
            "clearances": [
                {"name": _name(name), "distance": _figure(distance), "bound": _figure(bound), "nearest": _position(at)}
                for name, (distance, bound, at) in found
            ],
        }
        markers = _markers(CLEARANCE, stamp, nearest, labels, bounds, _YELLOW)
        return {CLEARANCE: markers} | _verdict(frame, Status("TRUSTED"), report)

    def withdrawal(self, frame: Frame | None, status: Status, place: Floats) -> Batch:
        """Messages that empty the meshes and turn the targets into a warning: Slicer shows a node until replaced."""
        stamp = frame.message.stamp if frame else 0
        warning, nowhere = f"{status.state}: do not navigate", np.empty(0)
        return {
            TARGETS: messages.pack_points(TARGETS, stamp, _RAS.from_navlib(place[None]), [warning], "Warning", _RED, 0),
            CLEARANCE: _markers(CLEARANCE, stamp, nowhere, [], nowhere, _HIDDEN),
            **{device: messages.pack_empty_mesh(device, stamp) for device in (ORGAN, *self._meshes)},
            **_verdict(frame, status, {"expected_error": None, "targets": [], "tip": None, "clearances": []}),
        }

    def _free_device(self, name: str) -> str:
        """An unused device name. Slicer replaces any node of that name, so a prefix protects the user's models."""
        stem = OWN_PREFIX + "".join(letter if letter.isprintable() else " " for letter in name)
        endings = chain([""], (f"~{number}" for number in count(2)))
        devices = (messages.clipped(stem, messages.DEVICE_BYTES - len(end)).strip() + end for end in endings)
        return next(device for device in devices if device not in (*_RESERVED, *self._meshes))


def _markers(device: str, stamp: int, points: Floats, labels: list[str], radii: Floats, rgba: tuple[int, ...]) -> bytes:
    if not labels:  # the reference library does not unpack a message without a body
        return messages.pack_points(device, stamp, np.zeros((1, 3)), ["none"], "None", _HIDDEN, 0)
    diameters = 2 * np.nan_to_num(radii)
    return messages.pack_points(device, stamp, _RAS.from_navlib(points), labels, "Trusted", rgba, diameters)


def _verdict(frame: Frame | None, status: Status, figures: dict[str, Any]) -> Batch:
    stamp = frame.message.stamp if frame else 0
    report = {
        "format": "navlib-live",
        "version": VERSION,
        "units": "mm",
        "space": "RAS",
        "trusted": status.state == "TRUSTED",
        **status._asdict(),
        "frame": frame and {"number": frame.number, "device": frame.message.device, "timestamp": stamp / 2**32},
    }
    text = json.dumps(report | figures, ensure_ascii=False, separators=(",", ":"))
    return {STATUS: messages.pack_string(STATUS, stamp, str(status)), REPORT: messages.pack_string(REPORT, stamp, text)}


def _label(name: str, figures: str) -> str:
    """A label with the figures, since Slicer drops a point's diameter. A long name is shortened to fit them."""
    return f"{messages.clipped(name, messages.LABEL_BYTES - len(figures.encode()) - 2)}: {figures}"


def _bound(radius: float) -> str:
    return f"±{radius:.1f} mm" if np.isfinite(radius) else "± unknown, outside the organ"


def _name(name: str) -> str:
    return messages.clipped(name, messages.LABEL_BYTES)


def _position(point: Floats) -> list[float]:
    return [round(float(value), 3) for value in _RAS.from_navlib(point)]


def _figure(value: float) -> float | None:
    return round(float(value), 2) if np.isfinite(value) else None
