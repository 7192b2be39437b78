import subprocess
import sys
from pathlib import Path

import pytest

import navlib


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
