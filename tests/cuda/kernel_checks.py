"""Each Triton kernel against the CPU result, through the public functions.

They run on a GPU where there is one, and otherwise in Triton's interpreter. That has to be chosen before Triton is
imported, so they need a process of their own. They use unittest, since GPU servers may lack pytest:

    python -m tests.cuda.kernel_checks
"""

import os
import unittest
from contextlib import nullcontext
from importlib import import_module
from unittest import mock

import torch
from torch.testing import assert_close

from navlib import NavlibError, ops
from navlib.ops import batch, cpu

ON_GPU = torch.cuda.is_available() and os.environ.get("TRITON_INTERPRET") != "1"
DEVICE = torch.device("cuda" if ON_GPU else "cpu")
needs_gpu = unittest.skipUnless(ON_GPU, "needs a GPU")


def triton_for_cpu_tensors():
    return mock.patch.object(batch, "kernels_for", lambda device: import_module("navlib.cuda"))


def clouds(*shape, dtype=torch.float32):
    return torch.rand(shape, dtype=dtype, generator=torch.Generator().manual_seed(sum(shape)))


def lattice(side):
    """Exact ties everywhere, and every point twice."""
    return torch.cartesian_prod(*3 * [torch.arange(float(side))]).repeat(2, 1)[None]


def results(operation, inputs, device):
    """What an operation returns, then the gradients of an unevenly weighted sum of it."""
    inputs = [cloud.to(device, copy=True).requires_grad_() for cloud in inputs]
    outputs = operation(*inputs)
    outputs = list(outputs) if isinstance(outputs, tuple) else [outputs]
    assert all(output.device == inputs[0].device for output in outputs)
    if outputs[0].requires_grad:
        outputs += torch.autograd.grad(outputs[0], inputs, 1 + clouds(*outputs[0].shape).to(outputs[0]))
    return [output.detach().cpu() for output in outputs]


def on_triton(operation, *inputs):
    with nullcontext() if ON_GPU else triton_for_cpu_tensors():
        assert batch.kernels_for(DEVICE) is not cpu, "Triton does not run here"
        return results(operation, inputs, DEVICE)


def same_as_cpu(operation, *inputs):
    assert_close(on_triton(operation, *inputs), results(operation, inputs, "cpu"))


class Neighbours(unittest.TestCase):
    def test_sizes_that_fill_no_tile(self):
        for count, others, k in [(1, 1, 1), (33, 131, 1), (35, 140, 5), (3, 9, 9)]:
            with self.subTest(count=count, others=others, k=k):
                same_as_cpu(lambda a, b, k=k: ops.knn(a, b, k), clouds(2, count, 3), clouds(2, others, 3))

    def test_feature_space(self):
        same_as_cpu(lambda a, b: ops.knn(a, b, 3), clouds(2, 20, 7), clouds(2, 70, 7))

    def test_double_precision(self):
        for k in (1, 4):
            same_as_cpu(lambda a, b, k=k: ops.knn(a, b, k), clouds(9, 3).double(), clouds(20, 3).double())

    def test_ties_across_several_passes(self):
        points = lattice(4)
        distances, indices, *_ = on_triton(lambda a, b: ops.knn(a, b, 70), points[:, :5], points)
        expected = (points[:, :5, None] - points[:, None]).norm(dim=-1).sort(stable=True)
        assert_close(distances, expected.values[..., :70])
        assert_close(indices, expected.indices[..., :70])


class Chamfer(unittest.TestCase):
    def test_forward_and_backward(self):
        for norm in (1, 2):
            same_as_cpu(lambda a, b, norm=norm: ops.chamfer(a, b, norm), clouds(2, 70, 3), clouds(2, 270, 3))

    def test_equal_clouds_have_zero_gradient(self):
        for result in on_triton(ops.chamfer, lattice(2), lattice(2)):
            assert not result.any()

    def test_nan_is_refused(self):
        with self.assertRaisesRegex(NavlibError, "NaN"):
            on_triton(ops.chamfer, clouds(4, 3), clouds(4, 3) * torch.nan)


