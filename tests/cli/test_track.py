import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyigtl
import pytest
from PIL import Image

import navlib
from navlib.io import read_target
from navlib.registration.recording import Recording
from navlib.simulation.camera import Camera

RAS = np.array([-1, -1, 1])


def record_frames(case, numbers):
    """The organ slides half a millimetre along each axis from frame to frame."""
    Path("frames").mkdir()
    for number in numbers:
        np.save(f"frames/frame{number}.npy", case.seen.cloud + 0.5 * (number - numbers[0]))


def test_frames_are_followed_in_natural_order(run, case):
    record_frames(case, range(8, 13))
    done = run("track", case.organ, "frames", "--targets", case.points, "--out", "out", "--surfaces")
    assert done.status == 0
    index = json.loads(Path("out/track.json").read_text())
    assert [frame["folder"] for frame in index["frames"]] == [f"frame{number}" for number in range(8, 13)]
    first, last = (read_target(f"out/frame{number}/points.csv").points for number in (8, 12))
    assert np.linalg.norm(last - case.truth(case.centres) - 2, axis=1).max() < 4
    np.testing.assert_allclose(last - first, 2, atol=1)
    assert Path("out/frame12/organ.vtp").exists()

    recording = Recording("out")
    assert (len(recording), recording.names[-1], len(recording[1:3])) == (5, "frame12", 2)
    np.testing.assert_allclose(recording[-1].structures["points.csv"].points, last, atol=1e-3)
    np.testing.assert_allclose(recording[-1].capture - recording[0].capture, 2, atol=1e-6)
    index["files"].remove("tracked.organ")
    Path("out/track.json").write_text(json.dumps(index))
    with pytest.raises(navlib.NavlibError, match="without their results"):
        Recording("out")


def test_empty_and_broken_frames_are_marked_and_survived(run, refused, case):
    record_frames(case, range(5))
    np.savetxt("pose.txt", case.pose)
    words = "track", case.organ, "frames", "--targets", case.points, "--out", "out", "--pose", "pose.txt"
    assert run(*words).status == 0
    np.save("frames/frame1.npy", np.full((9, 3), np.nan))
    Path("frames/frame2.npy").write_bytes(b"\x93NUMPY")
    Path("frames/frame4.npy").unlink()
    done = run(*words)
    assert (done.status, "UNTRUSTED: 2 of 4" in done.err) == (3, True)
    frames = json.loads(Path("out/track.json").read_text())["frames"]
    assert [frame["trusted"] for frame in frames] == [True, False, False, True]
    assert "cut short" in frames[2]["reason"]
    assert [(result.reason, result.capture is not None) for result in Recording("out")] == [
        (frame["reason"], frame["trusted"]) for frame in frames
    ]
    tables = sorted(path.relative_to("out").as_posix() for path in Path("out").rglob("*.csv"))
    assert tables == ["frame0/points.csv", *(f"frame{n}/UNTRUSTED_points.csv" for n in (1, 2)), "frame3/points.csv"]

    Path("out/frame0/notes.txt").write_text("mine")
    assert "notes.txt" in refused(*words)


def test_unusable_folders_are_refused(refused, case):
    words = "track", case.organ, "frames", "--out", "out"
    assert "No such file" in refused(*words)
    Path("frames").mkdir()
    assert "no frames" in refused(*words)
    Path("frames/frame0.npy").write_text("text")
    assert "frame0.npy" in refused(*words)
    np.save("frames/frame0.npy", case.seen.cloud / 1000)
    assert "--capture-units" in refused(*words)
    Path("frames/notes.txt").write_text("text")
    assert ".npy and .txt" in refused(*words)


def test_depth_images_are_paired_with_their_cameras(run, case, liver):
    Path("frames").mkdir()
    for number in (9, 10):
        eye = liver.centre + np.array([60 * (number - 9), -250, 20])
        camera = Camera.looking_at(liver.centre, eye, width=160, height=120)
        depth = np.nan_to_num(camera.render(liver.solid.vertices, liver.solid.faces), posinf=0)
        Image.fromarray(np.rint(10 * depth).astype(np.uint16)).save(f"frames/depth{number}.png")
        np.save(f"frames/pose{number}.npy", camera.camera_to_world)
    np.savetxt("camera.txt", [camera.focal_length, camera.focal_length, 79.5, 59.5])
    depth = "--intrinsics", "camera.txt", "--depth-units", "0.1", "--camera-poses", *sorted(Path().glob("frames/pose*"))
    assert run("track", case.organ, "frames", "--targets", case.points, "--out", "out", *depth).status == 0
    for number in (9, 10):
        np.testing.assert_allclose(read_target(f"out/depth{number}/points.csv").points, case.centres, atol=1.5)


def test_options_of_the_other_mode_are_refused(run):
    for words, named in [
        (["frames"], "--out"),
        (["frames", "--out", "out", "--port", "0"], "--port needs --igtl"),
        (["--igtl", "--port", "0", "--out", "out"], "--out is for files"),
        (["--igtl", "--port", "0", "--capture-space", "LPS"], "in RAS"),
    ]:
        done = run("track", "liver.organ", *words)
        assert (done.status, named in done.err) == (2, True)


def test_the_command_serves_pyigtl_until_it_is_stopped(case, liver, tmp_path):
    flip = np.diag([*RAS, 1])
    np.savetxt(tmp_path / "pose.txt", flip @ case.pose)  # from the model's LPS to the wire's RAS
    cloud = case.seen.cloud[:: len(case.seen.cloud) // 600].astype(np.float32)
    words = "track", case.organ, "--igtl", "--port", 0, "--targets", case.points, "--pose", tmp_path / "pose.txt"
    command = [sys.executable, "-m", "navlib.cli", *map(str, words), "--stale-after", "200"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            port = re.search(r"127\.0\.0\.1, port (\d+)", process.stdout.readline())[1]
            client = pyigtl.OpenIGTLinkClient("127.0.0.1", int(port))
            try:
                assert client.wait_for_message("navlib_status", 60).string.startswith("WAITING")
                client.send_message(pyigtl.PointMessage(cloud * RAS, device_name="Surface"))
                assert client.wait_for_message("navlib_status", 60).string == "TRUSTED"
                targets = client.wait_for_message("navlib_targets", 60)
                process.terminate()
                assert client.wait_for_message("navlib_status", 60).string.startswith("STOPPED")
            finally:
                client.stop()
            assert process.wait(60) == 0
        finally:
            process.kill()
    assert targets.names[0].startswith("points.csv (A): ±")
    expected = navlib.Tracker(liver, case.pose).update(cloud).warp(case.centres)
    np.testing.assert_allclose(targets.positions * RAS, expected, atol=0.01)
