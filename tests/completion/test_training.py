import csv
import itertools
import os
import signal
import subprocess
import sys
import time
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch

from navlib import NavlibError, completion
from navlib.completion import Augmentation, Budget, Hardware, Settings
from navlib.completion.training.progress import Progress

TINY = Settings("pcn", points=(64, 256), budget=Budget(samples=160))


def command(data, out, *options):
    words = ["train", data, "--network", "pcn", "--points", 64, 256, "--out", out, *options]
    return [sys.executable, "-m", "navlib.cli", *map(str, words)]


def weights(path):
    return completion.load(path, "cpu").network.state_dict()


def test_training_learns_and_leaves_weights_and_curves(run, intra, tmp_path):
    done = run(*command(intra, "a.safetensors", "--samples", 800)[3:])
    assert done.status == 0, done
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.curves.csv", "a.curves.png", "a.safetensors"]
    with (tmp_path / "a.curves.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert (len(rows), rows[-1]["samples"]) == (20, "800")
    assert float(rows[-1]["validation_chamfer_mm"]) < 0.8 * float(rows[0]["validation_chamfer_mm"])


@pytest.mark.skipif(torch.cuda.is_available(), reason="a GPU sums gradients in any order")
def test_a_killed_run_resumes_to_the_same_weights(intra, vessels, tmp_path):
    out, settings = tmp_path / "killed.safetensors", replace(TINY, budget=Budget(samples=400))
    checkpoint = tmp_path / "killed.unfinished" / "checkpoint.safetensors"
    with subprocess.Popen(command(intra, out, "--samples", 400), env=os.environ | {"OMP_NUM_THREADS": "1"}) as process:
        while not checkpoint.exists() and process.poll() is None:
            time.sleep(0.02)
        process.kill()
    assert (process.returncode, out.exists()) == (-signal.SIGKILL, False)
    with pytest.raises(NavlibError, match="unfinished run with seed 0"):
        completion.train(vessels, out, replace(settings, seed=1))
    stopped = completion.weights.read_tensors(checkpoint, completion.weights.CHECKPOINT)[1]["history"]

    assert completion.train(vessels, out, settings)["history"][: len(stopped)] == stopped, "it began again"
    completion.train(vessels, tmp_path / "whole.safetensors", settings)
    torch.testing.assert_close(weights(out), weights(tmp_path / "whole.safetensors"), atol=0, rtol=0)
    assert not checkpoint.parent.exists()


@pytest.mark.skipif(sys.platform != "linux", reason="names the loopback interface")
def test_two_processes_share_the_budget(intra, tmp_path):
    loopback = {"MASTER_ADDR": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""}
    words = command(intra, tmp_path / "two.safetensors", "--samples", 64, "--devices", 2, "--batch", 4)
    done = subprocess.run(words, env=os.environ | loopback, capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stdout.count("Trained on 64 samples")) == (0, 1), done.stderr
    history = completion.load(tmp_path / "two.safetensors").training["history"]
    assert [row["samples"] for row in history] == list(range(8, 65, 8))


def test_a_time_budget_mixed_precision_and_a_loader_process(vessels, tmp_path):
    settings = replace(TINY, budget=Budget(minutes=0.002))
    record = completion.train(vessels, tmp_path / "a.safetensors", settings, Hardware(precision="bf16", workers=1))
    assert record["seconds"] >= 0.12
    assert all(row["seconds"] < 0.12 for row in record["history"][:-1])


@pytest.mark.skipif(torch.cuda.is_available(), reason="a GPU's steps go by the clock")
def test_waiting_for_a_core_spends_no_budget(vessels, tmp_path, monkeypatch):
    wall, cpu = itertools.count(0, 100), itertools.count()
    clocks = SimpleNamespace(perf_counter=lambda: next(wall), process_time=lambda: next(cpu))
    monkeypatch.setattr("navlib.completion.training.loop.time", clocks)
    record = completion.train(vessels, tmp_path / "a.safetensors", replace(TINY, budget=Budget(minutes=0.05)))
    assert (record["samples"], record["seconds"]) == (24, 3)


def test_mixed_precision_leaves_the_input_cloud_whole(vessels, tmp_path, monkeypatch):
    seen, forward = set(), completion.NETWORKS["pcn"].forward

    def spy(network, partial):
        seen.add((partial.dtype, torch.is_autocast_enabled(partial.device.type)))
        return forward(network, partial)

    monkeypatch.setattr(completion.NETWORKS["pcn"], "forward", spy)
    settings = replace(TINY, budget=Budget(samples=8))
    completion.train(vessels, tmp_path / "a.safetensors", settings, Hardware(precision="bf16"))
    assert seen == {(torch.float32, True), (torch.float32, False)}  # in training, and in validation


def test_a_stray_checkpoint_is_not_read_under_slurm(vessels, tmp_path, monkeypatch):
    """Lightning's Trainer would unpickle this file from the working folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", os.environ | {"SLURM_NTASKS": "1", "SLURM_JOB_NAME": "job"})
    (tmp_path / "hpc_ckpt_1.ckpt").write_bytes(b"another job's")
    assert completion.train(vessels, "a.safetensors", replace(TINY, budget=Budget(samples=8)))["samples"] == 8


def test_a_finished_model_is_kept(vessels, tmp_path, monkeypatch):
    out, settings = tmp_path / "a.safetensors", replace(TINY, budget=Budget(samples=8))
    record, content = completion.train(vessels, out, settings), out.read_bytes()
    with monkeypatch.context() as patch:
        patch.delattr(Progress, "resume")
        assert completion.train(vessels, out, settings) == record
    with pytest.raises(NavlibError, match="trained with seed 0, which is kept"):
        completion.train(vessels, out, replace(settings, seed=1))
    assert out.read_bytes() == content
    completion.train(vessels, out, replace(settings, seed=1), overwrite=True)
    assert out.read_bytes() != content

    out.write_bytes(b"somebody else's")
    with pytest.raises(NavlibError, match="is kept"):
        completion.train(vessels, out, settings, overwrite=True)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"network": "pointnet"}, "Choose from: foldingnet"),
        ({"without": ("multi-scope",)}, "no ablations"),
        ({"batch": 1}, "2 or more"),
        ({"frame": "search"}, "needs simulations"),
        ({"augmentation": Augmentation("stored")}, "no stored partial"),
        ({"augmentation": Augmentation(visible=(0.2, 0.3))}, "views='crop'"),
    ],
)
def test_bad_settings_are_named_and_leave_nothing(vessels, tmp_path, change, message):
    with pytest.raises(NavlibError, match=message):
        completion.train(vessels, tmp_path / "a.safetensors", replace(TINY, **change))
    assert not any(tmp_path.iterdir())
