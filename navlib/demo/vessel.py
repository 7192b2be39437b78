"""Generate an aneurysm, see it from one side in a random pose, and complete it with MSENet.

The shipped weights were trained on generated vessels alone. docs/completion.md has the command that rebuilds them.
"""

import time
from pathlib import Path

import numpy as np

from navlib import completion, evaluation, poses
from navlib.demo import WEIGHTS
from navlib.simulation.protocols import depth_views
from navlib.simulation.sampling import random_pose, sample_surface
from navlib.simulation.vessels import vessel_segment
from navlib.view.completion import error_panels
from navlib.view.screen import save_screenshot

TRUE_POINTS = 2048


def run(weights: Path | None, seed: int, picture: Path | None) -> None:
    print("Loading the network (the first run also compiles navlib's kernels)...", flush=True)
    model = completion.load(weights or WEIGHTS / "vessel_msenet.safetensors")
    from navlib.completion.data.datasets import GENERATED_COUNT  # only now is torch known to be there

    rng = np.random.default_rng(GENERATED_COUNT + seed)  # the lower seeds made the training data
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

    plotter = error_panels(panels, off_screen=picture is not None)
    if picture:
        save_screenshot(plotter, picture)
    else:
        plotter.show()
