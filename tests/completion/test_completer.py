import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from navlib import NavlibError, completion, evaluation
from navlib.completion import weights
from navlib.completion.accuracy import Accuracy
from navlib.completion.data.augmentation import depth_view
from navlib.completion.data.examples import Examples
from navlib.io import Convention, read_cloud
from navlib.io.clouds import read_points
from navlib.simulation.sampling import random_pose


@pytest.fixture(scope="module")
def model(vessel_weights):
    return completion.load(vessel_weights, "cpu")


@pytest.fixture(scope="module")
def cloud(vessels):
    return depth_view(vessels.split("test")[0](), 0, 0, 512)


def test_the_completion_moves_with_the_cloud(model, cloud):
    turn, shift = random_pose(1)[:3, :3], np.array([300.0, -40.0, 7.0])
    assert evaluation.chamfer_l1(model.complete(cloud @ turn.T + shift), model.complete(cloud) @ turn.T + shift) < 1e-3


def test_inference_gives_the_network_what_training_does(model, vessels):
    blueprint, shape, given = model.blueprint, vessels.split("test")[0](), []
    examples = Examples([shape], vessels.augmentation, blueprint.frame, 128, 256, 1, (0,), blueprint.scale)
    with model.network.register_forward_pre_hook(lambda _, inputs: given.append(inputs[0][0].numpy())):
        for view in range(8):
            model.complete(depth_view(shape, 0, view, 128))
    assert sum(np.array_equal(examples[0][0], points) for points in given) == 1


@pytest.mark.parametrize("count", [20, 200_000])
def test_any_number_of_points_with_gaps(model, cloud, count):
    rng = np.random.default_rng(0)
    points = np.vstack([rng.choice(cloud, count) + rng.normal(0, 0.02, (count, 3)), np.full((3, 3), np.nan)])
    completed = model.complete(points)
    assert completed.shape == (256, 3)
    assert evaluation.chamfer_l1(completed, cloud) < 2


def test_pixels_left_at_the_origin_are_ignored(model, cloud):
    far = cloud + 300
    np.testing.assert_allclose(model.complete(np.vstack([far, np.zeros((1000, 3))])), model.complete(far))


def test_threads_may_share_a_model(model, cloud):
    clouds = [cloud[start:] for start in range(8)]
    with ThreadPoolExecutor(2) as pool:
        np.testing.assert_array_equal(list(pool.map(model.complete, clouds)), list(map(model.complete, clouds)))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda cloud: cloud / 1000, "units"),
        (lambda cloud: cloud / 10, "units"),
        (lambda cloud: cloud * 10, "units"),
        (lambda cloud: cloud[:0], "0 distinct points"),
        (lambda cloud: cloud[[0, 1, 2] * 100], "3 distinct points"),
        (lambda cloud: cloud[:, :2], "shape"),
    ],
)
def test_an_unfit_cloud_is_refused(model, cloud, spoil, message):
    with pytest.raises(NavlibError, match=message):
        model.complete(spoil(cloud))


def test_the_released_weights_give_their_released_answer():
    path = Path(completion.__file__).parents[1] / "demo" / "weights" / "vessel_msenet.safetensors"
    assert "accuracy" not in weights.read_tensors(path, weights.WEIGHTS)[1], "it is no longer of version 1"
    along, around = np.random.default_rng(0).uniform(-1, 1, (2, 900))
    tube = np.column_stack(
        [10 * along, 1.5 * np.sin(1.3 * around) + 3 * along**2 + along**3, 1.5 * np.cos(1.3 * around)]
    )
    guess = completion.load(path, "cpu").completion(SimpleNamespace(rigid=np.eye(4)), tube)
    released = [[-9.0586, -1.1494, -1.1824], [0.4152, 1.2783, 0.0904], [9.2859, 3.5402, 1.4434]]
    np.testing.assert_allclose(np.quantile(guess.points, (0.05, 0.5, 0.95), axis=0), released, atol=0.02)
    assert guess.errors.shape == (2048,) and (guess.errors > 0.2).all() and (guess.errors < 1).all()


