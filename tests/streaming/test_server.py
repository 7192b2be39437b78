import json
import socket
import threading
import time
import tracemalloc
from contextlib import suppress
from dataclasses import replace
from itertools import count

import numpy as np
import pyigtl
import pytest
import pyvista as pv
from pyigtl.messages import PolyDataMessage

import navlib
from navlib import poses
from navlib.io import DepthImage, read_target
from navlib.io.igtl import connections
from navlib.io.structures import Structure
from navlib.simulation.camera import Camera
from navlib.simulation.sensors import Sensor, capture
from navlib.simulation.simulator import Recipe, Simulator
from navlib.streaming.replies import Replies, Status
from navlib.streaming.server import TrackingServer

RAS = np.array([-1, -1, 1])
STAMPS = count(1000)


def frame(points, device="Surface"):
    return PolyDataMessage(points=points * RAS, device_name=device, timestamp=next(STAMPS) + 0.25)


def image(pixels, device="Surface"):
    return pyigtl.ImageMessage(pixels, device_name=device, timestamp=next(STAMPS))


def instrument(tip, status="OK", device="Instrument"):
    message = pyigtl.TransformMessage(poses.compose(np.eye(3), tip * RAS), device_name=device)
    message.header_version, message.metadata = 2, {"TransformStatus": status}
    return message


def positions(report):
    return np.array([target["position"] for target in report["targets"]]) * RAS


def close(actual, expected, atol=2e-3):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=atol)


