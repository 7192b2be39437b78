"""Deform a liver, capture part of it in a random pose, register it, and show how close the targets come.

With --model, your organ takes the place of the built-in one. With --capture too, nothing is simulated.
"""

from __future__ import annotations

import argparse
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyvista as pv

import navlib
from navlib import poses, view
from navlib.arrays import Floats
from navlib.cli.prepare import load_or_prepare
from navlib.cli.status import BAD_INPUT, UNTRUSTED
from navlib.io import read_cloud
from navlib.simulation.phantom import liver_phantom
from navlib.simulation.sensors import Sensor, capture
from navlib.simulation.simulator import Recipe, Simulator

ANTERIOR = (0.0, -1.0, 0.0)
TARGETS = 500

Truth = Callable[[Floats], Floats]  # where points of the model really are in the patient


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, help="a mesh, a label map or a saved organ")
    parser.add_argument("--label", help="the organ's label in a label map")
    parser.add_argument("--units", help="units of the model: mm, cm or m")
    parser.add_argument("--capture", type=Path, help="points on the surface of that model's organ")
    parser.add_argument("--capture-units", help="units of the capture: mm, cm or m")
    parser.add_argument("--seed", type=int, default=0, help="another deformation, view and pose")
    parser.add_argument(
        "--picture", type=Path, help="write this PNG and open no window; liver_demo.png if none can open"
    )
    arguments = parser.parse_args()
    if not arguments.model and (arguments.capture or arguments.label or arguments.units):
        parser.error("--capture, --label and --units need --model")
    if arguments.seed < 0:
        parser.error("--seed must be 0 or more")
    return arguments


def preoperative(arguments: argparse.Namespace) -> tuple[navlib.Organ, view.Anatomy]:
    if arguments.model:
        organ = load_or_prepare(arguments.model, arguments.label, arguments.units, None)
        return organ, view.Anatomy(organ.surface)
    print("Preparing the built-in liver (the first run also compiles navlib's kernels)...", flush=True)
    phantom = liver_phantom()
    return navlib.prepare(phantom.liver), view.Anatomy(phantom.liver, phantom.vessels, phantom.tumours)


def operate(organ: navlib.Organ, seed: int) -> tuple[Floats, Truth]:
    """Deform the organ as a neo-Hookean solid, and record its front with a noisy camera in an unknown pose."""
    rng = np.random.default_rng(seed)
    deformation = Simulator(organ.solid).deform(rng, Recipe(("instruments",), size=(6.0, 8.0), front=ANTERIOR))
    seen = capture(deformation.warp(organ.solid.vertices), organ.solid.faces, Sensor(visible=0.3), rng, ANTERIOR)
    print(f"Deformed it with instruments, and captured {seen.visible:.0%} of its surface in a random pose.")
    return seen.cloud, lambda points: poses.apply(seen.pose, deformation.warp(points))


def score(organ: navlib.Organ, result: navlib.Registration, truth: Truth) -> tuple[str, str]:
    """Print the error of points spread through the organ, and return a caption for each pane."""
    vertices = organ.solid.vertices
    candidates = np.random.default_rng(0).uniform(vertices.min(axis=0), vertices.max(axis=0), (40 * TARGETS, 3))
    targets = candidates[organ.contains(candidates)][:TARGETS]
    before, rigid, after = (
        np.linalg.norm(estimate - truth(targets), axis=1)
        for estimate in (targets, poses.apply(result.rigid, targets), result.warp(targets))
    )
    print(f"\nTarget error at {len(targets)} inner points, mm    mean   worst")
    for name, errors in (
        ("before registration", before),
        ("after rigid alignment", rigid),
        ("after elastic fit", after),
    ):
        print(f"  {name:35} {errors.mean():6.1f}  {errors.max():6.1f}")
    radii = result.error_radius(targets)
    print(
        f"The 95% error radius is {radii.mean():.1f} mm on average, and holds {np.mean(after <= radii):.0%} of them.\n"
    )
    return f"mean target error {rigid.mean():.1f} mm", f"mean target error {after.mean():.1f} mm"


def outline(tumours: pv.DataSet, truth: Truth) -> pv.DataSet:
    """The true tumours, as a mesh open enough to see the estimate through."""
    coarse = pv.PolyData(tumours).decimate(0.85)
    coarse.points = truth(np.asarray(coarse.points))
    return coarse


def run(arguments: argparse.Namespace) -> int:
    cloud = read_cloud(arguments.capture, units=arguments.capture_units) if arguments.capture else None
    organ, anatomy = preoperative(arguments)
    truth = None
    if cloud is None:
        cloud, truth = operate(organ, arguments.seed)

    start = time.perf_counter()
    result = navlib.register(organ, cloud)
    print(f"Registered {len(cloud):,} points in {time.perf_counter() - start:.1f} s.")
    captions = score(organ, result, truth) if truth else ("", "")
    print("The result is trusted." if result.trusted else f"UNTRUSTED: {result.reason}")

    picture = arguments.picture or (None if view.has_display() else Path("liver_demo.png"))
    true_tumours = outline(anatomy.tumours, truth) if truth and anatomy.tumours is not None else None
    plotter = view.before_and_after(
        result, anatomy, cloud, true_tumours=true_tumours, captions=captions, off_screen=picture is not None
    )
    if picture:
        view.save_picture(plotter, picture)
        print(f"Wrote {picture}")
    else:
        plotter.show()
    return 0 if result.trusted else UNTRUSTED


if __name__ == "__main__":
    try:
        sys.exit(run(parse_arguments()))
    except navlib.NavlibError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(BAD_INPUT)
