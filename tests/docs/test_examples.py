"""Run the code of every page on generated files, and hold docs/formats.md to what that code writes.

The tutorial runs as it stands, in test_tutorial.py. Here long jobs get small budgets, and since every model is the
built-in liver, `prepare` reads and checks its files but takes the solid and the modes from the suite's organ.
"""

import doctest
import json
import re
import shutil
import sys
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name
from types import SimpleNamespace

import numpy as np
import pytest
import pyvista as pv
import SimpleITK as sitk
from PIL import Image

import navlib
from navlib import completion, pipeline
from navlib.io.markups import write_markups
from navlib.io.structures import Structure
from navlib.simulation import generation
from navlib.simulation.camera import Camera

SHIFT = np.array([30.0, -20.0, 10.0])  # from the model to the patient
CHANGES = {
    r"^(navlib view [^#\n]*)": r"\1 --picture view.png --size 480 320 ",
    r"^(navlib track .*--igtl)": r"\1 --port 0",
    r"^(navlib evaluate registration [^#\n]*)": r"\1 --deformations 1 --visible 0.4 --noise 1 --methods elastic,icp ",
    r"Conditions\(deformations=10, .*\)\)": "Conditions(1, (0.4,), (1,)))",
}


def write_image(voxels, origin, spacing, path):
    image = sitk.GetImageFromArray(voxels.T)
    image.SetOrigin(origin)
    image.SetSpacing([spacing] * 3)
    sitk.WriteImage(image, path)


@pytest.fixture(scope="module")
def scene(liver, tmp_path_factory):
    """A folder with every file that the pages name, and the Python names that they take for granted."""
    folder, solid, centre = tmp_path_factory.mktemp("files"), liver.solid, liver.centre
    tumour = pv.Sphere(radius=8, center=centre, theta_resolution=12, phi_resolution=12)
    for name in ("tumour", "tumours", "veins"):
        tumour.save(folder / f"{name}.stl")
    liver.surface.decimate_pro(0.9).save(folder / "liver.stl")
    write_image(5 * (solid.occupancy[::3, ::3, ::3] > 0.5).astype(np.uint8), solid.origin, 6, folder / "liver.nii.gz")
    write_image(np.pad(np.ones((5, 5, 5), np.uint8), 2), centre - 8, 2, folder / "label_64.nii.gz")
    write_image(np.zeros((20, 20, 20), np.int16), centre - 40, 4, folder / "ct.nii.gz")
    write_markups(folder / "marks.mrk.json", ["centre"], centre[None], "LPS")
    np.savetxt(folder / "points.csv", centre[None], delimiter=",")
    marks = liver.samples.points[:4]
    np.savetxt(folder / "pairs.csv", np.hstack([marks, marks + SHIFT]), delimiter=",")
    structures = {"tumour": Structure(tumour.points.astype(float), tumour.regular_faces)}
    replace(liver, stored_structures=structures).save(folder / "patient.organ")

    camera = Camera.looking_at(centre + SHIFT, centre + SHIFT + (0, -280, 60), width=160, height=120)
    depth = camera.render(solid.vertices + SHIFT, solid.faces)
    cloud, mask, pose = (
        camera.back_project(np.flatnonzero(depth < np.inf), depth[depth < np.inf]),
        np.isfinite(depth),
        camera.camera_to_world,
    )
    intrinsics = {"fx": camera.focal_length, "fy": camera.focal_length, "cx": 79.5, "cy": 59.5}
    Image.fromarray(np.where(mask, depth, 400).round().astype(np.uint16)).save(folder / "depth.png")
    Image.fromarray(mask).save(folder / "mask.png")
    np.savetxt(folder / "intrinsics.txt", list(intrinsics.values()))
    (folder / "frames").mkdir()
    clouds = {"metres": cloud * (-0.001, -0.001, 0.001), "sweep": (cloud - pose[:3, 3]) @ pose[:3, :3]}
    for name, points in (clouds | dict.fromkeys(["capture", "frames/frame1", "frames/frame2"], cloud)).items():
        pv.PolyData(points).save(folder / f"{name}.ply")

    result, tip = navlib.register(liver, cloud), centre + SHIFT + (20, 0, 0)
    names = {"organ": liver, "cloud": cloud, "next_cloud": cloud, "result": result, "next_result": result}
    names |= {"tumour": tumour, "tumour_centre": centre, "tip": tip, "whole_surface": solid.vertices + SHIFT}
    names |= {"depth": depth / 1000, "mask": mask, "camera_to_patient": pose, **intrinsics}
    names |= {"targets": marks, "true_targets": marks + SHIFT, "frames": [(cloud, tip)], "show": print, "hide": print}
    return SimpleNamespace(folder=folder, names=names, centre=centre)