class Sampling(unittest.TestCase):
    def test_farthest_points(self):
        for points, count in [(clouds(2, 100, 3), 30), (clouds(1, 4500, 3), 8), (lattice(3), 54), (clouds(1, 3), 1)]:
            same_as_cpu(lambda points, count=count: ops.farthest_points(points, count), points)

    def test_minimum_density_points(self):
        for size in (90, 4500):
            weights = 1 + clouds(size)
            same_as_cpu(lambda p, w=weights: ops.minimum_density_points(p, 25, [0.03, 0.1], w), clouds(2, size, 3))


class Trees(unittest.TestCase):
    def test_spanning_tree(self):
        for points in (clouds(2, 70, 3), lattice(2), clouds(1, 3)):
            same_as_cpu(ops.spanning_tree, points)

    def test_expansion_penalty(self):
        same_as_cpu(lambda points: ops.expansion_penalty(points, 20), clouds(2, 40, 3))


class Auction(unittest.TestCase):
    def test_emd_loss(self):
        for shape, rounds in [((2, 37, 3), 12), ((1, 135, 3), 3), ((2, 3), 2)]:
            same_as_cpu(
                lambda a, b, rounds=rounds: ops.emd_loss(a, b, rounds=rounds), clouds(*shape) ** 2, clouds(*shape)
            )

    def test_copies_of_one_bidder(self):
        same_as_cpu(lambda a, b: ops.emd_loss(a, b, rounds=6), torch.zeros(10, 3), clouds(10, 3))


@needs_gpu
class FullSize(unittest.TestCase):
    """Too slow to interpret. Double precision keeps rounding from reordering near ties."""

    def setUp(self):
        self.a, self.b = clouds(4, 5000, 3, dtype=torch.float64), clouds(4, 16384, 3, dtype=torch.float64)

    def test_against_cpu(self):
        same_as_cpu(ops.chamfer, self.a, self.b)
        same_as_cpu(lambda a, b: ops.knn(a, b, 16), self.a, self.b)
        same_as_cpu(lambda points: ops.farthest_points(points, 2048), self.b)
        same_as_cpu(lambda points: ops.minimum_density_points(points, 512, 0.02), self.b)
        same_as_cpu(lambda points: ops.expansion_penalty(points, 512), self.b)
        same_as_cpu(ops.emd, self.a[:, :512], self.b[:, :512])

    def test_auction(self):
        a, b = self.a[:, :2048], self.b[:, :2048]
        # The auction is in single precision, and one bid rounded otherwise changes those after it.
        assert_close(on_triton(ops.emd_loss, a, b)[0], ops.emd_loss(a, b), rtol=0.02, atol=0)
        assert_close(on_triton(ops.emd_loss, a, b)[0], on_triton(ops.emd_loss, a, b)[0], rtol=0, atol=0)

    def test_grids(self):
        same_as_cpu(lambda points: ops.reverse_gridding(ops.gridding(points, 16)), self.a)
        same_as_cpu(lambda features: ops.cubic_features(self.a.to(features), features), clouds(4, 5, 8, 8, 8).double())

    def test_memory_is_linear(self):
        a, b = self.b.float().cuda().requires_grad_(), self.b.float().cuda() + 0.1
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        (ops.chamfer(a, b) + ops.emd_loss(a, b) + ops.knn(a, b, 8)[0].mean()).sum().backward()
        assert torch.cuda.max_memory_allocated() - before < 1000 * a.shape[0] * a.shape[1]

    def test_without_triton(self):
        with mock.patch.object(batch, "kernels_for", lambda device: cpu):
            assert_close(results(ops.chamfer, [self.a, self.b], DEVICE), results(ops.chamfer, [self.a, self.b], "cpu"))


if __name__ == "__main__":
    os.environ["TRITON_INTERPRET"] = "0" if ON_GPU else "1"
    unittest.main()
