import csv
import json
import re
from copy import deepcopy
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest
from PIL import Image

import navlib
from navlib import NavlibError, poses
from navlib.camera import Camera
from navlib.evaluation import surface_distances
from navlib.evaluation.registration import (
    Conditions,
    Patient,
    evaluate_registration,
    read_patients,
    report,
    scoring,
    simulate_cases,
    study,
)
from navlib.evaluation.registration.cases import checked_trials
from navlib.evaluation.registration.methods import moved_by
from navlib.evaluation.registration.tables import before_after
from navlib.registration.completing import Completion

NAME = "=1+1 <b>é"


@pytest.fixture(scope="module")
def cases(liver):
    return simulate_cases(liver, Conditions(2, (0.3,), (1.0,)))


@pytest.fixture
def no_plots(monkeypatch):
    monkeypatch.setattr(report, "_figures", lambda *_: [])
    monkeypatch.setattr(study._Runner, "examples", lambda *_: [])


@pytest.fixture
def concluded(monkeypatch, no_plots):
    """The methods that were run."""
    calls, answer = [], scoring.answer
    monkeypatch.setattr(scoring, "answer", lambda *given: calls.append(given[1]) or answer(*given))
    return calls


class Echo:
    def completion(self, result, cloud):
        return Completion(cloud, np.ones(len(cloud)))


def test_more_conditions_leave_a_simulated_case_as_it_was(liver, cases):
    narrow, same = simulate_cases(liver, Conditions(1, (0.3, 0.15), (1.0,)))
    assert np.array_equal(same.cloud, cases[0].cloud) and np.array_equal(same.truth, cases[0].truth)
    assert (narrow.visible, narrow.deformation) == (0.15, same.deformation) and narrow.kind != same.kind
    assert not np.allclose(cases[0].targets, cases[1].targets)


def test_a_study_reports_what_register_gives(liver, cases, tmp_path):
    named = [replace(cases[0], kind=NAME), cases[1]]
    results = evaluate_registration([Patient(NAME, liver, named, {"$x^": Echo()})], tmp_path, ["elastic", "icp"])
    rows = {(row.method, row.completer): row.score for row in results.rows if row.kind == NAME}
    assert {completer for _, completer in rows} == {"none", "elastic", "anatomical", "truth", "$x^"}
    for method, completer in [("elastic", "none"), ("icp", "elastic")]:
        result, score = (
            navlib.register(liver, cases[0].cloud, method=method, completer=completer),
            rows[method, completer],
        )
        errors = np.linalg.norm(result.warp(cases[0].targets) - cases[0].truth, axis=1)
        assert (score.error_mm, score.worst_mm) == pytest.approx((errors.mean(), errors.max()))
        assert score.trusted == result.trusted
        assert min(score.seen_mm, score.hidden_mm) < score.error_mm < max(score.seen_mm, score.hidden_mm)
    (trial,) = checked_trials(Patient("a", liver, cases[:1]))
    exact = navlib.register(liver, cases[0].cloud, method="icp", completer=scoring.TrueSurface(trial.surface))
    ceiling = np.linalg.norm(exact.warp(cases[0].targets) - cases[0].truth, axis=1).mean()
    assert rows["icp", "truth"].error_mm == pytest.approx(ceiling)
    assert rows["icp", "truth"].error_mm != rows["icp", "none"].error_mm

    stored = json.loads((tmp_path / "results.json").read_text(encoding="utf-8"))
    with (tmp_path / "cases.csv").open(encoding="utf-8", newline="") as file:
        table = list(csv.DictReader(file))
    assert [float(row["error_mm"]) for row in table] == [row["error_mm"] for row in stored["cases"]]
    assert (len(table), table[0]["patient"], stored["cases"][0]["patient"]) == (20, f"'{NAME}", NAME)

    page, parser, texts = (tmp_path / "report.html").read_text(encoding="utf-8"), HTMLParser(), []
    parser.handle_data = texts.append
    parser.feed(page)
    assert NAME in texts and "<b>é" not in page
    assert re.findall(r'(?:src|href)="(.{5})', page) == ["data:"] * 3
    assert re.findall(r"Figure \d\. ([^<]+)", page) == ["TRE of every case", "Completions", "Completions"]
    assert len(re.findall(rb"/Type /Page\b", (tmp_path / "figures.pdf").read_bytes())) == 3
    worst = max(results.groups["(all)", "elastic", "none"], key=lambda row: row.score.error_mm)
    assert any(text.startswith(f"{', '.join(worst.case)}: the worst case of 2") for text in texts)