def test_expected_errors_recover_a_known_law():
    """The truth is a line, seen at its start. The completion strays from it by a tenth of the way along."""
    rng, along = np.random.default_rng(0), np.linspace(0, 100, 20_000)[:, None]
    truth = along * [1, 0, 0]
    accuracy = Accuracy.measured([(truth[:1], truth + rng.normal(0, along / 10) * [0, 1, 0], truth)])
    assert accuracy.expected(np.array([[20.0, 0, 0], [80, 0, 0]]), truth[:1]) == pytest.approx([2, 8], rel=0.06)


def test_corrupt_foreign_and_newer_files_are_refused(vessel_weights, tmp_path, monkeypatch):
    path, content = tmp_path / "bad.safetensors", vessel_weights.read_bytes()
    tensors, record = weights.read_tensors(vessel_weights, weights.WEIGHTS)

    def newer():
        with monkeypatch.context() as patch:
            patch.setattr(weights, "VERSION", weights.VERSION + 1)
            weights.write_tensors(path, weights.WEIGHTS, tensors, record)

    for write, message in [
        (lambda: None, "no such file"),
        (lambda: path.write_bytes(content[:-100]), "cut short"),
        (lambda: path.write_bytes(content[:-9] + bytes([content[-9] ^ 1]) + content[-8:]), "checksum"),
        (lambda: torch.save({"weight": torch.ones(2)}, path), "not a whole safetensors"),
        (lambda: save_file({"weight": torch.ones(2)}, path), "not navlib's"),
        (lambda: weights.write_tensors(path, weights.WEIGHTS, {}, record), "damaged"),
        (newer, "Upgrade navlib"),
    ]:
        write()
        with pytest.raises(NavlibError, match=rf"bad\.safetensors: .*{message}"):
            completion.load(path)


@pytest.mark.parametrize("name", ["out.ply", "out.vtp", "out.vtk", "out.npy", "out.csv"])
def test_the_command_answers_in_the_callers_units_and_axes(run, model, vessel_weights, cloud, name):
    np.save("in.npy", cloud * [-1e-3, -1e-3, 1e-3])
    assert run("complete", vessel_weights, "in.npy", name, "--units", "m", "--space", "RAS").status == 0
    assert evaluation.chamfer_l1(read_cloud(name, units="m", space="RAS"), model.complete(cloud)) < 1e-3


@pytest.mark.parametrize(
    ("name", "units", "space"), [("a.csv", "m", "RAS"), ("a.ply", "mm", "RAS"), ("a.npy", "mm", "LPS")]
)
def test_the_command_answers_as_its_input_states_where_it_can_say_so(
    run, model, vessel_weights, cloud, name, units, space
):
    np.savetxt("in.csv", (cloud + 50) * [-1e-3, -1e-3, 1e-3], delimiter=",", header="r (m),a (m),s (m)", comments="")
    assert run("complete", vessel_weights, "in.csv", name).status == 0
    assert read_points(Path(name), None, None)[1] == Convention(units, space)
    assert evaluation.chamfer_l1(read_cloud(name), model.complete(cloud + 50)) < 1e-3


def test_a_model_loads_after_a_picture_was_drawn(vessel_weights):
    draw = "import pyvista as pv; p = pv.Plotter(off_screen=True); p.add_mesh(pv.Sphere()); p.screenshot()"
    script = f"{draw}; import sys; from navlib import completion; completion.load(sys.argv[1])"
    assert subprocess.run([sys.executable, "-c", script, vessel_weights]).returncode == 0


def test_the_command_keeps_its_input(run, vessel_weights, cloud):
    np.save("in.npy", cloud)
    done = run("complete", vessel_weights, "in.npy", "./in.npy")
    assert (done.status, "replace an input" in done.err) == (1, True)
    np.testing.assert_array_equal(np.load("in.npy"), cloud)


def test_help_needs_no_torch_and_a_missing_extra_says_how_to_install_it():
    script = "import sys; sys.modules['torch'] = None; from navlib.cli import main; main()"

    def without_torch(*words):
        return subprocess.run([sys.executable, "-c", script, *words], capture_output=True, text=True)

    assert without_torch("train", "--help").returncode == 0
    done = without_torch("train", "data", "--network", "pcn", "--out", "a.safetensors")
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "[completion] extra, run: " in done.stderr
