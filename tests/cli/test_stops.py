"""Commands that are killed, or whose disk fills up."""

import json
import shutil
from itertools import count
from pathlib import Path

import numpy as np
import pytest

import navlib
from navlib.registration.recording import Recording


@pytest.fixture
def track(run, case):
    def command(*frames):
        shutil.rmtree("frames", ignore_errors=True)
        Path("frames").mkdir()
        for name in frames:
            np.save(f"frames/{name}.npy", case.seen.cloud)
        return run("track", case.organ, "frames", "--pose", "pose.npy", "--out", "out")

    np.save("pose.npy", case.pose)
    return command


def test_a_run_that_is_killed_at_any_move_can_be_run_again_and_leaves_nothing_hidden(track, monkeypatch):
    """A copy of the folder as it stands before a move is what a kill there leaves."""
    rename, numbers = Path.rename, count()

    def copy_and_rename(source, destination):
        shutil.copytree("out", f"killed{next(numbers)}")
        return rename(source, destination)

    assert track("a").status == 0
    Path("out/notes.txt").write_text("mine")
    with monkeypatch.context() as patch:
        patch.setattr(Path, "rename", copy_and_rename)
        assert track("b").status == 0
    assert next(numbers) == 6
    for killed in Path().glob("killed*"):
        shutil.rmtree("out")
        killed.rename("out")
        assert not Path("out/track.json").exists() or Recording("out")[0].trusted
        assert track("c").status == 0
        assert sorted(path.name for path in Path("out").iterdir()) == ["c", "notes.txt", "track.json", "tracked.organ"]


def test_a_full_disk_keeps_the_earlier_recording(track, monkeypatch):
    def fill(*_, **__):
        raise OSError(28, "No space left on device")

    track("a")
    monkeypatch.setattr(Path, "write_text", fill)
    done = track("b")
    assert (done.status, "No space left" in done.err, "EARLIER" in done.err) == (1, True, True)
    assert (Recording("out").names, list(Path("out").glob(".*"))) == (["a"], [])


def test_a_recording_is_neither_replaced_by_an_export_nor_read_if_it_is_newer(track, refused, case, liver):
    track("a")
    navlib.register(liver, case.seen.cloud).save("a.result")
    assert "is kept" in refused("export", "a.result", "--out", "out")
    index = Path("out/track.json")
    index.write_text(json.dumps(json.loads(index.read_text()) | {"version": 2}))
    with pytest.raises(navlib.NavlibError, match="Upgrade navlib"):
        Recording("out")
