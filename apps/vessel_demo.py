"""Generate an aneurysm, see it from one side in a random pose, and complete it with MSENet.

The shipped weights were trained on generated vessels alone. docs/completion.md has the command that rebuilds them.
"""

import argparse
import sys
import time
from pathlib import Path

import numpy as np

import navlib
from navlib import completion, evaluation, poses, view
from navlib.cli.status import BAD_INPUT
from navlib.completion.datasets import GENERATED_COUNT
from navlib.simulation.protocols import depth_views
from navlib.simulation.sampling import random_pose, sample_surface
from navlib.simulation.vessels import vessel_segment
from navlib.view.completion import error_panels

WEIGHTS = Path(__file__).with_name("vessel_msenet.safetensors")
TRUE_POINTS = 2048


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weights", type=Path, default=WEIGHTS, help="another vessel model from `navlib train`")
    parser.add_argument("--seed", type=int, default=0, help="another aneurysm, view and pose")
    parser.add_argument("--picture", type=Path, help="write this PNG, and open no window")
    arguments = parser.parse_args()
    if arguments.seed < 0:
        parser.error("--seed must be 0 or more")
    return arguments


def run(arguments: argparse.Namespace) -> None:
    print("Loading the network (the first run also compiles navlib's kernels)...", flush=True)
    model = completion.load(arguments.weights)
    rng = np.random.default_rng(GENERATED_COUNT + arguments.seed)  # the lower seeds made the training data
    vessel, pose = vessel_segment(rng, aneurysm=True), random_pose(rng, shift=50.0)
    vertices = poses.apply(pose, vessel.vertices)
    (cloud,) = depth_views(vertices, vessel.faces, rng, views=1)
    truth, second = (sample_surface(vertices, vessel.faces, TRUE_POINTS, rng)[0] for _ in range(2))

    model.complete(cloud)
    start = time.perf_counter()
    completed = model.complete(cloud)
    print(f"Completed {len(cloud)} points to {len(completed):,} in {1e3 * (time.perf_counter() - start):.0f} ms.\n")

    print(f"{'mm':18} Chamfer L1  Hausdorff  to surface")
    panels = []
    for name, points in (("one view", cloud), ("completed", completed), ("true surface", second)):
        errors = evaluation.surface_distances(points, vertices, vessel.faces)
        chamfer, hausdorff = evaluation.chamfer_l1(points, truth), evaluation.hausdorff(points, truth)
        print(f"{name:18} {chamfer:10.2f} {hausdorff:10.2f} {errors.mean():11.2f}")
        panels.append((name, points, errors))
    print("The last row is a second sample of the true surface: the floor that sampling sets.")

    picture = arguments.picture or (None if view.has_display() else Path("vessel_demo.png"))
    plotter = error_panels(panels, off_screen=picture is not None)
    if picture:
        view.save_picture(plotter, picture)
        print(f"Wrote {picture}")
    else:
        plotter.show()


if __name__ == "__main__":
    try:
        run(parse_arguments())
    except navlib.NavlibError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(BAD_INPUT)
