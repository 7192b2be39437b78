import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import pyvista as pv

import navlib
from navlib.cli.options import spread_targets
from navlib.io import read_target

FLIP = np.array([-1, -1, 1])


def record():
    return json.loads(Path("out/registration.json").read_text())


def listing():
    return sorted(path.name for path in Path("out").iterdir())


def positions(file):
    return np.array([target["position"] for target in record()["targets"] if target["file"] == file])


def test_register_writes_the_organ_the_targets_and_a_record(run, case):
    done = run("register", case.organ, case.capture, "--targets", case.tumours, case.points, "--out", "out")
    assert (done.status, done.err) == (0, "")
    assert listing() == ["organ.vtp", "points.csv", "registration.json", "tumours.stl"]
    truth, table = case.truth(case.centres), read_target("out/points.csv")
    assert table.labels == ["A", "B", "C"]
    assert np.linalg.norm(table.points - truth, axis=1).max() < 4

    expected = navlib.register(navlib.Organ.load(case.organ), case.seen.cloud)
    np.testing.assert_allclose(table.points, expected.warp(case.centres), atol=1e-4)
    np.testing.assert_allclose(pv.read("out/organ.vtp").points, expected.surface.points, atol=1e-4)
    np.testing.assert_allclose(
        pv.read("out/tumours.stl").points, expected.warp(pv.read(case.tumours).points), atol=1e-3
    )
    for file in ("points.csv", "tumours.stl"):
        np.testing.assert_allclose(positions(file), table.points, atol=0.01)
    radii = [target["error_radius_95"] for target in record()["targets"]]
    np.testing.assert_allclose(radii, np.tile(expected.error_radius(case.centres), 2), atol=0.02)
    assert (record()["version"], record()["trusted"]) == (1, True)
    assert record()["next_view"]
    assert "points.csv A: (" in done.out


def test_metres_and_ras_give_the_same_result_in_their_own_terms(run, case):
    def register(factors, *options):
        pose = case.pose.copy()
        pose[:3] = np.column_stack([np.sign(factors)[:, None] * pose[:3, :3] * np.sign(factors), pose[:3, 3] * factors])
        np.savetxt("pose.txt", pose)
        np.savetxt("capture.xyz", case.seen.cloud * factors)
        np.savetxt("points.txt", case.centres * factors)
        np.savetxt("pairs.txt", np.hstack([case.centres * factors, case.truth(case.centres) * factors]))
        hints = "--initial", "pose.txt", "--landmarks", "pairs.txt", "--sensor", *(case.seen.sensor * factors)
        done = run("register", case.organ, "capture.xyz", "--targets", "points.txt", "--out", "out", *hints, *options)
        assert done.status == 0
        assert len(record()["landmark_residuals"]) == 3
        return np.loadtxt("out/points.txt") / factors

    plain = register(np.ones(3))
    np.testing.assert_allclose(register(FLIP / 1000, "--units=m", "--capture-units=m", "--space=RAS"), plain, atol=0.05)
    np.testing.assert_allclose(positions("points.txt"), case.truth(case.centres), atol=3)


def test_the_rigid_method_keeps_distances(run, case):
    run("register", case.organ, case.capture, "--targets", case.points, "--out", "out", "--method", "rigid")
    distances = [np.linalg.norm(np.diff(points, axis=0), axis=1) for points in (positions("points.csv"), case.centres)]
    np.testing.assert_allclose(*distances, atol=0.01)


def test_an_untrusted_result_is_marked_and_leaves_nothing_of_a_trusted_one(run, case):
    np.save("ball.npy", pv.Icosphere(radius=40, nsub=4).points)
    run("register", case.organ, case.capture, "--targets", case.tumours, case.points, "--out", "out")
    Path("out/notes.txt").write_text("mine")
    done = run("register", case.organ, "ball.npy", "--targets", case.points, "--out", "out")
    assert done.status == 3
    assert listing() == [
        "UNTRUSTED.txt",
        "UNTRUSTED_organ.vtp",
        "UNTRUSTED_points.csv",
        "notes.txt",
        "registration.json",
    ]
    assert record()["trusted"] is False
    assert record()["reason"] in done.err
    assert record()["reason"] in Path("out/UNTRUSTED.txt").read_text()

    assert run("register", case.organ, case.capture, "--out", "out").status == 0
    assert listing() == ["notes.txt", "organ.vtp", "registration.json"]


def test_a_failed_run_disowns_the_earlier_result_and_no_output_replaces_an_input(run, refused, case):
    run("register", case.organ, case.capture, "--targets", case.points, "--out", "out")
    assert "EARLIER" in refused("register", case.organ, "absent.ply", "--out", "out")
    assert "this input" in refused("register", case.organ, case.capture, "--targets", "out/points.csv", "--out", "out")
    assert "this input" in refused("register", case.organ, "out/points.csv", "--out", "out")


def test_clashes_are_refused(refused, case):
    start = "register", case.organ, case.capture
    for name in ("points.csv", "POINTS.csv"):
        shutil.copy(case.points, name)
    assert "same name" in refused(*start, "--targets", case.points, "POINTS.csv", "--out", "out")
    assert "this input" in refused(*start, "--targets", "points.csv", "--out", ".")
    assert "would overwrite" in refused(*start, "--targets", case.points, "--out", ".")
    assert "is a file" in refused(*start, "--out", "points.csv")
    Path("registration.json").write_text('{"files": ["points.csv"]}')
    assert "would overwrite" in refused(*start, "--out", ".")


@pytest.mark.parametrize(
    ("factors", "mend"),
    [(FLIP, "--target-space RAS"), (0.001, "--target-units m "), (FLIP / 1000, "m --target-space RAS")],
)
def test_targets_in_another_convention_are_refused_with_the_mend(run, refused, case, factors, mend):
    case.phantom.vessels.scale(factors).save("veins.stl")
    words = "register", case.organ, case.capture, "--targets", "veins.stl", "--out", "out"
    message = refused(*words)
    assert "veins.stl" in message
    assert mend in message
    assert run(*words, *message.split("with ")[1].split(",")[0].split()).status == 0
    assert not any(target["outside_organ"] for target in record()["targets"])


def test_a_target_outside_the_organ_is_named_and_gets_no_bound(run, case):
    Path("points.csv").write_text(case.points.read_text() + "spleen,120,70,0\n")
    done = run("register", case.organ, case.capture, "--targets", "points.csv", "--out", "out")
    assert "outside the organ, so moved without an error bound: points.csv (spleen)." in done.err
    assert [target["error_radius_95"] is None for target in record()["targets"]] == [False, False, False, True]


def test_bad_input_is_one_line(refused, case):
    np.save("metres.npy", case.seen.cloud / 1000)
    np.save("few.npy", case.seen.cloud[:5])
    Path("cut.organ").write_bytes(case.organ.read_bytes()[:9000])
    message = refused("register", case.organ, "metres.npy", "--out", "out")
    assert "metres.npy" in message
    assert "--capture-units" in message
    assert "few.npy" in refused("register", case.organ, "few.npy", "--out", "out")
    assert "cut.organ" in refused("register", "cut.organ", case.capture, "--out", "out")
    assert "no labels" in refused("register", case.organ, case.capture, "--out", "out", "--label", "5")


def test_targets_take_every_word_up_to_the_next_option():
    words = spread_targets(shlex.split("register m c --targets a b --out d e --targets=f g"))
    assert " ".join(words) == "register m c --targets a --targets b --out d e --targets=f --targets g"
