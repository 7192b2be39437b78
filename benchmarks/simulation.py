"""Time, failures, memory and disk of a simulated data set, with what 5,000 cases would take at that rate.

python benchmarks/simulation.py [MODEL ...] [--count N]
"""

import argparse
import resource
import tempfile
import time
from pathlib import Path

from navlib.io import read_model
from navlib.simulation.generation import simulate
from navlib.simulation.phantom import liver_phantom
from navlib.simulation.scenarios import SURGICAL
from navlib.simulation.simulator import Recipe
from navlib.simulation.solid import solidify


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
            start = time.perf_counter()
            dataset = simulate(solid, folder, count, recipe=recipe, workers=arguments.workers)
            seconds = time.perf_counter() - start
            megabytes = sum(path.stat().st_blocks * 512 for path in Path(folder).rglob("*.npz")) / 1e6
            failures, sizes = dataset.failures(), [case.size for case in dataset]
        share = failures.total() / (failures.total() + count)
        peaks = [resource.getrusage(who).ru_maxrss / 1e3 for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
        print(f"{model or 'built-in liver'}: {len(dataset.lattice.nodes)} nodes")
        print(f"  {count} cases in {seconds:.1f} s and {megabytes:.1f} MB, of {min(sizes):.2f} to {max(sizes):.2f} mm")
        print(f"  at that rate, 5,000 in {seconds / count * 5000 / 60:.1f} min and {megabytes / count * 5000:.0f} MB")
        print(f"  failed solves {share:.2%} {dict(failures)}")
        print("  peak memory {:.0f} MB, largest worker {:.0f} MB".format(*peaks))


if __name__ == "__main__":
    main()
