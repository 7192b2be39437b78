"""Completers of one patient's liver."""

import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import pyvista as pv
import torch

import navlib
from navlib import NavlibError, completion, evaluation, poses
from navlib.completion import weights
from navlib.completion.data.datasets import open_shapes
from navlib.completion.data.examples import Examples
from navlib.completion.data.searches import search_examples
from navlib.completion.pose_search import centred, search
from navlib.simulation.sampling import random_pose, sample_surface, unit
from navlib.simulation.sensors import Sensor, capture


@pytest.fixture(scope="module")
def liver_weights(simulations, tmp_path_factory):
    """Trained as on a GPU server, which lacks the mesh libraries."""
    out = tmp_path_factory.mktemp("patient") / "liver.safetensors"
    absent = "dict.fromkeys(['pyvista', 'vtk', 'vtkmodules', 'igl', 'open3d', 'SimpleITK'])"
    script = f"import sys; sys.modules.update({absent}); from navlib.cli import main; main()"
    words = [
        "train",
        simulations.folder,
        "--network",
        "adapointr",
        "--samples",
        "480",
        "--searches",
        "48",
        "--out",
        out,
    ]
    scratch = {"TMPDIR": str(out.parent)}
    done = subprocess.run(
        [sys.executable, "-c", script, *words], env=os.environ | scratch, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert not list(out.parent.rglob("*EdgeConv*")), "torch-geometric left a file behind"
    return out


@pytest.fixture(scope="module")
def model(liver_weights):
    return completion.load(liver_weights)


@pytest.fixture(scope="module")
def held_out(simulations):
    """A capture, and the true surface, in the model's frame."""
    case = simulations[simulations.split("test")[0]]
    cloud = capture(case.surface, simulations.faces, Sensor(visible=0.45, pose="none"), 0, case.front).cloud
    return cloud, sample_surface(case.surface, simulations.faces, 8192, 0)[0]


def test_a_network_behind_the_search_works_in_any_pose(model, held_out):
    cloud, truth = held_out
    upright = evaluation.chamfer_l1(model.complete(cloud), truth)
    assert upright < 0.7 * evaluation.chamfer_l1(cloud, truth)
    for seed in range(2):
        pose = random_pose(seed, shift=400)
        turned = evaluation.chamfer_l1(model.complete(poses.apply(pose, cloud)), poses.apply(pose, truth))
        assert turned == pytest.approx(upright, rel=0.05)


@pytest.fixture(scope="module")
def posed(liver, held_out):
    """The capture in some pose, its registration to the organ as a user prepares it, and that pose."""
    pose = random_pose(3, shift=400)
    cloud = poses.apply(pose, held_out[0])
    return cloud, navlib.register(liver, cloud, completer=None), pose


def test_a_completion_knows_its_error_and_builds_no_organ(liver_weights, simulations, posed, monkeypatch):
    cloud, result, pose = posed
    monkeypatch.delattr("navlib.completion.stored_organ.organ_of_surface")
    guess = completion.load(liver_weights).completion(result, cloud)
    true = poses.apply(pose, simulations[simulations.split("test")[0]].surface)
    errors = evaluation.surface_distances(guess.points, true, simulations.faces)
    assert 0.5 < np.sqrt(np.mean((errors / guess.errors) ** 2)) < 1.5
    assert liver_weights.stat().st_size < 5e6


def test_an_untrusted_pose_widens_the_errors(model, posed):
    cloud, result, _ = posed
    sure, unsure = (model.completion(replace(result, reason=reason), cloud).errors for reason in ("", "In doubt."))
    assert (unsure > sure).all()


def test_clutter_off_the_organ_does_not_reach_the_network(model, posed):
    cloud, result, _ = posed
    clean = model.completion(result, cloud).points
    np.testing.assert_array_equal(model.completion(result, np.vstack([cloud, cloud + 300])).points, clean)


def test_only_the_same_organ_in_the_same_place_is_accepted(model, liver, posed):
    vertices, faces = liver.solid.vertices, liver.solid.faces
    assert model.patient.matches(navlib.prepare(pv.PolyData.from_regular_faces(vertices, faces)))
    for other in (vertices + 4, (vertices - liver.centre) * 1.05 + liver.centre, vertices * [-1, -1, 1]):
        result = SimpleNamespace(organ=replace(liver, solid=replace(liver.solid, vertices=other)))
        with pytest.raises(NavlibError, match="another organ"):
            model.completion(result, posed[0])


def test_a_version_1_file_with_its_whole_organ_opens(model, liver_weights, posed, tmp_path, monkeypatch):
    tensors, record = weights.read_tensors(liver_weights, weights.WEIGHTS)
    del record["accuracy"]
    model.organ.save(tmp_path / "liver.organ")
    tensors = weights.prefixed("network", weights.under("network", tensors))
    tensors["organ"] = torch.from_numpy(np.fromfile(tmp_path / "liver.organ", np.uint8))
    with monkeypatch.context() as patch:
        patch.setattr(weights, "VERSION", 1)
        weights.write_tensors(tmp_path / "old.safetensors", weights.WEIGHTS, tensors, record)
    monkeypatch.delattr("navlib.completion.stored_organ.organ_of_surface")
    old, (cloud, result, _) = completion.load(tmp_path / "old.safetensors"), posed
    np.testing.assert_array_equal(old.organ.modes.shapes, model.organ.modes.shapes)
    np.testing.assert_allclose(old.completion(result, cloud).points, model.completion(result, cloud).points)


def test_the_elastic_completer_beats_a_rigid_one(model, held_out):
    organ, pose = model.organ, random_pose(0, shift=400)
    cloud, truth = (poses.apply(pose, points) for points in held_out)
    rigid = poses.apply(search(organ, cloud).rigid, organ.samples.points[:8192])
    completed = completion.ElasticCompleter(organ).complete(cloud)
    assert evaluation.chamfer_l1(completed, truth) < 0.9 * evaluation.chamfer_l1(rigid, truth)


def test_the_organ_from_stored_data_has_the_surfaces_volume(model):
    solid = model.organ.solid
    assert solid.occupancy.sum() * solid.spacing**3 == pytest.approx(solid.volume, rel=0.02)


def test_training_poses_are_the_searchs_own_and_are_kept(model, simulations, tmp_path, monkeypatch):
    shapes, organ = open_shapes(simulations.folder), model.organ
    examples = Examples(
        shapes.split("train"), completion.Augmentation("crop", (0.5, 0.5)), "search", 512, 2048, 1, (0,)
    )
    searched = search_examples(examples, organ, 2, 0, tmp_path).searched
    for number, pose in enumerate(searched.poses):
        centre = organ.centre
        probes = organ.probes - centre
        true = poses.apply(centred(simulations[number].rigid, centre), probes)
        found = poses.apply(centred(search(organ, searched.clouds[number].astype(float)).rigid, centre), probes)
        assert evaluation.target_registration_error(poses.apply(pose, probes), found) < 1
        assert 0.01 < evaluation.target_registration_error(poses.apply(pose, probes), true) < 10
    monkeypatch.delattr("navlib.completion.data.searches.search")
    np.testing.assert_array_equal(search_examples(examples, organ, 2, 0, tmp_path).searched.poses, searched.poses)


def test_something_else_is_not_passed_off_as_the_liver(run, model, liver_weights):
    ball = 55 * unit(np.random.default_rng(0).normal(size=(3000, 3)))
    for completer in (model, completion.ElasticCompleter(model.organ)):
        with pytest.raises(NavlibError, match="not trusted"):
            completer.complete(ball)
    np.save("ball.npy", ball)
    model.organ.save("liver.organ")
    for number, source in enumerate((liver_weights, "liver.organ")):
        assert run("complete", source, "ball.npy", f"{number}.npy").status == 3
        assert Path(f"UNTRUSTED_{number}.npy").exists() and not Path(f"{number}.npy").exists()
