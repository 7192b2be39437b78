"""What holds without a completer holds with each kind."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from importlib.resources import files

import numpy as np
import pytest

import navlib
from navlib import completion, poses
from navlib.simulation.sampling import random_pose

WEIGHTS = files("navlib.demo") / "weights"
LOADERS = {
    "elastic": lambda: "elastic",
    "anchored": lambda: completion.AnchoredCompleter.load(WEIGHTS / "liver_anchored.npz"),
    "msenet": lambda: completion.load(WEIGHTS / "liver_msenet.safetensors"),
    "adapointr": lambda: completion.load(WEIGHTS / "liver_adapointr.safetensors"),
}


@pytest.fixture(scope="module", params=LOADERS)
def completer(request):
    return LOADERS[request.param]()


def test_two_threads_on_a_cold_organ_give_what_one_does(liver, case, completer):
    organ, clouds = replace(liver), [case.cloud, case.cloud[::2] + 50]
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(lambda cloud: navlib.register(organ, cloud, completer=completer), clouds))
    for cloud, result in zip(clouds, results, strict=True):
        alone = navlib.register(liver, cloud, completer=completer)
        np.testing.assert_array_equal(result.warp(case.targets), alone.warp(case.targets))


def test_the_result_moves_with_the_capture_in_any_order_and_unwarps(liver, case, completer):
    motion, still = random_pose(3, shift=1000), navlib.register(liver, case.cloud, completer=completer)
    cloud = np.random.default_rng(0).permutation(poses.apply(motion, case.cloud))
    moved = navlib.register(liver, cloud, completer=completer)
    assert np.abs(moved.warp(case.targets) - poses.apply(motion, still.warp(case.targets))).max() < 0.1
    np.testing.assert_allclose(moved.unwarp(moved.warp(case.targets)), case.targets, atol=1e-4)


def test_an_undeformed_patch_moves_nothing(liver, case, completer):
    patch = liver.solid.vertices[liver.solid.normals[:, 1] < -0.3]
    result = navlib.register(liver, patch, completer=completer)
    assert result.trusted
    assert np.linalg.norm(result.warp(case.targets) - case.targets, axis=1).mean() < 0.5
