"""The layout of OpenIGTLink messages. Header versions 1 and 2 are read, and 1, which every peer knows, is written."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from fastcrc import crc64
from numpy.typing import ArrayLike, NDArray

from navlib.arrays import Floats, Indices
from navlib.errors import NavlibError

HEADER = struct.Struct(">H12s20sQQQ")  # version, type, device, timestamp, size of the body, its CRC
MAX_BODY_BYTES = 64 << 20
DEVICE_BYTES, LABEL_BYTES = 20, 63

_EXTENSION = struct.Struct(">HHII")  # its own size, those of the metadata's index and text, the message's number
_METADATUM = struct.Struct(">HHI")  # size of the key, encoding, size of the value
_IMAGE = struct.Struct(">HBBBB3H48x3H3H")  # version, components, type, byte order, frame, size, the part sent
_POLYDATA = struct.Struct(">10I")  # points; count and bytes of vertices, lines, polygons and strips; attributes
_POINT = np.dtype(
    [("label", "S64"), ("group", "S32"), ("rgba", "u1", 4), ("xyz", ">f4", 3), ("diameter", ">f4"), ("owner", "S20")]
)
_PIXEL_TYPES = {2: "i1", 3: "u1", 4: "i2", 5: "u2", 6: "i4", 7: "u4", 10: "f4", 11: "f8"}
_UTF8 = 106


@dataclass(frozen=True, eq=False)
class Message:
    kind: str
    device: str
    stamp: int  # the sender's: seconds since 1970, times 2^32
    content: memoryview
    metadata: dict[str, str] = field(default_factory=dict)

    def points(self) -> Floats:
        """(n, 3) of a POINT or a POLYDATA."""
        if self.kind == "POINT":
            self._require(len(self.content) % _POINT.itemsize == 0)
            return np.frombuffer(self.content, _POINT)["xyz"]
        self._require(len(self.content) >= _POLYDATA.size)
        count = _POLYDATA.unpack_from(self.content)[0]
        self._require(len(self.content) >= _POLYDATA.size + 12 * count)
        return np.frombuffer(self.content, ">f4", 3 * count, _POLYDATA.size).reshape(count, 3)

    def pixels(self) -> NDArray[Any]:
        """(slices, rows, columns, components) of an IMAGE."""
        self._require(len(self.content) >= _IMAGE.size)
        _, components, code, order, _, *extents = _IMAGE.unpack_from(self.content)
        self._require(code in _PIXEL_TYPES and order in (1, 2) and components > 0)
        if extents[6:] != extents[:3]:
            raise NavlibError(f"The IMAGE {self.device!r} holds only a part of its pixels. Send whole images.")
        dtype, shape = np.dtype("><"[order - 1] + _PIXEL_TYPES[code]), (*extents[2::-1], components)
        self._require(len(self.content) - _IMAGE.size == np.prod(shape) * dtype.itemsize)
        return np.frombuffer(self.content[_IMAGE.size :], dtype).reshape(shape)

    @property
    def is_picture(self) -> bool:
        """Whether this is an IMAGE of 8 bits, such as video or ultrasound."""
        return self.kind == "IMAGE" and self.content[3:4] in (b"\2", b"\3")

    def matrix(self) -> Floats:
        """The 4x4 of a TRANSFORM."""
        self._require(len(self.content) == 48)
        return np.vstack([np.frombuffer(self.content, ">f4").reshape(4, 3).T, (0.0, 0.0, 0.0, 1.0)])

    def _require(self, condition: bool) -> None:
        if not condition:
            raise NavlibError(f"The {self.kind} {self.device!r} does not hold what it declares. Check its sender.")


def body_size(header: bytes) -> int:
    """The size of the body that follows a header. Raises if these bytes are no header."""
    version, kind, _, _, size, _ = HEADER.unpack(header)
    if version not in (1, 2, 3) or not _text(kind).isidentifier():  # some senders give the protocol's version, 3
        raise NavlibError("it sent something other than OpenIGTLink")
    if size > MAX_BODY_BYTES:
        raise NavlibError(f"it announced a message of {size:,} bytes, and the limit is {MAX_BODY_BYTES:,}")
    return int(size)


def unpack(header: bytes, body: bytes) -> Message:
    version, kind, device, stamp, _, checksum = HEADER.unpack(header)
    if checksum and checksum != crc64.ecma_182(body):  # senders that compute none leave it zero
        raise NavlibError("it sent a message with a wrong checksum")
    try:
        content, metadata = _unwrap(memoryview(body)) if version > 1 and body else (memoryview(body), {})
    except struct.error:
        raise NavlibError("it sent a message whose extended header is damaged") from None
    return Message(_text(kind), _text(device), stamp, content, metadata)


def pack_transform(device: str, stamp: int, matrix: Floats) -> bytes:
    return _pack("TRANSFORM", device, stamp, matrix[:3].T.astype(">f4").tobytes())


def pack_string(device: str, stamp: int, text: str) -> bytes:
    encoded = clipped(text, 0xFFFF).encode()
    return _pack("STRING", device, stamp, struct.pack(">HH", _UTF8, len(encoded)), encoded)


def pack_points(
    device: str,
    stamp: int,
    points: Floats,
    labels: Sequence[str],
    group: str,
    rgba: Sequence[int],
    diameters: ArrayLike,
) -> bytes:
    rows = np.zeros(len(points), _POINT)
    rows["label"] = [clipped(label, LABEL_BYTES).encode() for label in labels]
    rows["group"], rows["rgba"], rows["xyz"], rows["diameter"] = group.encode(), rgba, points, diameters
    return _pack("POINT", device, stamp, rows.tobytes())


class Cells:
    """The line segments or triangles of a POLYDATA, packed once for all the places that its points take."""

    def __init__(self, cells: Indices) -> None:
        self._packed = np.insert(cells, 0, cells.shape[1], axis=1).astype(">u4").tobytes()
        sizes = len(cells), len(self._packed)
        self._sizes = (*sizes, 0, 0) if cells.shape[1] == 2 else (0, 0, *sizes)

    def pack(self, device: str, stamp: int, points: Floats) -> bytes:
        counts = _POLYDATA.pack(len(points), 0, 0, *self._sizes, 0, 0, 0)
        return _pack("POLYDATA", device, stamp, counts, points.astype(">f4").tobytes(), self._packed)


def pack_empty_mesh(device: str, stamp: int) -> bytes:
    return _pack("POLYDATA", device, stamp, bytes(_POLYDATA.size))


def clipped(text: str, size: int) -> str:
    """As many whole characters as fit in `size` bytes."""
    return text.encode(errors="replace")[:size].decode(errors="ignore")


def _pack(kind: str, device: str, stamp: int, *parts: bytes) -> bytes:
    checksum = 0
    for part in parts:
        checksum = crc64.ecma_182(part, checksum)
    return b"".join([HEADER.pack(1, kind.encode(), device.encode(), stamp, sum(map(len, parts)), checksum), *parts])


def _unwrap(body: memoryview) -> tuple[memoryview, dict[str, str]]:
    start, index_size, text_size, _ = _EXTENSION.unpack_from(body)
    end = len(body) - index_size - text_size
    if not _EXTENSION.size <= start <= end:
        raise struct.error
    metadata, text = {}, body[end + index_size :]
    for key_size, _, value_size in _METADATUM.iter_unpack(body[end + 2 : end + index_size]):
        metadata[_text(text[:key_size])] = _text(text[key_size : key_size + value_size])
        text = text[key_size + value_size :]
    return body[start:end], metadata


def _text(padded: bytes | memoryview) -> str:
    return bytes(padded).partition(b"\0")[0].decode(errors="replace").strip()
