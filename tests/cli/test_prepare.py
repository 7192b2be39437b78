import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import navlib
from navlib import completion


def test_help_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "navlib.cli", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert all(name in done.stdout for name in ("prepare", "register", "track", "simulate"))
    assert "typer" in done.stderr
    assert "numpy" not in done.stderr


def test_prepare_saves_an_organ_in_millimetres_and_lps(run, case):
    case.phantom.liver.scale((-0.001, -0.001, 0.001)).save("liver.stl")
    assert run("prepare", "liver.stl", "--out", "liver.organ", "--units", "m", "--space", "RAS").status == 0
    organ = navlib.Organ.load("liver.organ")
    assert organ.solid.volume == pytest.approx(case.phantom.liver.volume, rel=0.02)
    assert organ.surface.bounds == pytest.approx(case.phantom.liver.bounds, abs=3)


def test_prepare_refuses_bad_input_and_keeps_other_files(refused, case):
    case.phantom.liver.scale(0.001).save("liver.stl")
    Path("cut.stl").write_bytes(Path("liver.stl").read_bytes()[:5000])
    assert "--units" in refused("prepare", "liver.stl", "--out", "liver.organ")
    assert "cut.stl: the file is cut short" in refused("prepare", "cut.stl", "--out", "liver.organ")
    assert "no such file" in refused("prepare", "absent.stl", "--out", "liver.organ")
    assert "is kept" in refused("prepare", "liver.stl", "--out", "liver.stl", "--units", "m")


def test_structures_are_named_and_checked_against_the_organ(run, refused, case, liver, monkeypatch):
    monkeypatch.setattr("navlib.pipeline.Organ.from_solid", lambda solid: liver)
    monkeypatch.setattr("navlib.pipeline.solidify", lambda *_: None)
    case.phantom.liver.save("liver.stl")
    case.phantom.vessels.scale((-1, -1, 1)).save("ras.stl")
    start = "prepare", "liver.stl", "--out", "a.organ", "--structures", "veins=ras.stl"
    assert "--target-space RAS" in refused(*start)
    with pytest.raises(navlib.NavlibError, match="in mm and RAS it lies inside"):
        navlib.prepare("liver.stl", structures=["ras.stl"])
    Path("far.csv").write_text("label,l,p,s\nspleen,120,70,0\n")
    done = run(*start, "far.csv", "--target-space", "RAS")
    assert (done.status, "Structures: veins, far" in done.out, "far (spleen)" in done.err) == (0, True, True)
    assert navlib.Organ.load("a.organ").structures["veins"].bounds == pytest.approx(case.phantom.vessels.bounds)


def test_learning_loses_neither_the_earlier_organ_nor_the_users_files(run, case, liver, monkeypatch):
    effort, learn, save = completion.Effort(20, 2, 1), completion.learn, navlib.Organ.save
    monkeypatch.setitem(vars(completion), "learn", lambda organ, work, _: learn(organ, work, effort))
    monkeypatch.setattr("loky.cpu_count", lambda: 1)
    monkeypatch.setattr("navlib.completion.anchored.learning.CELLS", 100)
    replace(liver, learned={"weights": np.ones(2)}).save("a.organ")
    (work := Path("a.organ.unfinished")).mkdir()
    (work / "notes.npz").write_text("mine")

    def save_unless_learned(organ, path):
        if organ.learned:
            raise navlib.NavlibError("The disk is full.")
        save(organ, path)

    with monkeypatch.context() as patch:
        patch.setattr(navlib.Organ, "save", save_unless_learned)
        assert "disk is full" in run("prepare", case.organ, "--out", "a.organ", "--learn").err
    assert list(navlib.Organ.load("a.organ").learned) == ["weights"]
    assert run("prepare", case.organ, "--out", "a.organ", "--learn").status == 0
    assert "validation" in navlib.Organ.load("a.organ").learned
    assert list(work.iterdir()) == [work / "notes.npz"]


def test_learning_keeps_the_organ_and_its_work_until_it_is_done(run, refused, case, monkeypatch):
    efforts = []

    def learn(organ, work, effort):
        efforts.append(effort)
        if not work.exists():
            work.mkdir()
            raise navlib.NavlibError("The power failed.")
        return replace(organ, learned={"weights": np.ones(2)})

    monkeypatch.setitem(vars(completion), "learn", learn)
    monkeypatch.setitem(vars(completion), "AnchoredCompleter", lambda organ: SimpleNamespace(validation="A gain."))
    assert "prepared already" in refused("prepare", case.organ, "--out", "a.organ")
    assert run("prepare", case.organ, "--out", "a.organ", "--learn").status == 1
    assert (navlib.Organ.load("a.organ").learned, Path("a.organ.unfinished").exists()) == ({}, True)
    assert run("prepare", "a.organ", "--out", "a.organ", "--learn", "--minutes", "2").out.endswith("A gain.\n")
    assert efforts == [completion.Effort.for_minutes(5), completion.Effort.for_minutes(2)]
    assert "0.1 to 100" in refused("prepare", "a.organ", "--out", "a.organ", "--learn", "--minutes", "0")
    assert "needs --learn" in run("prepare", case.organ, "--out", "b.organ", "--minutes", "2").err
    assert (list(navlib.Organ.load("a.organ").learned), Path("a.organ.unfinished").exists()) == (["weights"], False)
