"""Check the Triton kernels against the CPU, then time them. Needs only torch, numpy, numba and Triton.

    python -m benchmarks.ops_gpu

With TRITON_INTERPRET=1 it rehearses on tiny clouds without a GPU, and its times mean nothing.
"""

import os
import sys
import unittest
from contextlib import nullcontext
from functools import partial
from itertools import product

import torch

from benchmarks.ops_common import (
    BATCHES,
    NEIGHBOURS,
    SIZES,
    best_times,
    cdist_chamfer,
    cdist_knn,
    pair,
    report,
    with_backward,
)
from navlib import ops
from tests.cuda import kernel_checks
from tests.cuda.kernel_checks import DEVICE, ON_GPU


def finished(run):
    result = run()
    if ON_GPU:
        torch.cuda.synchronize()
    return result


def peak_megabytes(run):
    if not ON_GPU:
        return float("nan")
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    finished(run)
    return (torch.cuda.max_memory_allocated() - before) / 1e6


def measure(contenders):
    memory = {name: peak_megabytes(run) for name, run in contenders.items()}  # Compiles them too.
    results, times = best_times({name: partial(finished, run) for name, run in contenders.items()}, 0.3)
    return results, times, "MB: " + "  ".join(f"{name} {size:.1f}" for name, size in memory.items())


def in_parts(operation, a, b):
    """As many clouds at a time as keep cdist's matrices under 4.3 GB."""
    clouds = max(2**30 // a.shape[1] ** 2, 1)
    return torch.cat([operation(*part) for part in zip(a.split(clouds), b.split(clouds), strict=True)])


def against_cdist(label, a, b):
    races = {
        "chamfer": (partial(with_backward, ops.chamfer), partial(with_backward, cdist_chamfer)),
        "knn": (lambda a, b: ops.knn(a, b, NEIGHBOURS)[0], cdist_knn),
    }
    for name, (ours, theirs) in races.items():
        results, times, memory = measure({"navlib": partial(ours, a, b), "cdist": partial(in_parts, theirs, a, b)})
        torch.testing.assert_close(results["navlib"], results["cdist"], rtol=1e-3, atol=1e-3)
        report(f"{name} {label}", times, 5 if ON_GPU else None, memory)


def without_peers(label, a, b):
    count = a.shape[1]
    _, times, memory = measure(
        {
            "farthest": partial(ops.farthest_points, a, count // 4),
            "density": partial(ops.minimum_density_points, a, count // 2, count**-0.5),
            "expansion": partial(ops.expansion_penalty, a, min(count, 512)),
            "emd_loss": partial(with_backward, ops.emd_loss, a, b),
        }
    )
    print(f"others {label}  ms:", *(f"{name} {1000 * took:.2f} " for name, took in times.items()), memory, flush=True)


def main():
    if not ON_GPU and os.environ.get("TRITON_INTERPRET") != "1":
        sys.exit("torch sees no CUDA GPU. Set TRITON_INTERPRET=1 to rehearse without one.")
    print(torch.cuda.get_device_name() if ON_GPU else "Interpreter: a rehearsal only", "| torch", torch.__version__)
    checks = unittest.TextTestRunner(verbosity=2).run(unittest.defaultTestLoader.loadTestsFromModule(kernel_checks))
    if not checks.wasSuccessful():
        sys.exit("The kernels failed their checks, so nothing was timed.")
    with nullcontext() if ON_GPU else kernel_checks.triton_for_cpu_tensors():
        for batch, count in product(BATCHES, SIZES) if ON_GPU else [(1, 20)]:
            a, b = (cloud.to(DEVICE) for cloud in pair(batch, count))
            against_cdist(f"{batch} x {count}", a, b)
            without_peers(f"{batch} x {count}", a, b)


if __name__ == "__main__":
    main()
