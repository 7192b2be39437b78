import csv
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from navlib import NavlibError, completion, evaluation
from navlib.completion.data.datasets import open_shapes
from navlib.evaluation.completion import liver, study
from navlib.evaluation.completion.intra import evaluate_intra

PLAN = study.Plan(completion.Budget(samples=8), cases=1, searches=2)


def table(path):
    with Path(path).open() as file:
        header, *rows = csv.reader(file)
    return {(metric, method): dict(zip(header[2:], map(float, row), strict=True)) for metric, method, *row in rows}


def test_the_intra_protocol_writes_tables_and_pictures_and_resumes(run, intra, monkeypatch):
    words = ["evaluate", "completion", "intra", intra, "--out", "out", "--cases", 1, "--networks", "pcn", "--samples"]
    done = run(*words, 8)
    assert done.status == 0, done
    assert "trained for 8 samples" in done.out
    scores = table("out/networks.csv")
    for group in ("aneurysm", "vessel"):
        floor, given, barely_trained = (scores["Chamfer L2 x1000", m][group] for m in (study.FLOOR, study.INPUT, "pcn"))
        assert 0.1 < floor < 0.5 < given < barely_trained
        assert scores[study.SURFACE, study.FLOOR][group] < 1e-4
        assert np.asarray(Image.open(f"out/pictures/{group}.png")).std() > 10

    text = Path("out/results.md").read_text()
    Path("out/scores/vessel/pcn.npz").unlink()
    monkeypatch.delattr("navlib.completion.training.run.run_loop")
    assert run(*words, 8).status == 0
    assert Path("out/results.md").read_text() == text
    other = run(*words, 16)
    assert (other.status, "differs in its budget" in other.err) == (1, True)
    with pytest.raises(NavlibError, match="needs the true shape"):
        completion.load("out/models/pcn.safetensors").complete(np.eye(3))


def test_a_study_keeps_whole_tables_when_stopped_and_adds_to_them(vessels, tmp_path, monkeypatch):
    monkeypatch.setattr("navlib.evaluation.completion.intra.DEPTH_VIEWS", 1)
    monkeypatch.setattr("navlib.completion.training.run.VALIDATION_EXAMPLES", 2)
    monkeypatch.setattr("navlib.completion.data.examples._CALIBRATION_EXAMPLES", 2)

    def listed():
        return {method for _, method in table(tmp_path / "networks.csv")} - set(study.BASELINES)

    with monkeypatch.context() as patch, pytest.raises(KeyError):
        patch.delitem(completion.NETWORKS, "msn")
        evaluate_intra(vessels, tmp_path, PLAN, ["pcn", "msn"])
    assert listed() == {"pcn"}
    evaluate_intra(vessels, tmp_path, PLAN, ["foldingnet"])
    assert listed() == {"pcn", "foldingnet"}


def test_the_liver_protocol_fills_every_table(simulations, tmp_path, monkeypatch):
    monkeypatch.setattr(liver, "TEST_VIEWPOINTS", liver.TEST_VIEWPOINTS[:1])
    monkeypatch.setattr("navlib.completion.training.run.VALIDATION_EXAMPLES", 2)
    monkeypatch.setattr("navlib.completion.data.examples._CALIBRATION_EXAMPLES", 2)
    report = liver.evaluate_liver(simulations.folder, tmp_path / "out", PLAN, ["adapointr"])
    methods = {"adapointr", "adapointr + pose search", liver.AUGMENTED, liver.ELASTIC, study.INPUT, study.FLOOR}
    tables = {name: table(tmp_path / "out" / f"{name}.csv") for name in liver.TABLES}
    assert all({method for _, method in rows} == methods and len(rows) == 4 * 6 for rows in tables.values())
    given = list(tables["missing"][liver.CHAMFER, study.INPUT].values())
    assert given == sorted(given)
    assert tables["noise"][study.SURFACE, study.INPUT]["1 mm"] == pytest.approx((2 / np.pi) ** 0.5, rel=0.1)
    elastic = tables["rotation"][liver.CHAMFER, liver.ELASTIC]["Z/SO(3)"]
    assert elastic == pytest.approx(tables["missing"][liver.CHAMFER, liver.ELASTIC]["25% missing"], rel=0.05)
    assert elastic < given[0]
    assert (len(report.galleries), "hardest case" in report.text) == (10, True)


def test_liver_cases_lose_the_stated_share(simulations):
    cases = liver.make_views(open_shapes(simulations.folder).split("test"), liver.Condition(0.75, "so3"))
    assert len(cases) == 8
    assert evaluation.f_score(cases[0].cloud, cases[0].truth, 1e-6) == pytest.approx(2 * 0.25 / 1.25)


def test_wrong_data_and_a_used_folder_are_refused(vessels, simulations, tmp_path):
    with pytest.raises(NavlibError, match="`simulate` wrote"):
        liver.evaluate_liver(vessels, tmp_path, PLAN)
    with pytest.raises(NavlibError, match="IntrA"):
        evaluate_intra(simulations.folder, tmp_path, PLAN)
    (tmp_path / "results.md").write_text("mine")
    with pytest.raises(NavlibError, match="other files"):
        evaluate_intra(vessels, tmp_path, PLAN)
