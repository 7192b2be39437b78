import struct
from contextlib import suppress

import numpy as np
import pyigtl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyigtl.messages import CRC64, MessageBase, PolyDataMessage

from navlib import NavlibError
from navlib.io.igtl import messages
from navlib.simulation.sampling import random_pose

POINTS = np.random.default_rng(0).normal(0, 100, (7, 3)).astype(np.float32)
SECOND = 2**32


def ours(message, version=1):
    message.header_version = version
    message.metadata = {"TransformStatus": "OK", "Größe": "4"} if version > 1 else {}
    packed = message.pack()
    assert messages.body_size(packed[:58]) == len(packed) - 58
    unpacked = messages.unpack(packed[:58], packed[58:])
    assert unpacked.metadata == message.metadata
    return unpacked


def theirs(packed):
    assert struct.unpack(">QQ", packed[42:58]) == (len(packed) - 58, CRC64(packed[58:]))
    header = MessageBase.parse_header(packed[:58])
    message = MessageBase.create_message(header["message_type"])
    message.unpack(header, packed[58:])
    return message


@pytest.mark.parametrize("version", [1, 2])
def test_reads_what_pyigtl_writes(version):
    pose = random_pose(0)
    message = ours(pyigtl.TransformMessage(pose, timestamp=12.5, device_name="Instrument"), version)
    assert (message.kind, message.device) == ("TRANSFORM", "Instrument")
    assert message.stamp / SECOND == pytest.approx(12.5)
    np.testing.assert_array_equal(message.matrix(), pose.astype(np.float32))
    for sent in (pyigtl.PointMessage(POINTS), PolyDataMessage(points=POINTS, vertices=np.array([1, 0, 1, 1]))):
        np.testing.assert_array_equal(ours(sent, version).points(), POINTS)


@pytest.mark.parametrize("dtype", ["u1", "<i2", "<u2", "<f4", "<f8"])
@pytest.mark.parametrize("components", [1, 3])
def test_reads_images(dtype, components):
    pixels = np.arange(20 * components).reshape(1, 4, 5, components).astype(dtype)
    message = ours(pyigtl.ImageMessage(pixels), 2)
    np.testing.assert_array_equal(message.pixels(), pixels)
    assert message.is_picture == (dtype == "u1")
    content = message.content
    swapped = bytes(content[:4]) + b"\1" + bytes(content[5:72]) + pixels.byteswap().tobytes()
    np.testing.assert_array_equal(messages.Message("IMAGE", "", 0, memoryview(swapped)).pixels(), pixels)


def test_pyigtl_reads_what_is_written():
    pose = random_pose(1)
    message = theirs(messages.pack_transform("a name of twenty let", 3 * SECOND, pose))
    assert (message.device_name, message.timestamp) == ("a name of twenty let", 3)
    np.testing.assert_array_equal(message.matrix, pose.astype(np.float32))
    assert theirs(messages.pack_string("", 0, "±4 mm")).string == "±4 mm"
    message = theirs(messages.pack_points("", 0, POINTS[:2], ["a", "ü" * 40], "Group", (1, 2, 3, 4), [5, 6]))
    np.testing.assert_array_equal(message.positions, POINTS[:2])
    assert (message.names, message.groups, message.diameters) == (["a", "ü" * 31], ["Group"] * 2, [5, 6])
    assert message.rgba_colors == [(1, 2, 3, 4)] * 2


def test_meshes_are_packed_as_pyigtl_packs_them():
    for cells, kind in (([[0, 1, 2], [4, 3, 6]], "polygons"), ([[0, 1], [5, 6], [2, 3]], "lines")):
        flat = np.ravel([[len(cell), *cell] for cell in cells])
        expected = PolyDataMessage(points=POINTS, timestamp=9, device_name="mesh", **{kind: flat}).pack()
        assert messages.Cells(np.array(cells)).pack("mesh", 9 * SECOND, POINTS) == expected
    assert messages.pack_empty_mesh("mesh", 0) == PolyDataMessage(timestamp=0, device_name="mesh").pack()


def test_damage_is_named():
    packed = pyigtl.PointMessage(POINTS).pack()
    with pytest.raises(NavlibError, match="checksum"):
        messages.unpack(packed[:58], packed[58:-1] + b"x")
    assert len(messages.unpack(packed[:50] + bytes(8), packed[58:]).points()) == len(POINTS)
    with pytest.raises(NavlibError, match="limit"):
        messages.body_size(packed[:42] + struct.pack(">QQ", 2**40, 0))
    with pytest.raises(NavlibError, match="other than OpenIGTLink"):
        messages.body_size(b"GET / HTTP/1.1\r\n".ljust(58))


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.integers(0, 3), st.lists(st.tuples(st.integers(0, 100), st.integers(0, 255)), max_size=4), st.integers(0, 30))
def test_a_damaged_body_raises_only_navlib_errors(kind, changes, cut):
    message, read = [
        (pyigtl.PointMessage(POINTS), messages.Message.points),
        (PolyDataMessage(points=POINTS), messages.Message.points),
        (pyigtl.ImageMessage(POINTS[None]), messages.Message.pixels),
        (pyigtl.TransformMessage(np.eye(4)), messages.Message.matrix),
    ][kind]
    message.header_version, message.metadata = 2, {"key": "value"}
    packed = message.pack()
    body = bytearray(packed[58 : len(packed) - cut])
    for place, value in changes:
        body[place % len(body)] = value
    with suppress(NavlibError), np.errstate(invalid="ignore"):
        assert read(messages.unpack(packed[:50] + bytes(8), bytes(body))).size <= len(body)
