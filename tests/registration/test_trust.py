import numpy as np
import pytest
import pyvista as pv

import navlib
from navlib.simulation.sampling import sample_surface


def test_a_good_view_is_trusted(result):
    assert (result.trusted, result.reason) == (True, "")


@pytest.mark.parametrize("seed", range(4))
def test_a_mirrored_organ_is_not(liver, operate, seed):
    assert not navlib.register(liver, operate(seed).cloud * (-1, 1, 1)).trusted


@pytest.mark.parametrize("seed", range(4))
def test_a_capture_a_tenth_too_large_is_not(liver, operate, seed):
    cloud = operate(seed, visible=0.45).cloud
    small, right, large = (navlib.register(liver, scale * cloud) for scale in (0.9, 1, 1.1))
    assert right.trusted and not large.trusted
    assert small.diagnostics.oversize < right.diagnostics.oversize < large.diagnostics.oversize


def test_a_whole_surface_may_differ_in_size_as_segmentations_do(liver):
    points = sample_surface(liver.solid.vertices, liver.solid.faces, 4000, 0)[0]
    assert navlib.register(liver, 1.008 * points).trusted
    assert "larger than this organ" in navlib.register(liver, 1.04 * points).reason
    assert "smaller than this organ" in navlib.register(liver, 0.96 * points).reason


@pytest.mark.parametrize("seed", range(6))
def test_fault_ambiguous_patch_of_50_mm_is_not(liver, seed):
    points = sample_surface(liver.solid.vertices, liver.solid.faces, 50_000, seed)[0]
    result = navlib.register(liver, points[np.linalg.norm(points - points[0], axis=1) < 25])
    assert not result.trusted
    assert "landmarks" in result.reason


@pytest.mark.parametrize("size", [30, 60, 90, 150])
@pytest.mark.parametrize("shape", ["sphere", "dome", "plane", "line", "fog"])
def test_fault_matches_nowhere_what_is_no_organ_is_not(liver, shape, size):
    fog = np.random.default_rng(size).normal(size=(3000, 3))
    sphere = fog / np.linalg.norm(fog, axis=1, keepdims=True)
    plane = pv.Plane(i_resolution=50, j_resolution=50).points * 2
    cloud = {"sphere": sphere, "dome": sphere[fog[:, 2] > 0], "plane": plane, "line": fog * (1, 0, 0), "fog": fog}
    assert not navlib.register(liver, size * cloud[shape]).trusted


def test_landmarks_that_disagree_with_the_surface_are_not(liver, case):
    pairs = np.stack([case.targets[:4], case.truth(case.targets[4:8])], axis=1)
    assert "landmarks lie" in navlib.register(liver, case.cloud, landmarks=pairs).reason


def test_landmarks_earn_trust_for_a_small_view(liver, operate):
    case = operate(visible=0.08)
    pairs = np.stack([case.targets[:6], case.truth(case.targets[:6])], axis=1)
    assert not navlib.register(liver, case.cloud).trusted
    assert navlib.register(liver, case.cloud, landmarks=pairs).trusted
