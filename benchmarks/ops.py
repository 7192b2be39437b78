"""Point operations on the CPU, side by side with their peers. Every peer is given all the cores.

python -m benchmarks.ops [chamfer] [knn] [farthest] [emd] [start]
"""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from itertools import product

import fpsample
import numpy as np
import open3d
import ot
import torch
from scipy.optimize import linear_sum_assignment
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist

from benchmarks.ops_common import (
    BATCHES,
    NEIGHBOURS,
    SIZES,
    best_times,
    cdist_chamfer,
    cdist_knn,
    chamfer_from_indices,
    pair,
    report,
    surface,
    with_backward,
)
from navlib import ops
from navlib._runtime.threads import THREADS, thread_map

SECONDS = 0.45  # For each contender in each row.


def tree_search(query, points, k, across_clouds):
    """cKDTree on every core: a cloud to a thread, or its own workers within each cloud."""

    def search(cloud):
        tree = cKDTree(points[cloud].detach().numpy(), balanced_tree=False)
        return tree.query(query[cloud].detach().numpy(), k, workers=1 if across_clouds else -1)

    found = thread_map(search, range(len(query))) if across_clouds else map(search, range(len(query)))
    return [torch.from_numpy(np.stack(part)) for part in zip(*found, strict=True)]


def tree_chamfer(a, b, across_clouds):
    if across_clouds:
        nearest = thread_map(lambda way: tree_search(*way, 1, True)[1], [(a, b), (b, a)])
    else:
        nearest = [tree_search(*way, 1, False)[1] for way in [(a, b), (b, a)]]
    return chamfer_from_indices(a, b, *nearest)


def neighbour_cases():
    for batch, count in product(BATCHES, SIZES):
        yield f"{batch} x {count}", *pair(batch, count)
    a, b = pair(8, 4096)
    yield "8 x 4096, apart", a + 0.3, b
    yield "8 x 4096, collapsed", a * 0.05, b
    yield "8 x 4096, zero-padded", a * (torch.arange(4096) < 2048)[:, None], b
    yield "8 x 512 in 4096", a[:, :512].clone(), b


def compare_search(label, a, b, ours, by_matrix, by_tree):
    contenders = {"navlib": partial(ours, a, b)}
    if by_tree:
        contenders["cKDTree(workers)"] = partial(by_tree, a, b, False)
        contenders["cKDTree(threads)"] = partial(by_tree, a, b, True)
    # The matrices of a large batch would take 34 GB, so time one cloud and multiply.
    whole = len(a) * a.shape[1] * b.shape[1] <= 2**27
    contenders["cdist"] = partial(by_matrix, a, b) if whole else partial(by_matrix, a[:1], b[:1])
    results, times = best_times(contenders, SECONDS)
    for result in results.values():
        torch.testing.assert_close(results["navlib"][: len(result)], result.float(), rtol=1e-3, atol=1e-3)
    times["cdist"] *= 1 if whole else len(a)
    report(label, times, 2 if by_tree else None, "" if whole else f"(cdist: one cloud x {len(a)})")


def chamfer():
    def by_tree(a, b, across_clouds):
        return with_backward(partial(tree_chamfer, across_clouds=across_clouds), a, b)

    for label, a, b in neighbour_cases():
        ours, by_matrix = partial(with_backward, ops.chamfer), partial(with_backward, cdist_chamfer)
        compare_search(f"chamfer {label}", a, b, ours, by_matrix, by_tree)


def knn():
    def ours(a, b):
        return ops.knn(a, b, NEIGHBOURS)[0]

    def by_tree(a, b, across_clouds):
        return tree_search(a, b, NEIGHBOURS, across_clouds)[0]

    for label, a, b in neighbour_cases():
        compare_search(f"knn {label}", a, b, ours, cdist_knn, by_tree)
    for width in (64, 256):
        lift = torch.randn(3, width, generator=torch.Generator().manual_seed(0))
        a, b = (torch.sin(20 * cloud @ lift) for cloud in pair(8, 2048))
        compare_search(f"knn 8 x 2048, {width} features", a, b, ours, cdist_knn, None)


def farthest():
    def each(sample, clouds):
        return lambda: thread_map(sample, clouds)

    for batch, size, count in [*((b, n, n // 4) for b, n in product(BATCHES, SIZES)), (1, 60000, 12000)]:
        points = surface(batch, size, 3)
        as_open3d = [open3d.geometry.PointCloud(open3d.utility.Vector3dVector(cloud.astype(float))) for cloud in points]
        contenders = {"navlib": partial(ops.farthest_points, points, count)}
        for height in (3, 5, 7, 9):
            sample = partial(fpsample.bucket_fps_kdline_sampling, n_samples=count, h=height, start_idx=0)
            contenders[f"fpsample(h={height})"] = each(sample, points)
        contenders["Open3D"] = each(lambda cloud, count=count: cloud.farthest_point_down_sample(count), as_open3d)
        results, times = best_times(contenders, SECONDS)
        assert set(results["navlib"][0, :100]) == set(fpsample.fps_sampling(points[0], 100, start_idx=0))
        fastest = min(took for name, took in times.items() if name.startswith("fpsample"))
        times = {"navlib": times["navlib"], "fpsample(best height)": fastest, "Open3D": times["Open3D"]}
        report(f"farthest {batch} x {size} to {count}", times, 2 if batch > 1 else 1)


def emd():
    def assignment(a, b):
        distances = cdist(a, b)
        return distances[linear_sum_assignment(distances)].mean()

    def transport(a, b):
        return ot.emd2([], [], cdist(a, b), numItermax=10**8)

    target, dense = surface(1, 2048, 2)[0], surface(1, 8192, 4)[0]
    cases = {
        "resampled": surface(1, 2048, 1)[0],
        "noisy": surface(1, 2048, 1, noise=0.02)[0],
        "jittered copy": surface(1, 2048, 2, noise=0.003)[0],
        "another shape": surface(1, 2048, 1, axes=(0.3, 0.45, 0.3))[0],
        "half seen": dense[dense[:, 0] > 0][:2048],
        "collapsed": 0.05 * surface(1, 2048, 1)[0],
    }
    for label, cloud in cases.items():
        solvers = {"navlib": ops.emd, "POT": transport, "scipy": assignment}
        results, times = best_times({name: partial(run, cloud, target) for name, run in solvers.items()}, SECONDS)
        excess = results["navlib"] / results["scipy"] - 1
        assert -1e-6 < excess < 0.01
        report(f"emd 2048, {label}", times, 5, f"({excess:.3%} above the optimum)")


def start():
    """A new process: first with nothing compiled, then with numba's cache filled."""
    script = "from navlib import ops; import numpy; p = numpy.random.rand(500, 3); "
    script += "ops.knn(p, p, 12); ops.farthest_points(p, 99)"
    with tempfile.TemporaryDirectory() as cache:
        for state in ("first ever", "cached"):
            begun = time.perf_counter()
            subprocess.run([sys.executable, "-c", script], env=os.environ | {"NUMBA_CACHE_DIR": cache}, check=True)
            print(f"start, knn and farthest points, {state}: {time.perf_counter() - begun:.2f} s")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (chamfer, knn, farthest, emd, start)}
    print(f"{THREADS} threads. Gain over the fastest peer, then the least time of each. Chamfer includes backward.")
    warm_up = pair(1, 64)
    with_backward(ops.chamfer, *warm_up), ops.emd(*warm_up), ops.farthest_points(warm_up[0], 2)
    ops.knn(torch.eye(4), torch.eye(4), 2)
    for name in sys.argv[1:] or parts:
        parts[name]()
