"""Files that earlier releases stored open whole, and give what they gave then. `write_fixtures.py` made them."""

import json
import shutil
import socket
import tarfile
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pyigtl.messages import MessageBase, PointMessage

import navlib
from navlib.registration.recording import Recording
from navlib.simulation.dataset import Dataset

FIRST, SECOND = "e2c5f7e", "9f23170"
MM = 1e-3  # the modes are stored as float32, so another order of summation shows at about 1e-5 mm
LOOSE_RESULTS = ["plain", "hints", "rigid", "paired-completion", "points-completion", "tracked", "untrusted"]
RESULTS = [
    *(f"{name}.result" for name in LOOSE_RESULTS),
    "register/registration.result",  # with its organ inside
    "track/1/registration.result",
    "track/2/UNTRUSTED_registration.result",
]


@pytest.fixture(scope="module")
def releases(tmp_path_factory):
    root = tmp_path_factory.mktemp("releases")
    with tarfile.open(Path(__file__).with_name("releases.tar.xz")) as archive:
        archive.extractall(root, filter="data")

    def opened(folder):
        expected = json.loads((folder / "expected.json").read_text())
        organ, cloud = navlib.Organ.load(folder / "liver.organ"), np.load(folder / "capture.npy")
        return SimpleNamespace(folder=folder, expected=expected, points=expected["points"], organ=organ, cloud=cloud)

    return {name: opened(root / name) for name in (FIRST, SECOND)}


@pytest.fixture(params=[FIRST, SECOND])
def release(request, releases):
    return releases[request.param]


@pytest.fixture
def second(releases):
    return releases[SECOND]


def load_result(release, name):
    return navlib.Registration.load(release.folder / name, None if "/" in name else release.organ)


def assert_holds(found, stored, name="", **tolerance):
    """All that was stored is found again. A later release may add keys."""
    if isinstance(stored, dict):
        for key, value in stored.items():
            assert_holds(found[key] if isinstance(found, dict) else getattr(found, key), value, key, **tolerance)
    elif stored is None or isinstance(stored, str | bool):
        assert found == stored if stored is not None else found is None, name
    else:
        assert_allclose(np.asarray(found, float), stored, err_msg=name, **{"rtol": 1e-3, "atol": MM} | tolerance)


def assert_answers(result, expected, points):
    assert_allclose(result.warp(points), expected["warp"], rtol=0, atol=MM)
    assert_allclose(result.unwarp(np.round(expected["warp"])), expected["unwarp"], rtol=0, atol=10 * MM)
    # The last point lies far outside the organ, where the releases documented their bounds as meaningless.
    assert_allclose(result.error_radius(points), [*expected["radius"][:-1], np.inf], rtol=1e-3)
    assert_allclose(result.covariance(points)[:-1], expected["covariance"][:-1], rtol=1e-3, atol=MM)
    assert_holds(result.next_view(points[:-1]), expected["next_view"])
    assert_holds(result.summary(), expected["summary"])
    assert_holds(result.diagnostics, expected["summary"]["diagnostics"])
    assert (result.completion is None, result.given is None) == (not expected["completion"], not expected["given"])
    for name, stored in (expected["completion"] or {}).items():
        assert_holds(found if (found := getattr(result.completion, name)) is None else found[::20], stored, name)
    for name, stored in (expected["given"] or {}).items():
        found = getattr(result.given, name)
        assert (found if found is None else found[:20].tolist()) == stored, name


def test_an_organ_opens_and_registers(release):
    organ, expected = release.organ, release.expected
    assert organ.contains(release.points).tolist() == expected["organ"]["contains"]
    assert_allclose([organ.surface.area, organ.solid.volume], [expected["organ"][key] for key in ("area", "volume")])
    structures = {name: mesh.points.tolist() for name, mesh in organ.structures.items()}
    assert structures == expected.get("structures", {})
    # The method may change, but not by as much as a misread array would.
    result = navlib.register(organ, release.cloud, completer=None)
    assert result.trusted
    assert np.linalg.norm(result.warp(release.points) - expected["registered"], axis=1)[:-1].mean() < 2


@pytest.mark.parametrize("name", RESULTS)
def test_a_result_gives_the_same_answers_and_again_when_saved_anew(second, name, tmp_path):
    result, expected = load_result(second, name), second.expected["results"][name]
    assert_answers(result, expected, second.points)
    result.save(tmp_path / "new.result", organ=False)
    assert_answers(navlib.Registration.load(tmp_path / "new.result", second.organ), expected, second.points)


@pytest.mark.parametrize("name", RESULTS)
def test_a_result_starts_a_tracker(second, name):
    start = load_result(second, name)
    tracker = navlib.Tracker(start.organ, start)
    # An empty frame gives the last known position, which only the start can have supplied.
    assert_allclose(tracker.update([]).warp(second.points), second.expected["results"][name]["warp"], atol=MM)
    followed = tracker.update(second.cloud + 1)
    assert followed.trusted
    assert np.linalg.norm(followed.warp(second.points) - 1 - second.expected["registered"], axis=1)[:-1].mean() < 2


def test_the_folders_of_register_and_track_open(second):
    expected = second.expected["results"]
    result = navlib.Registration.load(second.folder / "register")
    assert_answers(result, expected["register/registration.result"], second.points)
    assert list(result.structures) == ["tumour", "marks", "targets.csv"]
    for frame, name in zip(Recording(second.folder / "track"), RESULTS[-2:], strict=True):
        assert_answers(frame, expected[name], second.points)


