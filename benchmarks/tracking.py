"""A tracked frame's time, and error and memory over a long stream: an organ that is pushed and released, over and over.

python -m benchmarks.tracking [MODEL] [--frames N] [--visible SHARE]
"""

import argparse
import time

import numpy as np
import psutil
from tqdm import trange

import navlib
from benchmarks.cases import segmented, true_solids
from navlib.simulation.sampling import sample_inside, sample_surface
from navlib.simulation.sensors import Sensor, capture
from navlib.simulation.simulator import Recipe, Simulator

FRAMES_A_CYCLE = 100


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?")
    parser.add_argument("--frames", type=int, default=10_000)
    parser.add_argument("--visible", type=float, default=0.15)
    arguments = parser.parse_args()

    rng = np.random.default_rng(0)
    solid = true_solids([arguments.model] if arguments.model else [], 1)[0]
    organ, targets = navlib.prepare(segmented(solid, rng)), sample_inside(solid, 200, rng)
    deformation = Simulator(solid).deform(rng, Recipe("instruments", size=(3, 5)))
    seen = capture(solid.vertices, solid.faces, Sensor(arguments.visible, pose="none"), rng, deformation.front).seen
    rest = sample_surface(solid.vertices, solid.faces[seen], 300_000, rng)[0]
    moves, target_moves = deformation.warp(rest) - rest, deformation.warp(targets) - targets

    for points, frames in ((2_000, arguments.frames), (300_000, 2 * FRAMES_A_CYCLE)):
        tracker, rows = navlib.Tracker(organ, np.eye(4)), np.ones((frames, 4))
        for frame in trange(frames, disable=None):
            push, chosen = np.sin(np.pi * frame / FRAMES_A_CYCLE) ** 2, rng.integers(len(rest), size=points)
            cloud = rest[chosen] + push * moves[chosen] + rng.normal(0, 0.7, (points, 3))
            cloud[rng.random(points) < 0.1] = np.nan
            start = time.perf_counter()
            result = tracker.update(cloud)
            moved, seconds = result.warp(targets), time.perf_counter() - start
            error = np.linalg.norm(moved - targets - push * target_moves, axis=1).mean()
            rows[frame] = seconds, error, result.trusted, psutil.Process().memory_info().rss / 1e6
        median, slow = 1e3 * np.percentile(rows[:, 0], (50, 95))
        print(f"{frames} frames of {points} points: median {median:.1f} ms, 95th percentile {slow:.1f} ms")
        parts = np.array([part.mean(axis=0) for part in np.array_split(rows, min(10, frames // FRAMES_A_CYCLE))])
        print(f"  trusted {rows[:, 2].mean():.0%}; in order, mm {parts[:, 1].round(2)}; MB {parts[:, 3].round()}")
    print(f"not tracking: {np.linalg.norm(target_moves, axis=1).mean() / 2:.2f} mm")


if __name__ == "__main__":
    main()