def test_only_what_is_missing_or_changed_is_computed(liver, cases, tmp_path, concluded):
    def scored(methods, completers, chosen=cases[:1]):
        concluded.clear()
        return evaluate_registration([Patient("a", liver, chosen)], tmp_path, methods, completers).rows

    first = scored(["elastic"], ["none"])
    assert scored(["elastic"], ["none"]) == first and not concluded
    assert first[0] in scored(["elastic", "rigid"], ["none"]) and set(concluded) == {"rigid"}
    assert len(scored(["rigid"], ["truth"])) == 2 and len(concluded) == 2  # once to warm up
    (moved,) = scored(["elastic"], ["none"], [replace(cases[0], truth=cases[0].truth + 20)])
    assert moved.score.error_mm > 25
    for path in (tmp_path / "scores").iterdir():
        path.write_text("{")
    assert scored(["elastic"], ["none"])[0].score.error_mm == first[0].score.error_mm


def test_a_stopped_study_keeps_its_finished_cases(liver, cases, tmp_path, concluded):
    class Stopping(Echo):
        stop = True

        def completion(self, result, cloud):
            if self.stop and np.isin(cloud[0], cases[1].cloud).all():
                raise KeyboardInterrupt
            return super().completion(result, cloud)

    patients = [Patient("a", liver, cases, {"net": Stopping()})]
    with pytest.raises(KeyboardInterrupt):
        evaluate_registration(patients, tmp_path, ["rigid"], ["net"])
    (kept,) = (tmp_path / "scores").iterdir()
    before, Stopping.stop = json.loads(kept.read_bytes()), False
    assert len(evaluate_registration(patients, tmp_path, ["rigid"], ["net"]).rows) == 4
    after = json.loads(kept.read_bytes())
    assert before.items() <= after.items()
    assert [key.split()[1] for key in after.keys() - before.keys()] == ["net"]  # an object may have changed


def test_a_score_of_the_wrong_type_is_computed_again(liver, cases, tmp_path, no_plots):
    patients = [Patient("a", liver, cases[:1])]
    (first,) = evaluate_registration(patients, tmp_path, ["rigid"], ["none"]).rows
    (path,) = (tmp_path / "scores").iterdir()
    path.write_text(path.read_text().replace(repr(first.score.error_mm), '"4,2"'))
    (again,) = evaluate_registration(patients, tmp_path, ["rigid"], ["none"]).rows
    assert again.score.error_mm == first.score.error_mm


def test_a_refused_case_is_counted_and_scored_without_completion(liver, cases, tmp_path, no_plots):
    class Refusing:
        def completion(self, result, cloud):
            raise NavlibError("Too small.")

    results = evaluate_registration([Patient("a", liver, cases[:1], {"net": Refusing()})], tmp_path, ["rigid"], ["net"])
    without, refused = (row.score for row in results.rows)
    assert (refused.error_mm, refused.refusal, without.refusal) == (without.error_mm, "Too small.", "")
    table = before_after(results)
    assert [line[-1] for line in (table.header, *table.rows)] == ["refused", "0", "1"]


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {"methods": ["ICP2"]}, "Choose from: elastic"),
        ({}, {"methods": {"icp": np.copy}}, "Two methods are named 'icp'"),
        ({}, {"methods": [lambda _: 1, lambda _: 2]}, "Two methods"),
        ({}, {"completers": ["anchored"]}, "No case has the completer 'anchored'"),
        ({}, {"completers": ["absent.safetensors"]}, "no such file"),
        ({"surface": None}, {"completers": ["truth"]}, "No case has"),
        ({"truth": np.zeros((3, 3))}, {}, "a/simulation 1/.*200 targets and 3 true"),
        ({"targets": np.full((200, 3), 900.0)}, {}, "from the organ"),
        ({"truth": np.full((200, 3), 9000.0)}, {}, "from the capture"),
        ({"surface": 5000 + 50 * np.random.default_rng(0).random((99, 3))}, {}, "not lie on the true surface"),
    ],
)
def test_slips_are_refused_before_anything_is_written(liver, cases, tmp_path, change, options, message):
    with pytest.raises(NavlibError, match=message):
        patients = [Patient("a", liver, [replace(cases[0], **change)])]
        evaluate_registration(patients, tmp_path / "out", **{"methods": ["elastic"]} | options)
    assert not (tmp_path / "out").exists()