@pytest.fixture
def run_example(run_page, scene, liver, tmp_path, monkeypatch):
    shutil.copytree(scene.folder, tmp_path, dirs_exist_ok=True)
    monkeypatch.setattr(pipeline, "solidify", lambda *_: liver.solid)
    monkeypatch.setattr(navlib.Organ, "from_solid", lambda _: liver)
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")

    learn, simulate = completion.learn, generation.simulate
    monkeypatch.setattr(completion, "learn", lambda organ, *_: learn(organ, "work", completion.Effort(20, 4, 2)))

    def few_cases(solid, folder, count, **settings):
        return simulate(solid, folder, 10, **settings | {"spacing": 25})

    def press_ctrl_c(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(generation, "simulate", few_cases)
    monkeypatch.setattr(sys.modules["navlib.cli.track"], "time", SimpleNamespace(sleep=press_ctrl_c))

    def example(name, **names):
        names = run_page(name, CHANGES, **scene.names | names)
        assert names["result"].warp(scene.centre) == pytest.approx(scene.centre + SHIFT, abs=3)
        return names

    return example


@pytest.fixture
def short_training(monkeypatch):
    train = completion.train

    def briefly(data, out, settings, *hardware, **options):
        small = replace(settings, budget=completion.Budget(samples=2), batch=2, points=(64, 256), searches=2)
        return train(data, out, small, *hardware, **options)

    monkeypatch.setattr(completion, "train", briefly)
    monkeypatch.setattr("navlib.completion.training.run.VALIDATION_EXAMPLES", 4)
    monkeypatch.setattr("navlib.completion.data.datasets.GENERATED_COUNT", 10)


@pytest.fixture
def network():
    """The built-in liver's shipped weights, under the names that the pages use."""
    for name in ("liver", "msenet"):
        shutil.copy(resolve_name("navlib.demo.WEIGHTS") / "liver_msenet.safetensors", f"{name}.safetensors")


@pytest.fixture
def stored(pages):
    """Which of some names a section of the formats page fails to give."""

    def missing(heading, names):
        text = pages["docs/formats.md"].sections()[heading]
        spans = [span for span in re.findall(r"`([^`]+)`", text) if span != "*"]
        patterns = [re.sub(r"\\\*|\bN\b|NAME|LAYER|FIELD\\\.FIELD", ".+", re.escape(span)) for span in spans]
        return [name for name in names if not any(re.fullmatch(pattern, name) for pattern in patterns)]

    return missing


PLAIN = [
    "README.md",
    "docs/extending.md",
    "docs/files.md",
    "docs/learning.md",
    "docs/own-data.md",
    "docs/registration.md",
]


@pytest.mark.parametrize("name", PLAIN)
def test_a_page_that_needs_nothing_more(run_example, name):
    assert run_example(name)["result"].trusted


@pytest.mark.parametrize("package", ["", ".registration", ".io", ".output", ".view", ".ops", ".evaluation"])
def test_the_examples_of_the_reference(run_example, scene, pages, package):
    """Those that train, simulate or run a study take minutes as they stand."""
    section = pages["docs/reference.md"].text.split(f"\n## `navlib{package}`\n")[1].split("\n## ")[0]
    module = resolve_name(f"navlib{package}")
    names = {name: getattr(module, name) for name in getattr(module, "__all__", ())}
    names |= scene.names | {"navlib": navlib, "np": np, "pv": pv}
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    for example in re.findall(r"^```pycon\n(.*?)^```", section, re.MULTILINE | re.DOTALL):
        runner.run(doctest.DocTestParser().get_doctest(example, names, package, None, 0))
    assert runner.tries > runner.failures == 0


def test_no_page_with_code_is_left_out(page):
    tests = "".join(path.read_text(encoding="utf-8") for path in Path(__file__).parent.glob("test_*.py"))
    tested = PLAIN + re.findall(r'run_(?:example|page)\("([^"]+)"', tests)
    has_code = any(block.runs and (block.language == "python" or block.commands()) for block in page.blocks)
    assert page.name in tested or not has_code
    assert all(block.runs for block in page.blocks if block.language == "python")


def test_slicer(run_example, run, scene, stored):
    assert run("register", "patient.organ", "capture.ply", "--out", "result").status == 0
    assert run_example("docs/slicer.md")["before"] == pytest.approx(scene.centre, abs=0.1)
    record = json.loads(Path("result/registration.json").read_text(encoding="utf-8"))
    assert stored("Indexes", [*record, *record["files"], *record["targets"][0]]) == []
    assert stored("Indexes", json.loads(Path("slicer/export.json").read_text(encoding="utf-8"))) == []
    with np.load("patient.organ") as organ, np.load("result/registration.result") as result:
        assert stored("Organ", organ) == ["navlib_organ_version", "checksum"]
        assert stored("Result", set(result) - set(organ)) == ["navlib_result_version"]


def test_tracking_and_the_viewer(run_example, run, stored):
    run_example("docs/tracking.md")
    record = json.loads(Path("tracked/track.json").read_text(encoding="utf-8"))
    assert stored("Indexes", [*record, *record["frames"][0], *record["files"]]) == ["frame1", "frame2"]
    assert run("register", "patient.organ", "capture.ply", "--no-picture", "--out", "result").status == 0
    run_example("docs/viewer.md")
    for name in ("view", "overlay", "result", "mine"):
        assert np.asarray(Image.open(f"{name}.png")).std() > 5


def test_simulation_and_the_stored_cases(run_example, stored):
    names = run_example("docs/simulation.md")
    assert 0 < np.abs(names["moved"] - names["targets"]).max() < 100
    assert run_example("docs/formats.md")["surface"] == pytest.approx(names["cases"][0].surface, abs=1e-3)
    with np.load("cases/dataset.npz") as header, np.load("cases/cases/000000.npz") as case:
        assert stored("Data set", {*header, *case}) == ["checksum"]


def test_clusters(run_example):
    from dask.distributed import LocalCluster

    with LocalCluster(n_workers=1, threads_per_worker=1, processes=False, dashboard_address=None) as cluster:
        run_example("docs/clusters.md", scheduler_address=cluster.scheduler_address)
    assert len(list(Path("cases/cases").iterdir())) == 10


def test_operations(run_example, liver):
    import torch

    points = liver.solid.vertices
    prediction, target = torch.tensor(points[None, :100], requires_grad=True), torch.tensor(points[None, 100:200])
    names = run_example("docs/operations.md", query=points[:5], points=points, prediction=prediction, target=target)
    assert names["indices"].shape == (5, 12) and prediction.grad.abs().sum() > 0


def test_training(run_example, short_training, stored):
    from safetensors import safe_open

    run_example("docs/training.md")
    with safe_open("liver.safetensors", "np") as file:
        record = json.loads(file.metadata()["record"])
        assert stored("Weights", [*file.metadata(), *file.keys(), *record]) == []
    assert stored("Weights", [key for part in record.values() for key in part]) == []
    with np.load("liver_anchored.npz") as arrays:
        assert stored("Anchored completer", arrays) == ["navlib_completer_version", "checksum"]


def test_completion(run_example, network, liver):
    whole = run_example("docs/completion.md")["whole"]
    assert navlib.evaluation.chamfer_l1(whole, liver.solid.vertices + SHIFT) < 5


def test_comparison(run_example, network, stored):
    assert {row.method for row in run_example("docs/comparison.md")["results"].summaries} == {"elastic", "icp", "cpd"}
    assert stored("Studies", [path.name + "/" * path.is_dir() for path in Path("study").iterdir()]) == []


def test_the_versions_of_the_formats(pages):
    rows = re.findall(r"^\| \[(.+?)\]\S+ \| (\d+) \|", pages["docs/formats.md"].text, re.MULTILINE)
    homes = {
        "organ": "model.storage.FORMAT.version",
        "result": "registration.saving.FORMAT.version",
        "anchored completer": "completion.anchored.completer.FORMAT.version",
        "weights": "completion.weights.VERSION",
        "data set": "simulation.dataset.VERSION",
        "index": "registration.saving.INDEX_VERSION",
        "registration study": "evaluation.registration.store.VERSION",
        "completion study": "evaluation.completion.study.VERSION",
        "live report": "streaming.replies.VERSION",
    }
    assert dict(rows) == {name: str(resolve_name(f"navlib.{home}")) for name, home in homes.items()}
