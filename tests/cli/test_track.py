import json
from pathlib import Path

import numpy as np

from navlib.io import read_target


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
