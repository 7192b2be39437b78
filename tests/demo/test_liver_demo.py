import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import pyvista as pv
from PIL import Image

import navlib
from navlib.demo import liver as demo

SCRIPT = Path(__file__).parents[2] / "apps" / "liver_demo.py"
EXTRAS = ("torch", "open3d", "probreg")


@pytest.fixture(scope="module")
def case(liver):
    return demo.simulate_operation(liver, 0)


def test_with_no_extra_and_no_display_the_script_shows_the_whole_chain(tmp_path):
    program = (
        # SciPy takes a None in sys.modules for torch itself, so the extras are hidden from the finder instead.
        "import runpy; from importlib.machinery import PathFinder; find = PathFinder.find_spec;"
        f"PathFinder.find_spec = lambda name, *rest: None if name in {EXTRAS} else find(name, *rest);"
        f"runpy.run_path(r'{SCRIPT}', None, '__main__')"
    )
    options = [] if sys.platform == "linux" else ["--picture", "liver_demo.png"]
    environment = {name: value for name, value in os.environ.items() if name != "DISPLAY"}
    words = [sys.executable, "-c", program, *options]
    done = subprocess.run(words, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    rows = {name: errors for name, *errors in re.findall(r"(?m)^  (\S+) +\*?([\d.]+) +\*?([\d.]+)$", done.stdout)}
    assert list(rows) == ["mean", "median", "elastic", "rigid"]
    assert float(rows["mean"][1]) < min(5, float(rows["mean"][0]))
    assert float(re.search(r"median ratio of the errors is (\d\.\d+)", done.stdout)[1]) < 0.95
    assert float(rows["elastic"][1]) < 0.7 * float(rows["rigid"][0])
    assert len(re.findall(r"(?m)^  [ \d]\d [a-z ]+\*?[\d.]+ +\*?[\d.]+$", done.stdout)) == demo.OPERATIONS
    assert re.search(r"Left out: icp.*pip install", done.stdout)
    assert np.asarray(Image.open(tmp_path / "liver_demo.png")).std() > 20


@pytest.mark.parametrize("name", ["anchored", "anatomical", "msenet", "adapointr"])
def test_each_shipped_completer_accepts_the_built_in_liver(case, name):
    result = navlib.register(case.organ, case.capture, completer=demo.shipped_completer(name))
    rigid = navlib.register(case.organ, case.capture, method="rigid")
    assert result.completion is not None
    assert case.errors(result).mean() < 0.7 * case.errors(rigid).mean()


def test_an_organ_that_is_no_liver_is_pushed_by_instruments():
    case = demo.simulate_operation(navlib.prepare(pv.ParametricEllipsoid(80, 60, 45)), 0)
    assert case.load == "instruments"
    assert np.median(navlib.ops.knn(case.capture, case.truth(case.organ.samples.points), 1)[0]) < 2


def test_a_users_capture_of_something_else_is_untrusted(liver, run, tmp_path):
    liver.save("liver.organ")
    pv.Icosphere(radius=40, nsub=4).save("ball.ply")
    done = run("demo", "--model", "liver.organ", "--capture", "ball.ply", "--picture", "ball.png")
    assert (done.status, "UNTRUSTED" in done.out, (tmp_path / "ball.png").exists()) == (3, True, True)


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("--model liver.stl --capture absent.ply", 1, "absent.ply: no such file"),
        ("--completer msenet", 1, "[completion] extra, run: "),
        ("vessel", 1, "[completion] extra, run: "),
        ("--capture a.ply", 2, "need --model"),
        ("vessel --completer elastic", 2, "for the liver demo"),
        ("--seed -1", 2, "--seed"),
    ],
)
def test_a_mistake_or_a_missing_extra_is_named_at_once(run, monkeypatch, words, status, message):
    monkeypatch.setitem(sys.modules, "torch", None)
    done = run("demo", *words.split(), "--picture", "a.png")
    assert (done.status, message in done.err, "Preparing" in done.out) == (status, True, False), done
