"""Clouds, torch peers and the side-by-side timer that the benchmarks of point operations share."""

import time

import numpy as np
import torch

SIZES = (512, 2048, 16384)
BATCHES = (1, 32)
NEIGHBOURS = 16


def surface(batch, count, seed, axes=(0.5, 0.35, 0.2), noise=0.0):
    """Random points on a lobed closed surface about 1 across, as float32."""
    random = np.random.default_rng(seed)
    points = random.normal(size=(batch, count, 3))
    points /= np.linalg.norm(points, axis=-1, keepdims=True)
    lobes = 1 + 0.2 * np.sin(4 * points[..., :1]) * np.cos(3 * points[..., 1:2])
    return (points * axes * lobes + random.normal(scale=noise, size=points.shape)).astype(np.float32)


def pair(batch, count):
    """A noisy prediction and its target, sampled apart."""
    return torch.from_numpy(surface(batch, count, 1, noise=0.01)), torch.from_numpy(surface(batch, count, 2))


def with_backward(loss, a, b):
    a, b = a.detach().requires_grad_(), b.detach().requires_grad_()
    value = loss(a, b)
    value.sum().backward()
    return value.detach()


def chamfer_from_indices(a, b, in_b, in_a):
    def mean_length(ours, theirs, nearest):
        return (ours - theirs.gather(1, nearest[..., None].expand(-1, -1, 3))).norm(dim=-1).mean(1)

    return (mean_length(a, b, in_b) + mean_length(b, a, in_a)) / 2


def cdist_chamfer(a, b):
    """The fast way to use cdist: the matrix only picks the pairs, and stays out of the backward pass."""
    with torch.no_grad():
        distances = torch.cdist(a, b)
    return chamfer_from_indices(a, b, distances.min(2).indices, distances.min(1).indices)


def cdist_knn(a, b):
    return torch.cdist(a, b).topk(NEIGHBOURS, largest=False).values


def best_times(contenders, seconds):
    """Each one's result and least time. They take turns, so that all meet the same load on the machine."""
    results, best, spent = {}, dict.fromkeys(contenders, np.inf), dict.fromkeys(contenders, 0.0)
    for turn in range(1, 4):
        for name, run in contenders.items():
            while spent[name] < seconds * turn / 3:
                start = time.perf_counter()
                results[name] = run()
                took = time.perf_counter() - start
                best[name], spent[name] = min(best[name], took), spent[name] + took
    return results, best


def report(label, times, target=None, note=""):
    """Print one row: every time, and navlib's gain over the fastest peer."""
    gain = min(took for name, took in times.items() if name != "navlib") / times["navlib"]
    verdict = "" if target is None else f"target {target}x {'met' if gain >= target else 'MISSED'}"
    columns = "  ".join(
        f"{name} {1000 * took:.3g}" if took < 1 else f"{name} {1000 * took:.0f}" for name, took in times.items()
    )
    print(f"{label:<32}{gain:6.1f}x  {verdict:<17} ms: {columns}  {note}".rstrip(), flush=True)
