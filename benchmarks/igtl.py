"""From a frame's first byte to the last byte of its reply, over loopback, with all meshes and an instrument.

The peer is the loop that one would write with pyigtl's server and the same tracker. It sends less: no clearances.

python -m benchmarks.igtl [MODEL STRUCTURE...] [--frames N]
"""

import argparse
import json
import socket
import threading
import time
from contextlib import contextmanager

import numpy as np
import psutil
import pyigtl

import navlib
from navlib import poses
from navlib.io import DepthImage
from navlib.io.igtl.messages import HEADER
from navlib.simulation.camera import Camera
from navlib.simulation.phantom import liver_phantom
from navlib.simulation.simulator import Recipe, Simulator
from navlib.streaming.server import TrackingServer

FRONT = np.array([0.0, -1.0, 0.0])
RAS = np.array([-1.0, -1.0, 1.0])
STEPS = 40  # from rest to the full push


def recordings(organ, camera):
    """A push and its release, packed by pyigtl, in each form that a frame can take."""
    rng = np.random.default_rng(0)
    rest = organ.solid.vertices
    moves = Simulator(organ.solid).deform(rng, Recipe("instruments", size=(3, 5), front=FRONT)).warp(rest) - rest
    rays = camera.back_project(np.arange(pixels := camera.height * camera.width), np.ones(pixels)) - camera.position
    rays = (rays @ camera.camera_to_world[:3, :3]).reshape(camera.height, camera.width, 3)
    kinds = {}
    for push in np.sin(np.linspace(0, np.pi / 2, STEPS)) ** 2:
        depth = camera.render(rest + push * moves, organ.solid.faces) + rng.normal(0, 0.7, rays.shape[:2])
        depth[np.isinf(depth)] = np.nan
        xyz = rays * depth[..., None]
        few = rng.choice(xyz[np.isfinite(depth)], 2000, replace=False)
        for kind, message in {
            "POINT, 2,000": pyigtl.PointMessage(few),
            "POLYDATA, 2,000": pyigtl.messages.PolyDataMessage(points=few),
            "depth, 640x480": pyigtl.ImageMessage(np.nan_to_num(depth).round().astype(np.uint16)[None]),
            "xyz, 640x480": pyigtl.ImageMessage(xyz.astype(np.float32)[None]),
        }.items():
            message.device_name = "Frame"
            kinds.setdefault(kind, []).append(message.pack())
    print(f"{np.isfinite(depth).sum():,} pixels show the organ")
    return {kind: frames + frames[::-1] for kind, frames in kinds.items()}


@contextmanager
def pyigtl_loop(tracker, intrinsics):
    server, done = pyigtl.OpenIGTLinkServer(port=0), threading.Event()
    meshes = {"organ": tracker.organ.surface} | tracker.organ.structures
    centres = np.array([mesh.center for mesh in meshes.values()])

    def run():
        while not done.is_set():
            if frame := server.wait_for_message("Frame", 0.1):
                points = frame.positions if frame.message_type == "POINT" else frame.image[0]
                result = tracker.update(DepthImage(points, intrinsics) if frame.message_type == "IMAGE" else points)
                replies = [pyigtl.TransformMessage(result.rigid), pyigtl.PointMessage(result.warp(centres) * RAS)]
                for mesh in meshes.values():
                    moved = result.warp(mesh.points) * RAS
                    replies.append(pyigtl.messages.PolyDataMessage(points=moved, polygons=mesh.faces))
                report = {"trusted": result.trusted, "frame": 1, "radii": result.error_radius(centres).tolist()}
                for reply in [*replies, pyigtl.StringMessage(json.dumps(report), device_name="navlib_report")]:
                    server.send_message(reply, wait=False)

    thread = threading.Thread(target=run)
    thread.start()
    try:
        yield server.server_address
    finally:
        done.set()
        thread.join()
        server.stop()


def converse(address, frames, tip, count):
    """Send a frame every 1/30 s, or when the last has been answered. Return the delays, CPU times and trust."""
    rows, buffer = [], memoryview(bytearray(64 << 20))
    with socket.create_connection(address, timeout=30) as link, link.makefile("rb") as stream:
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for number in range(count):
            pose = poses.compose(np.eye(3), tip + np.sin(number / 10))
            link.sendall(pyigtl.TransformMessage(pose, device_name="Instrument").pack())
            start, busy, size = time.perf_counter(), time.process_time() - time.thread_time(), 0
            link.sendall(frames[number % len(frames)])
            while True:
                _, _, device, _, length, _ = HEADER.unpack(stream.read(HEADER.size))
                size += stream.readinto(buffer[:length])
                if device.startswith(b"navlib_report"):
                    report = json.loads(bytes(buffer[4:length]))
                    if report["frame"] and size > 10_000 * report["trusted"]:  # not the greeting, nor a moved tip
                        break
            delay = time.perf_counter() - start
            rows.append((delay, time.process_time() - time.thread_time() - busy, report["trusted"], size))
            time.sleep(max(1 / 30 - delay, 0))
    return np.array(rows)


def show(name, rows):
    median, slow = 1e3 * np.percentile(rows[1:, 0], (50, 95))
    print(
        f"  {name:7} median {median:5.1f} ms, 95th percentile {slow:5.1f}, CPU {1e3 * np.median(rows[1:, 1]):5.1f};"
        f" first lock {1e3 * rows[0, 0]:4.0f} ms; trusted {rows[:, 2].mean():.0%}; reply {rows[-1, 3] / 1e6:.1f} MB;"
        f" memory {psutil.Process().memory_info().rss / 1e6:.0f} MB"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*")
    parser.add_argument("--frames", type=int, default=200)
    arguments = parser.parse_args()

    if arguments.files:
        organ = navlib.prepare(arguments.files[0], structures=arguments.files[1:])
    else:
        phantom = liver_phantom()
        organ = navlib.prepare(phantom.liver, structures={"tumours": phantom.tumours, "vessels": phantom.vessels})
    triangles = len(organ.solid.faces) + sum(len(each.cells) for each in organ.stored_structures.values())
    print(f"{triangles:,} triangles in {1 + len(organ.stored_structures)} meshes")
    camera = Camera.looking_at(organ.centre, organ.centre + 200 * FRONT)
    intrinsics = camera.focal_length, camera.focal_length, (camera.width - 1) / 2, (camera.height - 1) / 2
    tip = poses.apply_inverse(camera.camera_to_world, organ.centre)[0]  # deep among the vessels: the slowest place

    for kind, frames in recordings(organ, camera).items():
        print(kind)
        with TrackingServer(navlib.Tracker(organ), port=0, intrinsics=intrinsics, stale_after=10) as server:
            show("navlib", converse(server.address, frames, tip, arguments.frames))
        if kind.startswith(("POINT", "depth")):  # pyigtl cannot receive POLYDATA
            with pyigtl_loop(navlib.Tracker(organ), intrinsics) as address:
                show("pyigtl", converse(address, frames, tip, max(arguments.frames // 10, 3)))


if __name__ == "__main__":
    main()
