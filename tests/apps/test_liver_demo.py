import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyvista as pv
from PIL import Image

from navlib.simulation.phantom import liver_phantom

DEMO = Path(__file__).parents[2] / "apps" / "liver_demo.py"


def demo(folder, *options):
    environment = {name: value for name, value in os.environ.items() if name != "DISPLAY"}
    return subprocess.run([sys.executable, DEMO, *options], cwd=folder, env=environment, capture_output=True, text=True)


def test_the_demo_cuts_the_error_and_draws_it(tmp_path):
    done = demo(tmp_path, *([] if sys.platform == "linux" else ["--picture", "liver_demo.png"]))
    assert done.returncode == 0, done
    before, rigid, elastic = map(float, re.findall(r"(?m)^  (?:before|after) \D+([\d.]+)", done.stdout))
    assert before > 50
    assert elastic < min(5, 0.7 * rigid)
    assert np.asarray(Image.open(tmp_path / "liver_demo.png")).std() > 20


def test_a_users_capture_of_something_else_is_untrusted(tmp_path):
    liver_phantom(1).liver.save(tmp_path / "liver.stl")
    pv.Icosphere(radius=40, nsub=4).save(tmp_path / "ball.ply")
    done = demo(tmp_path, "--model", "liver.stl", "--capture", "ball.ply", "--picture", "ball.png")
    assert (done.returncode, "UNTRUSTED" in done.stdout, (tmp_path / "ball.png").exists()) == (3, True, True)


def test_a_missing_file_is_one_line(tmp_path):
    done = demo(tmp_path, "--model", "liver.stl", "--capture", "absent.ply")
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "absent.ply: no such file" in done.stderr
