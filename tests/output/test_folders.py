import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk

import navlib
from navlib import output
from navlib.io import Convention, read_target
from navlib.registration.recording import Recording
from navlib.simulation.sensors import Sensor, capture


@pytest.fixture(scope="module")
def cloud(liver):
    return capture(liver.solid.vertices, liver.solid.faces, Sensor(0.4, 600), 0, (0, -1, 0)).cloud


@pytest.fixture(scope="module")
def result(liver, cloud):
    return navlib.register(liver, cloud)


@pytest.fixture(autouse=True)
def points(liver, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savetxt("points.csv", liver.probes[:3], delimiter=",")
    return liver.probes[:3]


def contents(folder):
    """Every file's bytes, but for the zips, which carry the time of writing."""
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder): path.suffix in (".result", ".organ") or path.read_bytes() for path in files}


def test_python_writes_the_same_folders_as_the_commands(run, liver, cloud, result):
    liver.save("liver.organ")
    Path("frames").mkdir()
    np.save(frame := "frames/first.npy", cloud)
    shared = {"targets": ["points.csv"], "model": "liver.organ"}
    output.write_registration(result, "python/register", capture="first.npy", **shared)
    output.write_tracking(
        output.track_frames(navlib.Tracker(liver), [frame]), "python/track", names=["first.npy"], **shared
    )
    output.write_export(result, "python/export", field=None)
    run("register", "liver.organ", frame, "--targets", "points.csv", "--out", "shell/register")
    run("track", "liver.organ", "frames", "--targets", "points.csv", "--out", "shell/track")
    run("export", "shell/register", "--field", "none", "--out", "shell/export")
    assert len(contents("python")) == 13
    assert contents("python") == contents("shell")


def test_a_registration_moves_its_targets_and_keeps_them_in_the_saved_result(result, points):
    index = output.write_registration(
        result, "out", targets="points.csv", picture=False, convention=Convention("m", "RAS")
    )
    assert index == json.loads(Path("out/registration.json").read_text())
    moved = result.warp(points)
    np.testing.assert_allclose([target["position"] for target in index["targets"]], moved, atol=1e-3)
    np.testing.assert_allclose(read_target("out/points.csv").points, moved, atol=1e-3)
    np.testing.assert_allclose(navlib.Registration.load("out").structures["points.csv"].points, moved, atol=1e-3)
    np.testing.assert_allclose(read_target("out/organ.vtp", units="m").points, result.surface.points, atol=1e-3)
    assert not result.structures


def test_a_path_in_the_wrong_units_is_refused_and_a_target_that_was_read_is_believed(result, points):
    np.savetxt("metres.csv", points / 1000, delimiter=",")
    with pytest.raises(navlib.NavlibError, match="`units='m', space='LPS'`"):
        output.write_registration(result, "out", targets=["metres.csv"])
    index = output.write_registration(result, "out", targets=[read_target("metres.csv", units="m")], picture=False)
    np.testing.assert_allclose([target["position"] for target in index["targets"]], result.warp(points), atol=1e-3)


def test_a_sequence_marks_its_untrusted_frames_and_reads_back(liver, cloud, result, points):
    results = list(output.track_frames(navlib.Tracker(liver, result), [cloud + 1, "absent.ply", lambda: cloud + 2]))
    index = output.write_tracking(results, "out", targets=["points.csv"])
    assert [(frame["folder"], frame["trusted"]) for frame in index["frames"]] == [
        ("frame1", True),
        ("frame2", False),
        ("frame3", True),
    ]
    assert "frame2: absent.ply: no such file" in Path("out/UNTRUSTED.txt").read_text()
    assert Path("out/frame2/UNTRUSTED_points.csv").exists()
    for written, read in zip(results, Recording("out"), strict=True):
        np.testing.assert_allclose(read.structures["points.csv"].points, written.warp(points), atol=1e-6)


def test_an_export_leads_back_to_the_model(result, points):
    assert output.write_export(replace(result, reason="No."), "out", field=None)["files"] == [
        "UNTRUSTED.txt",
        "UNTRUSTED_rigid.tfm",
    ]
    rigid = sitk.ReadTransform("out/UNTRUSTED_rigid.tfm")
    np.testing.assert_allclose(rigid.TransformPoint(result.rigid[:3] @ [*points[0], 1]), points[0], atol=1e-4)


def test_bad_arguments_write_nothing(liver, result):
    another = navlib.Tracker(replace(liver, lattice=replace(liver.lattice, nodes=liver.lattice.nodes + 0.01))).update(
        []
    )
    for call, message in [
        (lambda: output.write_registration(liver, "out"), "is a Organ"),
        (lambda: output.write_registration(result, ".", targets=["points.csv"]), "replace this input"),
        (lambda: output.write_registration(result, "points.csv"), "another `folder`"),
        (lambda: output.write_export(result, "out", field="nii"), "Unknown `field`"),
        (lambda: output.write_tracking([], "out"), "no `results`"),
        (lambda: output.write_tracking([result, result], "out", names=["a"]), "more `results`"),
        (lambda: output.write_tracking([result, result], "out", names=["a.ply", "A.npy"]), "same name"),
        (lambda: output.write_tracking([result, another], "out"), "different organs"),
        (lambda: output.write_tracking(output.track_frames(navlib.Tracker(liver), ["a.ply"]), "out"), "No frame"),
    ]:
        with pytest.raises(navlib.NavlibError, match=message):
            call()
        assert [path.name for path in Path().iterdir()] == ["points.csv"]
