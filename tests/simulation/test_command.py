import pytest
import typer
from typer.testing import CliRunner

from navlib import NavlibError
from navlib.cli.simulate import simulate
from navlib.simulation.dataset import Dataset
from navlib.simulation.phantom import liver_phantom


def run(*words):
    app = typer.Typer()
    app.command()(simulate)
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)


def test_the_command_writes_what_was_asked_for_and_reports_failures(tmp_path):
    liver_phantom().liver.save(tmp_path / "liver.stl")
    options = "--count 10 --seed 3 --size 2 3 --kinds gravity,Packing --front 0 -1 0 --spacing 20 --workers 1"
    done = run(tmp_path / "liver.stl", "--out", tmp_path / "cases", *options.split())
    assert "10 deformations (8 train, 1 validation, 1 test)" in done.stdout
    assert "0 of 10 solves failed (0.0%)" in done.stdout
    assert "10/10" in done.stderr
    cases = list(Dataset(tmp_path / "cases"))
    assert {case.kind for case in cases} == {"gravity", "packing"}
    assert all(2 <= case.size <= 3 and case.front[1] < -0.86 for case in cases)


def test_a_bad_recipe_is_refused_before_the_model_is_read(tmp_path):
    with pytest.raises(NavlibError, match="choose from instruments"):
        run("absent.stl", "--out", tmp_path / "cases", "--kinds", "lift")
    assert not list(tmp_path.iterdir())
