import json
import re
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import pyvista as pv
from PIL import Image

import navlib
from navlib.cli.options import spread_lists
from navlib.io import read_target
from navlib.io.structures import Structure
from navlib.registration.answers import METHODS
from navlib.simulation.camera import Camera

OWN = ["organ.vtp", "overlay.png", "registration.result", "rigid.tfm"]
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
    assert listing() == sorted([*OWN, "points.csv", "registration.json", "tumours.stl"])
    assert (record()["method"], record()["completer"]) == ("elastic", "anatomical")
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
    saved = navlib.Registration.load("out")
    np.testing.assert_allclose(saved.structures["points.csv"].points, table.points, atol=1e-4)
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
    assert record()["method"] == "rigid"
    distances = [np.linalg.norm(np.diff(points, axis=0), axis=1) for points in (positions("points.csv"), case.centres)]
    np.testing.assert_allclose(*distances, atol=0.01)


def test_an_untrusted_result_is_marked_and_leaves_nothing_of_a_trusted_one(run, case):
    np.save("ball.npy", pv.Icosphere(radius=40, nsub=4).points)
    run("register", case.organ, case.capture, "--targets", case.tumours, case.points, "--out", "out")
    Path("out/notes.txt").write_text("mine")
    done = run("register", case.organ, "ball.npy", "--targets", case.points, "--out", "out")
    assert done.status == 3
    marked = [f"UNTRUSTED_{name}" for name in (*OWN, "points.csv")]
    assert listing() == sorted([*marked, "UNTRUSTED.txt", "notes.txt", "registration.json"])
    assert not navlib.Registration.load("out").trusted
    assert record()["trusted"] is False
    assert record()["reason"] in done.err
    assert record()["reason"] in Path("out/UNTRUSTED.txt").read_text()

    assert run("register", case.organ, case.capture, "--out", "out").status == 0
    assert listing() == sorted([*OWN, "notes.txt", "registration.json"])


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
def test_fault_mixed_frames_targets_in_another_convention_are_refused_with_the_mend(run, refused, case, factors, mend):
    case.phantom.vessels.scale(factors).save("veins.stl")
    words = "register", case.organ, case.capture, "--targets", "veins.stl", "--out", "out"
    message = refused(*words)
    assert "veins.stl" in message
    assert mend in message
    assert run(*words, *message.split("target's ")[1].split(",")[0].split()).status == 0
    assert not any(target["outside_organ"] for target in record()["targets"])


def test_a_target_outside_the_organ_is_named_and_gets_no_bound(run, case):
    Path("points.csv").write_text(case.points.read_text() + "spleen,120,70,0\n")
    done = run("register", case.organ, case.capture, "--targets", "points.csv", "--out", "out")
    assert "outside the organ, so moved without an error bound: points.csv (spleen)." in done.err
    assert [target["error_radius_95"] is None for target in record()["targets"]] == [False, False, False, True]


def test_fault_units_a_capture_in_metres_names_the_option(refused, case):
    np.save("metres.npy", case.seen.cloud / 1000)
    message = refused("register", case.organ, "metres.npy", "--out", "out")
    assert all(word in message for word in ("metres.npy", "--capture-units m"))


def test_bad_input_is_one_line(refused, case):
    np.save("few.npy", case.seen.cloud[:5])
    Path("cut.organ").write_bytes(case.organ.read_bytes()[:9000])
    assert "few.npy" in refused("register", case.organ, "few.npy", "--out", "out")
    assert "cut.organ" in refused("register", "cut.organ", case.capture, "--out", "out")
    assert "no labels" in refused("register", case.organ, case.capture, "--out", "out", "--label", "5")


def test_targets_take_every_word_up_to_the_next_option():
    words = spread_lists(shlex.split("register m c --targets a b --out d e --targets=f g"))
    assert " ".join(words) == "register m c --targets a --targets b --out d e --targets=f --targets g"


