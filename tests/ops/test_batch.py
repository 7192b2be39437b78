import gc
import subprocess
import sys
import weakref

import numpy as np
import pytest

from navlib import NavlibError, ops
from navlib.ops import batch, cpu

OPERATIONS = {
    "chamfer": lambda points: ops.chamfer(np.ones((4, 3)), points),
    "density": lambda points: ops.minimum_density_points(points, 1, 1.0),
    "emd": lambda points: ops.emd(points, np.ones((4, 3))),
    "emd_loss": lambda points: ops.emd_loss(points, np.ones((4, 3))),
    "expansion": lambda points: ops.expansion_penalty(points, 2),
    "farthest": lambda points: ops.farthest_points(points, 1),
    "knn": lambda points: ops.knn(points, np.ones((4, 3)), 1),
    "tree": ops.spanning_tree,
}


@pytest.mark.parametrize("operation", OPERATIONS)
def test_bad_clouds_are_refused(operation):
    spoiled = [np.where(np.eye(4, 3), value, 0) for value in (np.nan, -np.inf, 1e30)]
    for points, message in [
        *((points, "NaN, infinity") for points in spoiled),
        (np.zeros((0, 3)), "empty"),
        (np.zeros((0, 4, 3)), "empty"),
        (np.zeros(3), "shape"),
        (np.zeros((3, 4)), "shape"),
        ([[1, 2, 3], [1, 2]], "different lengths"),
        ("liver.ply", "real numbers"),
        (None, "real numbers"),
    ]:
        with pytest.raises(NavlibError, match=message):
            OPERATIONS[operation](points)


def test_unlike_clouds_are_refused(torch):
    with pytest.raises(NavlibError, match="a numpy array and a tensor on cpu"):
        ops.chamfer(np.zeros((4, 3)), torch.zeros(4, 3))
    for shape in [(4, 3), (3, 4, 3)]:
        with pytest.raises(NavlibError, match="Only their numbers of points"):
            ops.chamfer(np.zeros((2, 4, 3)), np.zeros(shape))


def test_any_layout_of_the_same_numbers_gives_the_same_result(random):
    a, b = random.integers(0, 100, (2, 50, 3))
    expected = ops.chamfer(a.astype(float), b.astype(float))
    for same in (a.tolist(), a.astype(np.uint8), a.astype(">f8"), a.astype("f4"), np.asfortranarray(a, float)):
        assert ops.chamfer(same, b) == expected


def test_half_precision_is_computed_in_single_and_gets_its_gradient(torch, leaf):
    half, b = leaf(2, 9, 3).detach().bfloat16().requires_grad_(), leaf(2, 9, 3).float()
    full = half.detach().float().requires_grad_()
    with torch.autocast("cpu"):
        loss = ops.chamfer(half, b)
    assert torch.equal(loss, ops.chamfer(full, b))
    gradients = torch.autograd.grad((loss + ops.chamfer(full, b)).sum(), (half, full))
    assert torch.equal(gradients[0], gradients[1].bfloat16())


def test_a_cloud_changed_before_the_backward_pass_is_noticed(leaf):
    a = 2 * leaf(5, 3)
    loss = ops.chamfer(a, leaf(5, 3))
    a += 1
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()


def test_a_dropped_result_frees_its_clouds_without_the_garbage_collector(leaf):
    a = leaf(5, 3)
    alive = weakref.ref(a)
    gc.disable()
    try:
        ops.knn(a, a, 2)
        del a
        assert alive() is None
    finally:
        gc.enable()


def test_other_devices_and_cuda_without_triton_use_the_cpu_kernels(torch, monkeypatch):
    choose = batch.kernels_for.__wrapped__
    assert choose(torch.device("mps")) is cpu
    monkeypatch.setitem(sys.modules, "navlib.cuda", None)
    with pytest.warns(UserWarning, match="will run on the CPU"):
        assert choose(torch.device("cuda")) is cpu


def test_arrays_load_no_heavy_library():
    script = """
import sys, numpy
from navlib import ops
from navlib.evaluation import metrics
points = numpy.eye(3)
ops.knn(points, points, 2), ops.farthest_points(points, 2)
metrics.emd(points, points), metrics.chamfer_l1(points, points)
assert not {"torch", "triton", "pyvista", "vtkmodules", "igl", "scipy.spatial"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