def test_a_users_method_is_scored_on_copies_of_the_inputs_and_never_from_the_store(liver, cases, tmp_path, no_plots):
    case, shift, given = cases[0], np.array([3.0, 4, 0]), []
    matrix = poses.best_fit(case.targets, case.truth)

    def in_place(inputs):
        given.append(deepcopy((inputs.points, inputs.start, inputs.completion)))
        inputs.points[:], inputs.start[:] = 0, 0
        return lambda points: np.multiply(points, 0, out=points) + case.truth + shift

    def scores(methods, completers):
        results = evaluate_registration([Patient("a", liver, [case])], tmp_path, methods, completers)
        return results, {(row.method, row.completer): row.score for row in results.rows}

    results, found = scores({"warp": in_place, "matrix": lambda _: matrix, "elastic": "elastic"}, ["elastic"])
    rigid = np.linalg.norm(poses.apply(matrix, case.targets) - case.truth, axis=1).mean()
    assert (found["warp", "none"].error_mm, found["matrix", "none"].error_mm) == pytest.approx((5, rigid))
    assert found["elastic", "none"].error_mm < 10 and results.method_gaps[0].before_method == "elastic"
    (points, start, none), (last_points, last_start, completion) = given[0], given[-1]
    assert none is None and len(completion.points) and np.array_equal(points, last_points)
    assert np.abs(poses.apply(start, case.targets) - poses.apply(last_start, case.targets)).mean() < 2
    assert np.linalg.norm(poses.apply(start, case.targets) - case.truth, axis=1).mean() < 10
    table = before_after(results)
    assert {table.rows[0][table.header.index(name)] for name in ("trusted", "silent", "coverage")} == {"n/a"}

    shift *= 2
    assert scores({"warp": in_place}, ["none"])[1]["warp", "none"].error_mm == pytest.approx(10)


@pytest.mark.parametrize("answer", [None, np.eye(3), np.full((4, 4), np.nan), np.transpose])
def test_a_method_that_returns_no_transform_is_named(answer):
    with pytest.raises(NavlibError, match="The method 'mine'"):
        moved_by("mine", answer, np.ones((5, 3)))


def test_landmarks_reach_the_methods_and_are_never_targets(liver, cases, tmp_path, no_plots):
    case = cases[0]
    pairs = np.stack([case.targets[:6], case.truth[:6]], axis=1)
    with pytest.raises(NavlibError, match="Target 0 is also a landmark"):
        evaluate_registration([Patient("a", liver, [replace(case, landmarks=pairs)])], tmp_path, ["elastic"])

    def paired(given):
        return poses.best_fit(*given.landmarks.swapaxes(0, 1))

    case = replace(case, targets=case.targets[6:], truth=case.truth[6:])
    (bare,) = evaluate_registration([Patient("a", liver, [case])], tmp_path, ["elastic"], ["none"]).rows
    patients = [Patient("a", liver, [replace(case, landmarks=pairs)])]
    elastic, mine = evaluate_registration(patients, tmp_path, ["elastic", paired], ["none"]).rows
    result = navlib.register(liver, case.cloud, landmarks=pairs, completer=None)
    assert elastic.score.fre_mm == pytest.approx(result.landmark_residuals.mean(), abs=1e-4)
    assert elastic.score.error_mm < bare.score.error_mm and bare.score.fre_mm is None
    assert mine.method == "paired" and elastic.score.fre_mm < mine.score.fre_mm < 10


