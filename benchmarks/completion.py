"""Where a training step's time goes, and how long `small` inference takes: python -m benchmarks.completion

It runs on the CPU with the threads that torch and numba are given. Inference is the whole of `complete`, without the
pose search. Give a data folder to time its loader in place of the generated vessels'.
"""

import argparse
import time
from dataclasses import replace

import numpy as np
import torch

from navlib.completion import NETWORKS, Completer
from navlib.completion.accuracy import Accuracy
from navlib.completion.data.datasets import generated_vessels, open_shapes
from navlib.completion.data.examples import Examples
from navlib.completion.weights import Blueprint

STEPS = 5


def step_times(network, examples):
    """Median seconds for loading, the forward pass, the loss, and the backward pass with the update."""
    optimiser, batch, rows = network.recipe.optimiser(network), network.recipe.batch, []
    for step in range(STEPS + 1):
        marks = [time.perf_counter()]
        partial, complete, _ = map(torch.from_numpy, examples.batch(step * batch, batch))
        marks.append(time.perf_counter())
        prediction = network(partial)
        marks.append(time.perf_counter())
        loss = network.loss(prediction, complete).mean()
        marks.append(time.perf_counter())
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        rows.append(np.diff([*marks, time.perf_counter()]))
    return np.median(rows[1:], axis=0)


def inference_time(model, cloud):
    times = []
    for _ in range(2 * STEPS):
        start = time.perf_counter()
        model.complete(cloud)
        times.append(time.perf_counter() - start)
    return np.median(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?")
    parser.add_argument("--points", type=int, nargs=2, default=(512, 2048))
    parser.add_argument("--views", help="in place of the data's own")
    parser.add_argument("--networks", nargs="+", default=list(NETWORKS), choices=list(NETWORKS))
    arguments = parser.parse_args()
    shapes = open_shapes(arguments.data) if arguments.data else generated_vessels(20)
    augmentation = replace(shapes.augmentation, views=arguments.views or shapes.augmentation.views)
    examples = Examples(shapes.split("train"), augmentation, "equivariant", *arguments.points, 1, (0,))
    scale, sizes = examples.calibrate()
    print(f"{arguments.points[0]} points in, {arguments.points[1]} out; {torch.get_num_threads()} torch threads")
    print("network     parameters  samples/s  loader  forward   loss  backward  inference")
    for name in arguments.networks:
        torch.manual_seed(0)
        blueprint = Blueprint(name, "small", *arguments.points, [], "equivariant", scale, list(sizes))
        network = blueprint.build()
        scaled = replace(examples, scale=scale, true_samples=network.TRUE_SAMPLES)
        times = step_times(network, scaled)
        inference = inference_time(
            Completer(name, blueprint, network.eval(), None, Accuracy([0], [0]), {}), scaled[0][0] * scale
        )
        shares = "".join(f"{share:8.0%}" for share in times / times.sum())
        count, rate = sum(p.numel() for p in network.parameters()), network.recipe.batch / times.sum()
        print(f"{name:11} {count:10,} {rate:10.0f}{shares} {1e3 * inference:9.0f} ms", flush=True)


if __name__ == "__main__":
    main()
