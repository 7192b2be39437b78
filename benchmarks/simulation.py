"""Time, failures, memory and disk of a simulated data set, with what 5,000 cases would take at that rate.

python benchmarks/simulation.py [MODEL ...] [--count N]
"""

import argparse
import os
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil

from navlib.io import read_model
from navlib.simulation.generation import simulate
from navlib.simulation.phantom import liver_phantom
from navlib.simulation.scenarios import SURGICAL
from navlib.simulation.simulator import Recipe
from navlib.simulation.solid import solidify


@contextmanager
def memory_samples():
    """The megabytes that this process and its workers hold, twice a second."""
    samples, done, me = [], threading.Event(), psutil.Process()

    def watch():
        while not done.wait(0.5):
            with suppress(psutil.NoSuchProcess):
                samples.append(sum(process.memory_info().rss for process in [me, *me.children()]) / 1e6)

    threading.Thread(target=watch, daemon=True).start()
    yield samples
    done.set()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help="default: the built-in liver")
    parser.add_argument("--count", type=int, default=400)
    parser.add_argument("--workers", type=int)
    parser.add_argument("--kinds", nargs="+", default=SURGICAL)
    parser.add_argument("--size", nargs=2, type=float, default=Recipe().size)
    arguments = parser.parse_args()
    recipe, count = Recipe(arguments.kinds, arguments.size), arguments.count
    for model in arguments.models or [None]:
        solid = solidify(*read_model(model or liver_phantom().liver))
        with tempfile.TemporaryDirectory() as folder:
            start, cpu = time.perf_counter(), -sum(os.times()[:4])
            with memory_samples() as memory:
                dataset = simulate(solid, folder, count, recipe=recipe, workers=arguments.workers)
            seconds, cpu = time.perf_counter() - start, cpu + sum(os.times()[:4])
            megabytes = sum(path.stat().st_blocks * 512 for path in Path(folder).rglob("*.npz")) / 1e6
            failures, sizes = dataset.failures(), [case.size for case in dataset]
        share = failures.total() / (failures.total() + count)
        print(f"{model or 'built-in liver'}: {len(dataset.lattice.nodes)} nodes")
        print(f"  {count} cases in {seconds:.1f} s and {megabytes:.1f} MB, of {min(sizes):.2f} to {max(sizes):.2f} mm")
        print(f"  at that rate, 5,000 in {seconds / count * 5000 / 60:.1f} min and {megabytes / count * 5000:.0f} MB")
        print(f"  failed solves {share:.2%} {dict(failures)}")
        quarters = ", ".join(f"{part.max(initial=0):.0f}" for part in np.array_split(memory, 4))
        print(f"  peak memory of all processes in each quarter of the run: {quarters} MB; CPU time {cpu:.0f} s")


if __name__ == "__main__":
    main()