def test_every_method_is_offered_and_the_completer_is_recorded(run, case):
    assert set(METHODS) <= set(re.findall(r"[\w-]+", re.sub(r"-\s+", "-", run("register", "--help").out)))
    start = "register", case.organ, case.capture, "--out", "out", "--no-picture"
    unknown = run(*start, "--method", "magic")
    assert (unknown.status, ", ".join(METHODS) in unknown.err) == (2, True)
    assert run(*start, "--completer", "elastic").status == 0
    assert record()["completer"] == navlib.Registration.load("out").completer == "elastic"
    assert "overlay.png" not in listing()


def test_a_failed_picture_costs_no_result(run, case, monkeypatch):
    monkeypatch.setattr("navlib.view.overlay.paint_overlay", lambda scene: 1 / 0)
    done = run("register", case.organ, case.capture, "--out", "out")
    assert (done.status, "could not be drawn" in done.err) == (0, True)
    assert sorted([*record()["files"], "overlay.png"]) == sorted(OWN)


def test_stored_structures_are_written_under_names_that_are_safe_and_distinct(run, case, liver):
    ball, points = (
        Structure.of_mesh(pv.Sphere(radius=8, center=case.centres[0])),
        Structure.of_points(case.centres, ("a", "=b", "ç")),
    )
    replace(liver, stored_structures={"../x": ball, "Organ": ball, "marks": points}).save("a.organ")
    assert (
        run("register", "a.organ", case.capture, "--out", "out", "--space", "RAS", "--capture-space", "LPS").status == 0
    )
    assert set(record()["files"]) - set(OWN) == {"_x.vtp", "Organ_.vtp", "marks.mrk.json"}
    assert list(navlib.Registration.load("out").structures["marks"]["label"]) == ["a", "=b", "ç"]
    marks, tumour = read_target("out/marks.mrk.json"), read_target("out/_x.vtp")
    assert (marks.labels, marks.convention.space, tumour.convention.space) == (["a", "=b", "ç"], "RAS", "RAS")
    np.testing.assert_allclose(marks.points, positions("marks.mrk.json"), atol=0.01)
    np.testing.assert_allclose(tumour.points.mean(axis=0), marks.points[0], atol=0.3)


def test_depth_files_with_masks_and_poses_in_metres_and_ras(run, refused, case, liver):
    surface, middle = case.truth(liver.solid.vertices), case.seen.cloud.mean(axis=0)
    for n, aside in enumerate((-80, 80)):
        camera = Camera.looking_at(middle, case.seen.sensor + aside, width=160, height=120)
        depth = camera.render(surface, liver.solid.faces)
        Image.fromarray(np.rint(10 * depth.clip(0, 600)).astype(np.uint16)).save(f"depth{n}.png")
        Image.fromarray(depth < np.inf).convert("RGB").save(f"mask{n}.png")
        pose = np.diag([*FLIP, 1]) @ camera.camera_to_world
        pose[:3, 3] /= 1000
        np.savetxt(f"pose{n}.txt", pose)
    Path("camera.txt").write_text(f"{camera.focal_length} {camera.focal_length} 79.5 59.5")
    start = "register", case.organ, "depth0.png", "depth1.png", "--out", "out", "--targets", case.points
    assert "--intrinsics" in refused(*start)
    start += "--intrinsics", "camera.txt", "--depth-units", 0.1, "--masks", "mask0.png", "mask1.png"
    assert "need their cameras' poses" in refused(*start)
    assert "1 files for 2 captures" in refused(*start, "--camera-poses", "pose0.txt")
    done = run(*start, "--camera-poses", "pose0.txt", "pose1.txt", "--capture-units=m", "--capture-space=RAS")
    assert done.status == 0
    np.testing.assert_allclose(positions("points.csv"), case.truth(case.centres), atol=3)


def test_a_folder_that_the_first_release_wrote_is_replaced_whole(run, case):
    Path("out").mkdir()
    index = {"format": "navlib-registration", "version": 1, "trusted": True, "files": ["organ.vtp", "old.csv"]}
    for name in ("registration.json", *index["files"]):
        Path("out", name).write_text(json.dumps(index))
    assert run("register", case.organ, case.capture, "--out", "out").status == 0
    assert listing() == sorted([*OWN, "registration.json"])
