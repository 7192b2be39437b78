import json
import socket
import struct
from contextlib import ExitStack, suppress
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import pyvista as pv
from pyigtl.messages import CRC64, MessageBase

import navlib
from navlib.io.structures import Structure
from navlib.simulation.sensors import Sensor, capture
from navlib.streaming.server import TrackingServer


class Client:
    """Keeps the newest message of each device, as Slicer does. Unlike pyigtl's client, it reads meshes too."""

    def __init__(self, address):
        self.link = socket.create_connection(address, timeout=60)
        self.stream, self.nodes = self.link.makefile("rb"), {}

    def send(self, *messages):
        self.link.sendall(b"".join(each if isinstance(each, bytes) else each.pack() for each in messages))

    def report(self):
        while True:
            raw = self.stream.read(58)
            header = MessageBase.parse_header(raw)
            body = self.stream.read(header["body_size"])
            assert CRC64(body) == int.from_bytes(raw[50:])
            if message := MessageBase.create_message(header["message_type"]):
                message.unpack(header, body)
            else:
                counts = struct.unpack_from(">10I", body)
                points = np.frombuffer(body, ">f4", 3 * counts[0], 40).reshape(-1, 3)
                cells = np.frombuffer(body, ">u4", offset=40 + points.nbytes)
                message = SimpleNamespace(points=points, cells=cells, timestamp=header["timestamp"])
            self.nodes[header["device_name"]] = message
            if header["device_name"] == "navlib_report":
                return json.loads(message.string)

    def until(self, condition):
        while not condition(report := self.report()):
            pass
        return report

    def ask(self, *messages):
        """Send these, of which the last is a frame, and return the report that answers it."""
        self.send(*messages)
        stamp = pytest.approx(messages[-1].timestamp, abs=1e-6)
        return self.until(lambda report: report["frame"] and report["frame"]["timestamp"] == stamp)

    def shows_nothing(self, state):
        meshes = [node for node in self.nodes.values() if hasattr(node, "cells")]
        return (
            self.nodes["navlib_targets"].names == [f"{state}: do not navigate"]
            and self.nodes["navlib_status"].string.startswith(state)
            and [colour[3] for colour in self.nodes["navlib_clearance"].rgba_colors] == [0]
            and len(meshes) > 0
            and not any(len(mesh.points) for mesh in meshes)
        )

    def wait_until_dropped(self):
        """Raises TimeoutError if the server keeps the connection."""
        with suppress(ConnectionResetError):
            self.stream.read()

    def close(self):
        self.stream.close()
        self.link.close()


@pytest.fixture(scope="package")
def organ(liver):
    structures = {
        "tumour": Structure.of_mesh(pv.Sphere(radius=12, center=liver.centre)),
        "vein": Structure.of_mesh(pv.Line(liver.probes[1], liver.probes[2], resolution=5)),
        "points": Structure.of_points(np.array([liver.probes[0], liver.centre + 500]), ("A", "far")),
    }
    return replace(liver, stored_structures=structures)


@pytest.fixture(scope="package")
def cloud(liver):
    """In LPS, with values that the wire carries exactly."""
    return capture(liver.solid.vertices, liver.solid.faces, Sensor(0.4, 600), 0, (0, -1, 0)).cloud.astype(np.float32)


@pytest.fixture(scope="package")
def start(organ, cloud):
    return navlib.register(organ, cloud)


@pytest.fixture
def closing():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def serve(closing, organ, start, monkeypatch):
    def server(tracker=None, stale_after=200, pose_seconds=50, **settings):
        if pose_seconds:  # a busy machine answers late
            monkeypatch.setattr("navlib.streaming.server.POSE_SECONDS", pose_seconds)
        tracker = tracker or navlib.Tracker(organ, start)
        return closing.enter_context(TrackingServer(tracker, port=0, stale_after=stale_after, **settings))

    return server


@pytest.fixture
def connect(closing):
    def client(address):
        new = Client(address)
        closing.callback(new.close)
        new.greeting = new.report()
        return new

    return client