def test_a_folder_gives_depth_frames_and_landmarks_in_its_own_units_and_axes(liver, tmp_path):
    (folder := tmp_path / "lifted" / "capture-sweep").mkdir(parents=True)
    liver.save(tmp_path / "liver.organ")
    to_stored = np.array([-1e-3, -1e-3, 1e-3])
    for number, offset in enumerate([(0, -300, 0), (100, -280, 0)]):
        camera = Camera.looking_at(liver.centre, liver.centre + offset, 60, 80, 60)
        depth = np.nan_to_num(camera.render(liver.solid.vertices, liver.solid.faces), posinf=0)
        for place, name in [(folder, f"-{number}"), (folder.parent, "-scope")]:
            Image.fromarray((10 * depth).round().astype(np.uint16)).save(place / f"capture{name}.png")
            pose = camera.camera_to_world * np.array([-1, -1, 1, 1])[:, None]
            pose[:3, 3] /= 1000
            np.savetxt(place / f"pose{name}.txt", pose)
    Image.fromarray(np.uint8(np.arange(80) < 40)[None].repeat(60, 0)).save(folder.parent / "mask-scope.png")
    np.savetxt(tmp_path / "intrinsics.txt", camera.intrinsics)
    for name, points in ("targets", liver.tissue[-5:]), ("landmarks", liver.samples.points[:4]):
        np.savetxt(folder.parent / f"{name}.csv", np.hstack([points, points * to_stored]), delimiter=",")

    options = {"capture_units": "m", "capture_space": "RAS", "depth_units": 0.1}
    scope, sweep = checked_trials(*read_patients(tmp_path, **options))
    assert (scope.case.kind, sweep.case.kind, len(sweep.capture.cameras)) == ("capture-scope", "capture-sweep", 2)
    assert len(scope.capture.points) == np.count_nonzero(depth[:, :40])
    assert scope.capture.sensor == pytest.approx(camera.position)
    for trial in scope, sweep:
        assert surface_distances(trial.capture.points, liver.solid.vertices, liver.solid.faces).max() < 0.1
        assert trial.capture.landmarks[:, 1] == pytest.approx(liver.samples.points[:4])
    (folder / "pose-1.txt").unlink()
    with pytest.raises(NavlibError, match=r"Put pose-1\.txt beside it"):
        read_patients(tmp_path, **options)


def test_other_files_are_kept(liver, cases, tmp_path):
    (tmp_path / "summary.csv").write_text("mine")
    with pytest.raises(NavlibError, match="holds other files"):
        evaluate_registration([Patient("a", liver, cases)], tmp_path, ["elastic"])
    assert (tmp_path / "summary.csv").read_text() == "mine"


def test_the_command_reads_measured_cases_in_their_own_units(liver, cases, tmp_path, run, no_plots):
    for patient, case in zip("ab", cases, strict=True):
        (folder := tmp_path / "study" / patient / "lifted").mkdir(parents=True)
        liver.save(folder.parent / "liver.organ")
        np.save(folder / "capture-left.npy", case.cloud / 1000)
        np.savetxt(folder / "targets.csv", np.hstack([case.targets, case.truth / 1000]), delimiter=",")
    np.save(folder / "surface.npy", case.surface / 1000)

    words = "evaluate", "registration", "study", "--methods", "rigid", "--capture-units", "m", "--out"
    done = run(*words, "out")
    assert done.status == 0, done.err
    rows = json.loads((tmp_path / "out" / "results.json").read_text())["cases"]
    assert [
        (row["patient"], row["completer"]) for row in rows if row["completer"] not in ("elastic", "anatomical")
    ] == [
        ("a", "none"),
        ("b", "none"),
        ("b", "truth"),
    ]
    moved = navlib.register(liver, cases[0].cloud, method="rigid", completer=None).warp(cases[0].targets)
    assert rows[0]["error_mm"] == pytest.approx(np.linalg.norm(moved - cases[0].truth, axis=1).mean(), abs=0.05)
    assert rows[0]["kind"] == "capture-left" and "truth" in done.out

    assert "among the cases" in run(*words, "study/out").err
    assert "no numbers" in run(*words, "out", "--noise", "low").err
    assert "such as 0.25" in run(*words, "out", "--visible", "25").err
    (tmp_path / "study" / "a" / "msenet.safetensors").write_bytes(b"weights")
    first, second = read_patients(tmp_path / "study", capture_units="m")
    assert (list(first.completers), list(second.completers)) == (["msenet"], [])
    (folder / "targets.csv").unlink()
    assert "lifted: this is no case" in run(*words, "out").err