def test_a_sequence_without_results_is_refused_with_the_mend(releases):
    with pytest.raises(navlib.NavlibError, match="without their results"):
        Recording(releases[FIRST].folder / "track")


def keys(record):
    """The names in a JSON record, with those of the records in it."""
    if isinstance(record, list):
        return {key for item in record for key in keys(item)}
    if isinstance(record, dict):
        return {*record, *(f"{name}.{key}" for name, value in record.items() for key in keys(value))}
    return set()


@pytest.mark.parametrize(
    ("name", "line", "index"),
    [
        (FIRST, "register liver.organ capture.npy --targets targets.csv --no-picture", "registration.json"),
        (SECOND, "register liver.organ capture.npy --targets targets.csv --no-picture", "registration.json"),
        (FIRST, "track liver.organ frames --targets targets.csv", "track.json"),
        (SECOND, "track liver.organ frames --targets targets.csv", "track.json"),
        (SECOND, "export register --field none", "export.json"),
    ],
)
def test_a_command_replaces_its_old_folder_and_keeps_the_keys_of_the_index(releases, run, name, line, index):
    source, (command, *words) = releases[name].folder, line.split()
    shutil.copytree(source / command, "out")
    old = json.loads((source / command / index).read_text())
    done = run(command, *(source / word if (source / word).exists() else word for word in words), "--out", "out")
    assert done.status == (0 if old["trusted"] else 3), done
    new = json.loads(Path("out", index).read_text())
    assert keys(old) <= keys(new) and set(old["files"]) <= set(new["files"])
    assert (new["format"], new["trusted"]) == (old["format"], old["trusted"])


def test_weights_complete_as_they_did(release):
    expected = release.expected["weights"]
    completer = navlib.completion.load(release.folder / "weights.safetensors", "cpu")
    assert_allclose(completer.complete(release.cloud, pose=expected["pose"]), expected["points"], rtol=0, atol=0.01)
    assert completer.training["samples"] == 16


def test_an_anchored_completer_opens_alone_and_in_its_organ(second):
    result, kind = load_result(second, "plain.result"), navlib.completion.AnchoredCompleter
    for completer in (kind.load(second.folder / "anchored.npz"), kind(second.organ)):
        assert_holds(completer.validation, second.expected["validation"])
        completion = completer.completion(result, second.cloud)
        # It reads the surface at the stored fit, where the release read it one step before.
        for name, stored in second.expected["anchored"].items():
            assert_allclose(
                getattr(completion, name)[::20], stored, rtol=0.02 * (name == "errors"), atol=0.05, err_msg=name
            )


def test_a_data_set_opens_as_the_documented_arrays_say(release):
    dataset, rest = Dataset(release.folder / "dataset"), np.load(release.folder / "dataset/dataset.npz")
    assert {name: dataset.split(name).tolist() for name in release.expected["dataset"]} == release.expected["dataset"]
    for number in range(10):
        stored = np.load(release.folder / f"dataset/cases/{number:06}.npz")
        moves = np.einsum("vk,vki->vi", rest["vertex_weights"], stored["displacements"][rest["vertex_nodes"]])
        assert_allclose(dataset[number].surface, rest["vertices"] + moves, rtol=0, atol=MM)
        assert_allclose(dataset[number].targets, stored["targets"])


def test_a_stopped_completion_study_goes_on_with_its_own_settings_only(release, run):
    shutil.copytree(release.folder / "completion-study", "study")
    words = ["--out", "study", "--networks", "pcn", "--samples", "16", "--searches", "4", "--workers", "0", "--cases"]
    study = ["evaluate", "completion", "liver", release.folder / "dataset", *words]
    assert "differs in its cases," in run(*study, 2).err
    with mock.patch("navlib.completion.train", side_effect=navlib.NavlibError("It got as far as training.")):
        assert "as far as training" in run(*study, 1).err


def test_a_registration_study_goes_on_and_keeps_its_columns(second, run):
    old = second.folder / "registration-study"
    shutil.copytree(old, "study")
    options = "--out study --methods rigid --completers none --deformations 1 --visible 0.4 --noise 1"
    assert run("evaluate", "registration", second.folder / "liver.organ", *options.split()).status == 0
    for table in ("cases.csv", "summary.csv"):
        before, now = ((folder / table).read_text().splitlines()[0].split(",") for folder in (old, Path("study")))
        assert set(before) <= set(now)


def test_the_live_report_keeps_its_keys(second):
    old = json.loads((second.folder / "live-report.json").read_text())
    tracker = navlib.Tracker(second.organ, load_result(second, "plain.result"))
    with (
        navlib.TrackingServer(tracker, port=0, stale_after=200) as server,
        socket.create_connection(server.address, timeout=60) as link,
        link.makefile("rb") as stream,
    ):
        link.sendall(PointMessage((second.cloud * [-1, -1, 1]).tolist(), device_name="Frame", timestamp=1.0).pack())
        new = {"frame": None}
        while not new["frame"]:
            header = MessageBase.parse_header(stream.read(58))
            body = stream.read(header["body_size"])
            new = json.loads(body[4:]) if header["device_name"] == "navlib_report" else new
    assert keys(old) <= keys(new)
    assert_holds(new, {key: old[key] for key in ("format", "version", "units", "space", "state", "frame")})
    for before, now in zip(old["targets"], new["targets"], strict=True):
        assert_holds(now, {key: before[key] for key in ("name", "position")}, atol=2)
