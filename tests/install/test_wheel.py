"""The wheel, in an environment of its own that holds only its base dependencies, for a user without a home."""

import json
import os
import re
import shlex
import subprocess
import sys
import sysconfig
import venv
import zipfile
from importlib import metadata
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from packaging.requirements import Requirement

from navlib.simulation.phantom import liver_phantom
from navlib.simulation.sensors import Sensor, capture

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.skipif(os.name != "posix", reason="the environment is made of symbolic links")


def done(*words, **settings):
    ended = subprocess.run(list(map(str, words)), capture_output=True, text=True, **settings)
    assert ended.returncode == 0, ended.stderr
    return ended


def link_dependencies(distribution, site, extras=()):
    """What pip would fetch, taken from the environment that runs the tests."""
    for needed in map(Requirement, distribution.requires or []):
        if not needed.marker or any(needed.marker.evaluate({"extra": extra}) for extra in ("", *extras)):
            found = metadata.distribution(needed.name)
            assert needed.specifier.contains(found.version, prereleases=True)
            taken = {"..", "__pycache__", *(path.name for path in site.iterdir())}
            names = {file.parts[0] for file in found.files} - taken
            for name in names:
                (site / name).symlink_to(found.locate_file(name))
            if names or needed.extras:
                link_dependencies(found, site, needed.extras)


def contents(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    done(sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", folder, cwd=ROOT)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def installed(wheel, tmp_path_factory):
    prefix, work, temporary = (tmp_path_factory.mktemp(name) for name in ("environment", "work", "temporary"))
    venv.create(prefix, symlinks=True)
    done(sys.executable, "-m", "pip", "--python", prefix, "install", "--no-deps", "--no-index", wheel)
    site = Path(sysconfig.get_path("purelib", "venv", {"base": prefix}))
    link_dependencies(metadata.Distribution.at(next(site.glob("navlib-*.dist-info"))), site)
    (home := work / "home").touch()  # not even root can make a folder in a file
    environment = {"PATH": os.defpath, "HOME": str(home), "TMPDIR": str(temporary)}
    return SimpleNamespace(
        bin=prefix / "bin",
        package=site / "navlib",
        contents=contents(site / "navlib"),
        work=work,
        place={"cwd": work, "env": environment},
    )


@pytest.fixture(scope="module")
def prepared(installed):
    phantom = liver_phantom()
    phantom.liver.save(installed.work / "liver.stl")
    phantom.tumours.save(installed.work / "tumours.stl")
    seen = capture(phantom.liver.points, phantom.liver.regular_faces, Sensor(0.4, 1000, pose="none"), 0, (0, -1, 0))
    np.save(installed.work / "capture.npy", seen.cloud)
    words = "prepare liver.stl --structures tumours.stl --out patient.organ"
    return done(installed.bin / "navlib", *words.split(), **installed.place)


@pytest.fixture(scope="module")
def surgery(installed, prepared):
    return json.loads(done(installed.bin / "python", Path(__file__).with_name("surgery.py"), **installed.place).stdout)


def test_the_wheel_holds_the_package_its_weights_and_its_licence(wheel):
    names = zipfile.ZipFile(wheel).namelist()
    files = [path for path in (ROOT / "navlib").rglob("*") if path.is_file() and "__pycache__" not in path.parts]
    assert {name for name in names if ".dist-info/" not in name} == {str(path.relative_to(ROOT)) for path in files}
    assert any(name.endswith(".safetensors") for name in names) and any(name.endswith("/LICENSE") for name in names)


def test_the_main_job_works_quietly_and_writes_nothing_into_the_installation(installed, prepared):
    words = "register patient.organ capture.npy --out result"
    registered = done(installed.bin / "navlib", *words.split(), **installed.place)
    assert prepared.stderr == registered.stderr == ""
    record = json.loads((installed.work / "result" / "registration.json").read_text())
    assert record["trusted"] and (installed.work / "result" / "overlay.png").exists()
    np.testing.assert_allclose(record["rigid"], np.eye(4), atol=2)
    assert contents(installed.package) == installed.contents


def test_after_prepare_nothing_compiles(installed, surgery):
    assert Path(surgery["package"]).parent == installed.package
    assert surgery["compiled"] == []


def test_neither_libusb_nor_a_copyleft_part_of_libigl_is_loaded(surgery):
    assert [name for name in surgery["modules"] if re.match(r"igl\b", name)] == ["igl.pyigl_core", "igl"]
    assert not re.search(r"libusb|igl/\w+/", surgery["libraries"])
    parts = r"(copyleft|triangle|predicates|embree|spectra|cycodebase)\b"
    for path in (ROOT / "navlib").rglob("*.py"):
        assert not re.search(rf"\bigl(\.| import .*){parts}", path.read_text(encoding="utf-8")), path


def test_a_missing_extra_names_its_packages_and_this_python(installed):
    ended = subprocess.run(
        [installed.bin / "navlib", "train", "data", "--network", "pcn", "--out", "a.safetensors"],
        capture_output=True,
        text=True,
        **installed.place,
    )
    python, *words = shlex.split(ended.stderr.partition("run: ")[2])
    assert (ended.returncode, Path(python).parent, words[:3]) == (1, installed.bin, ["-m", "pip", "install"])
    assert {Requirement(word).name for word in words[3:]} == {"lightning", "safetensors", "torch", "torch-geometric"}


def test_help_loads_no_numerical_library(installed):
    script = "import sys, navlib.cli as c; c.app(['register', '--help'], standalone_mode=False); print(*sys.modules)"
    loaded = done(installed.bin / "python", "-c", script, **installed.place).stdout.splitlines()[-1].split()
    assert "typer" in loaded and not {"numpy", "numba", "vtkmodules", "rich"} & set(loaded)
