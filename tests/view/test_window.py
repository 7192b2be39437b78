import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from navlib import io, ops

pytestmark = pytest.mark.skipif(
    not (shutil.which("Xvfb") and shutil.which("xdotool")), reason="needs Xvfb and xdotool: apt install xvfb xdotool"
)


@pytest.fixture(scope="module")
def display():
    """The environment of a program on a new X server."""
    words = ["Xvfb", "-displayfd", "1", "-screen", "0", "920x620x24", "-nolisten", "tcp", "-noreset"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        yield os.environ | {"DISPLAY": f":{int(server.stdout.readline())}"}
        server.terminate()


def test_the_controls_work_and_picked_landmarks_rescue_a_small_view(case, display, tmp_path):
    case.result.save(tmp_path / "good.result")
    case.doubted.save(tmp_path / "bad.result")
    inner = case.patch[np.linalg.norm(case.patch - case.patch.mean(axis=0), axis=1) < 38]
    corners = inner[ops.farthest_points(inner, 7)[1:]]
    np.save(tmp_path / "known.npy", np.stack([corners, case.truth(corners)], axis=1))
    script = Path(__file__).with_name("drive_window.py")
    done = subprocess.run(
        [sys.executable, script], cwd=tmp_path, env=display, capture_output=True, text=True, timeout=600
    )
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    probes = case.organ.probes
    assert "add landmarks" in case.doubted.reason
    assert np.linalg.norm(np.load(tmp_path / "rescued.npy") - case.truth(probes), axis=1).mean() < 5


def test_the_command_opens_a_window_and_keeps_the_picked_pairs(case, display, tmp_path):
    case.result.save(tmp_path / "good.result")
    (tmp_path / "landmarks_1.csv").write_text("kept")
    words = [sys.executable, "-m", "navlib.cli", "view", "good.result", "--size", "640", "400"]
    with subprocess.Popen(words, cwd=tmp_path, env=display, stdout=subprocess.PIPE, text=True) as command:
        try:
            steps = "search --sync --onlyvisible --name navlib windowmove 0 0 mousemove 280 200"
            subprocess.run(["xdotool", *steps.split()], env=display, check=True, timeout=300)
            subprocess.run(["xdotool", "key", "l", "click", "1", "mousemove", "520", "215"], env=display, check=True)
            subprocess.run(["xdotool", "click", "1", "key", "Return", "q"], env=display, check=True)
            out, _ = command.communicate(timeout=120)
        finally:
            command.kill()
    assert "--landmarks landmarks_2.csv" in out
    assert (tmp_path / "landmarks_1.csv").read_text() == "kept"
    other = io.Convention("m", "RAS")  # the file states its own units and frame
    ((_, picked),) = io.read_landmarks(tmp_path / "landmarks_2.csv", model=other, patient=other)
    assert np.linalg.norm(case.result.capture - picked, axis=1).min() < 0.01