class Gated(navlib.Tracker):
    """Holds each frame until it is let through."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.entered, self.gate, self.frames = threading.Event(), threading.Event(), 0
        self.gate.set()

    def update(self, *arguments, **keywords):
        self.frames += 1
        self.entered.set()
        assert self.gate.wait(60)
        return super().update(*arguments, **keywords)


def test_a_reply_is_the_librarys_result_in_ras(serve, connect, organ, start, cloud):
    server = serve()
    assert server.address[0] == "127.0.0.1"
    sensor, slicer = connect(server.address), connect(server.address)
    assert slicer.shows_nothing("WAITING")
    result = navlib.Tracker(organ, start).update(cloud)
    tip, sent = result.warp(organ.centre + 3), frame(cloud)
    report = sensor.ask(instrument(tip), sent)
    assert slicer.report() == report
    assert (report["trusted"], report["frame"]["number"], report["frame"]["device"]) == (True, 1, "Surface")
    nodes = slicer.nodes
    close([node.timestamp for node in nodes.values()], sent.timestamp)
    assert nodes["navlib_status"].string == "TRUSTED" == server.status.state

    close(poses.apply(nodes["navlib_pose"].matrix, organ.probes * RAS), poses.apply(result.rigid, organ.probes) * RAS)
    for device, mesh in {"organ": result.surface, **result.structures}.items():
        if device != "points":
            close(nodes[f"navlib_{device}"].points, mesh.points * RAS)
            np.testing.assert_array_equal(nodes[f"navlib_{device}"].cells, np.r_[mesh.lines, mesh.faces])

    model = organ.structures
    centres = np.vstack([model["tumour"].points.mean(axis=0), model["points"].points])
    radii = result.error_radius(centres[:2])
    assert [target["name"] for target in report["targets"]] == ["tumour", "points (A)", "points (far)"]
    close(positions(report), result.warp(centres))
    close(nodes["navlib_targets"].positions, result.warp(centres) * RAS)
    close(nodes["navlib_targets"].diameters, [*2 * radii, 0])
    assert [target["error_radius_95"] for target in report["targets"]] == [*radii.round(2), None]
    assert nodes["navlib_targets"].names[::2] == [
        f"tumour: ±{radii[0]:.1f} mm",
        "points (far): ± unknown, outside the organ",
    ]

    found = {each["name"]: each for each in report["clearances"]}
    for name, structure in (("tumour", model["tumour"]), ("vein", model["vein"]), ("points (A)", centres[1])):
        distance, bound, nearest = result.clearance(tip, structure)
        close([found[name]["distance"], found[name]["bound"]], [distance, bound], 0.01)
        close(found[name]["nearest"], nearest * RAS, 0.01)
    assert nodes["navlib_clearance"].names[0].startswith("tumour: -6.")

    server.close()
    assert slicer.report()["state"] == "STOPPED"
    assert slicer.shows_nothing("STOPPED")


def over_pyigtl(server, points):
    """The targets that a real pyigtl client is sent for one frame."""
    client = pyigtl.OpenIGTLinkClient(*server.address)
    try:
        assert json.loads(client.wait_for_message("navlib_report", 60).string)["state"] == "WAITING"
        client.send_message(pyigtl.PointMessage(points * RAS, device_name="Surface"))
        assert json.loads(client.wait_for_message("navlib_report", 60).string)["trusted"]
        return np.array(client.wait_for_message("navlib_targets", 60).positions) * RAS
    finally:
        client.stop()


def test_a_pyigtl_client_finds_the_organ(serve, organ, cloud):
    expected = navlib.Tracker(organ).update(cloud).warp(organ.probes[0])
    close(over_pyigtl(serve(navlib.Tracker(organ)), cloud)[1], expected)


def test_a_patients_tumour_is_where_the_library_puts_it(serve, data):
    files = [data / "patient" / f"{name}.vtk" for name in ("liver_tumours", "portal_vein", "hepatic_veins")]
    organ = navlib.prepare(data / "patient/liver.vtk", structures=files)
    deformation = Simulator(organ.solid).deform(0, Recipe(size=(3, 5), front=(0, -1, 0)))
    seen = capture(deformation.warp(organ.solid.vertices), organ.solid.faces, Sensor(0.4, 2000), 0, deformation.front)
    centre = read_target(files[0]).points.mean(axis=0)
    tumour = over_pyigtl(serve(navlib.Tracker(organ)), seen.cloud)[0]
    close(tumour, navlib.Tracker(organ).update(seen.cloud).warp(centre), 0.01)
    registered = navlib.register(organ, seen.cloud)
    close(tumour, registered.warp(centre), 0.1)
    truth = poses.apply(seen.pose, deformation.warp(centre[None]))[0]
    assert np.linalg.norm(tumour - truth) < registered.error_radius(centre)


def test_every_form_of_frame_puts_the_targets_in_one_place(serve, connect, organ, tmp_path):
    camera = Camera.looking_at(organ.centre, organ.centre + np.array([30, -250, 20]), width=160, height=120)
    intrinsics = {"fx": camera.focal_length, "fy": camera.focal_length, "cx": 79.5, "cy": 59.5}
    (tmp_path / "camera.json").write_text(json.dumps(intrinsics | {"width": 160, "height": 120}))
    depth = (camera.render(organ.solid.vertices, organ.solid.faces) / 1000).astype(np.float32)
    xyz = np.full((120, 160, 3), np.nan, np.float32)
    xyz[np.isfinite(depth)] = DepthImage(depth, list(intrinsics.values())).points()
    pose = pyigtl.TransformMessage(np.r_[RAS, 1][:, None] * camera.camera_to_world, device_name="Camera")

    server = serve(navlib.Tracker(organ), intrinsics=tmp_path / "camera.json", camera="Camera", units="m")
    client = connect(server.address)
    assert "'Camera' before each frame" in client.ask(image(depth[None]))["reason"]
    for pixels in (depth[None], depth, xyz[None], xyz.reshape(1, 1, -1, 3)):
        close(positions(client.ask(pose, image(pixels)))[1], organ.probes[0], 1)
    unseen = pyigtl.TransformMessage(np.eye(4), device_name="Camera")
    assert "pose is unknown" in client.ask(unseen, image(depth))["reason"]
    assert "160 x 120" in client.ask(pose, image(depth[None, ::2, ::2]))["reason"]


def test_an_unusable_frame_takes_the_result_away_until_the_next(serve, connect, cloud):
    client = connect(serve().address)
    short = frame(cloud)
    short._pack_content = lambda: frame(cloud)._pack_content()[:-4]
    for bad, words in [
        (frame(cloud * np.nan), "too few"),
        (frame(cloud * (1, 0, 1) - 200), "lost"),
        (short, "does not hold"),
        (image(np.ones((1, 9, 9), np.uint16)), "intrinsics"),
        (image(np.ones((5, 9, 9), np.uint16)), "unusable"),
    ]:
        assert client.ask(frame(cloud))["trusted"]
        assert len(client.nodes["navlib_tumour"].points)
        report = client.ask(bad)
        assert words in report["reason"]
        assert (report["trusted"], report["targets"]) == (False, [])
        assert client.shows_nothing("UNTRUSTED")
        assert client.nodes["navlib_pose"].timestamp != pytest.approx(bad.timestamp)


def test_other_devices_and_echoes_are_no_frames(serve, connect, cloud):
    video, echo = image(np.ones((1, 9, 9, 3), np.uint8)), frame(cloud, "navlib_organ")
    client = connect(serve().address)
    assert client.ask(video, echo, pyigtl.StringMessage("hello"), frame(cloud))["frame"]["number"] == 1
    assert client.ask(frame(cloud, "LiverModel"), frame(cloud))["frame"]["number"] == 2
    client = connect(serve(device="Surface").address)
    assert client.ask(frame(cloud, "Fiducials"), frame(cloud))["frame"]["number"] == 1


@pytest.mark.parametrize("reduction", [0, 0.98])
def test_the_model_itself_is_no_capture_unless_its_device_is_named(serve, connect, organ, cloud, reduction):
    model = pv.PolyData.from_regular_faces(organ.solid.vertices, organ.solid.faces).decimate(reduction).points
    client = connect(serve(navlib.Tracker(organ)).address)
    report = client.ask(frame(model, "LiverModel"))
    assert "pre-operative model" in report["reason"] and client.shows_nothing("UNTRUSTED")
    assert client.ask(frame(cloud))["trusted"]
    assert connect(serve(navlib.Tracker(organ), device="Scan").address).ask(frame(model, "Scan"))["trusted"]


def test_a_wide_view_in_the_models_own_frame_is_a_capture(serve, connect, organ):
    view = capture(organ.solid.vertices, organ.solid.faces, Sensor(0.5, 3000, pose="none"), 0, (0, -1, 0))
    assert connect(serve(navlib.Tracker(organ)).address).ask(frame(view.cloud))["trusted"]


def test_the_clearance_follows_the_instrument_and_goes_with_it(serve, connect, cloud):
    client = connect(serve().address)
    assert client.ask(instrument(cloud[0], device="Other"), frame(cloud))["tip"] is None
    for lost in (instrument(cloud[0], "MISSING"), instrument(np.zeros(3)), instrument(cloud[0] * np.nan)):
        client.send(instrument(cloud[1]))
        report = client.report()
        close(report["tip"], cloud[1] * RAS)
        assert (report["frame"]["number"], len(report["clearances"])) == (1, 4)
        client.send(lost)
        assert client.report()["clearances"] == []
        assert client.nodes["navlib_clearance"].rgba_colors[0][3] == 0


def test_silence_makes_the_instrument_and_then_the_result_stale(serve, connect, cloud):
    server = serve(stale_after=1.5, pose_seconds=None)
    client = connect(server.address)
    assert any(client.ask(instrument(cloud[0]), frame(cloud))["clearances"] for _ in range(10))
    report = client.report()
    assert (report["trusted"], report["clearances"]) == (True, [])
    assert client.report()["state"] == "STALE" == server.status.state
    assert client.shows_nothing("STALE")


def test_a_slow_sensor_does_not_make_a_lost_instrument_last(serve, connect, cloud):
    client = connect(serve(pose_seconds=None).address)
    client.send(instrument(cloud[0]))
    time.sleep(0.5)
    assert client.ask(frame(cloud))["tip"] is None


def test_a_result_goes_stale_during_a_slow_frame_whose_own_answer_is_never_shown(serve, connect, organ, start, cloud):
    tracker = Gated(organ, start)
    client = connect(serve(tracker, stale_after=0.5).address)
    assert any(client.ask(frame(cloud))["trusted"] for _ in range(10))
    tracker.gate.clear()
    client.send(slow := frame(cloud))
    assert client.report()["state"] == "STALE"
    threading.Timer(0.6, tracker.gate.set).start()
    report = client.report()
    assert (report["state"], report["frame"]["timestamp"]) == ("STALE", pytest.approx(slow.timestamp, abs=1e-6))
    assert client.shows_nothing("STALE")


def test_only_the_newest_frame_is_answered_and_only_to_clients_of_its_time(serve, connect, organ, start, cloud):
    tracker = Gated(organ, start)
    server = serve(tracker)
    first = connect(server.address)
    tracker.gate.clear()
    first.send(frame(cloud))
    assert tracker.entered.wait(60)
    first.close()
    returning = connect(server.address)
    assert returning.greeting["frame"] is None
    flooding = connect(server.address)
    flooding.send(*(frame(cloud) for _ in range(200)), bytes(58))
    flooding.wait_until_dropped()  # by the rubbish at the end, so all before it has been read
    tracker.gate.set()
    assert (returning.report()["frame"]["number"], tracker.frames) == (201, 2)
    assert connect(server.address).shows_nothing("WAITING")


def test_clients_that_misbehave_are_dropped_and_the_rest_are_served(serve, connect, cloud, monkeypatch, caplog):
    server, good = serve(), frame(cloud).pack()
    healthy = connect(server.address)
    for sent, words, limits in [
        (np.random.default_rng(0).bytes(500), "other than OpenIGTLink", {}),
        (good[:42] + b"\xff" * 16, "limit", {}),
        (good[:-1] + b"x", "checksum", {}),
        (good[:-1], "stopped within a message", {"STALL_SECONDS": 0.1}),
        (instrument(cloud[0]).pack() * 300, "messages a second", {"BURST": 100, "MESSAGES_A_SECOND": 10}),
    ]:
        with monkeypatch.context() as patch:
            for name, value in limits.items():
                patch.setattr(connections, name, value)
            client = connect(server.address)
            client.send(sent)
            client.wait_until_dropped()
        assert words in caplog.text
        assert healthy.ask(frame(cloud))["trusted"]

    crowd = [connect(server.address) for _ in range(connections.MAX_CLIENTS - 1)]
    with socket.create_connection(server.address, timeout=60) as extra, suppress(ConnectionResetError):
        assert extra.recv(1) == b""
    assert crowd[0].ask(frame(cloud))["trusted"]


def test_a_client_that_stops_reading_costs_no_memory_and_resumes_with_the_newest(serve, connect, cloud, monkeypatch):
    monkeypatch.setattr(connections, "STALL_SECONDS", 200)
    server = serve()
    deaf, sensor = connect(server.address), connect(server.address)
    tracemalloc.start()
    try:
        used = [(sensor.ask(frame(cloud)), tracemalloc.get_traced_memory()[0])[1] for _ in range(30)]
    finally:
        tracemalloc.stop()
    reply = sensor.nodes["navlib_organ"].points.nbytes + sensor.nodes["navlib_organ"].cells.nbytes
    assert min(used[25:]) - min(used[10:15]) < reply
    numbers = []
    deaf.until(lambda report: numbers.append(report["frame"]["number"]) or numbers[-1] == 30)
    assert len(numbers) < 15
    assert len({node.timestamp for node in deaf.nodes.values()}) == 1


def test_a_client_that_never_reads_is_dropped(serve, connect, cloud, monkeypatch, caplog):
    server = serve()
    deaf, sensor = connect(server.address), connect(server.address)
    monkeypatch.setattr(connections, "STALL_SECONDS", 1)
    assert any(sensor.ask(frame(cloud))["trusted"] and "stopped reading" in caplog.text for _ in range(500))
    deaf.wait_until_dropped()


def test_a_fault_in_navlib_withdraws_the_result_and_tracking_goes_on(serve, connect, organ, start, cloud, monkeypatch):
    tracker = navlib.Tracker(organ, start)
    client = connect(serve(tracker).address)
    with monkeypatch.context() as patch:
        patch.setattr(tracker, "update", lambda *_, **__: np.linalg.inv(np.zeros((2, 2))))
        assert client.ask(frame(cloud))["state"] == "UNTRUSTED"
    assert client.ask(frame(cloud))["trusted"]


def test_every_mesh_has_a_device_of_its_own(liver):
    ball = Structure.of_mesh(pv.Sphere(radius=5, center=liver.centre, theta_resolution=5, phi_resolution=5))
    names = ["organ", "targets", "Lebermetastase üüü 1", "Lebermetastase üüü 2", "a\0b", "a b"]
    replies = Replies(replace(liver, stored_structures=dict.fromkeys(names, ball)))
    batch = replies.withdrawal(None, Status("WAITING"), np.zeros(3))
    devices = {pyigtl.MessageBase.parse_header(packed[:58])["device_name"] for packed in batch.values()}
    assert len(devices) == len(names) + 5


def test_bad_settings_are_named(organ, start):
    tracker = navlib.Tracker(organ, start)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for settings, words in [
            ({"port": taken.getsockname()[1]}, "free port"),
            ({"port": 70_000}, "free port"),
            ({"host": ""}, "empty"),
            ({"stale_after": 0}, "positive"),
            ({"units": "inch"}, "units"),
            ({"instrument": "StylusTipToReferenceFrame"}, "20 bytes"),
            ({"camera": "Instrument"}, "own name"),
            ({"intrinsics": "missing.json"}, "missing.json"),
        ]:
            with pytest.raises(navlib.NavlibError, match=words):
                TrackingServer(tracker, **{"port": 0} | settings)
    with pytest.raises(navlib.NavlibError, match="Tracker"):
        TrackingServer(organ, port=0)
