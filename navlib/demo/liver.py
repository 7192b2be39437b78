"""The whole chain on a simulated operation: capture, completion and registration, scored against the truth."""

from __future__ import annotations

import time
from dataclasses import dataclass

import numpy as np
from tqdm import tqdm

import navlib
from navlib import completion, poses
from navlib.arrays import Floats
from navlib.demo import WEIGHTS
from navlib.registration import baselines
from navlib.registration.answers import METHODS, Completer
from navlib.simulation.phantom import liver_phantom
from navlib.simulation.sampling import sample_inside
from navlib.simulation.sensors import Sensor, capture
from navlib.simulation.simulator import Recipe, Simulator
from navlib.view import LAYERS, Pane, Viewer
from navlib.view.parts import DrawnModel
from navlib.view.scene import DEFORMED, RIGID, Scene, Truth

ANTERIOR = (0.0, -1.0, 0.0)
TARGETS = 500
SIZE = (1500, 960)


@dataclass(frozen=True, eq=False)
class Operation:
    """A simulated operation, and points all through the organ to score by."""

    organ: navlib.Organ
    cloud: Floats
    seen: float
    truth: Truth
    targets: Floats

    def errors(self, result: navlib.Registration) -> Floats:
        return np.linalg.norm(result.warp(self.targets) - self.truth(self.targets), axis=1)


def built_in_organ() -> navlib.Organ:
    print("Preparing the built-in liver (the first run also compiles navlib's kernels)...", flush=True)
    phantom = liver_phantom()
    sides = {"hepatic veins": (0, 0.5), "portal veins": (0.5, 1)}
    veins = {name: phantom.vessels.threshold(side, scalars="portal") for name, side in sides.items()}
    return navlib.prepare(phantom.liver, structures={"tumour": phantom.tumours} | veins)


def shipped_completer(name: str) -> Completer | str:
    """One that was trained on the built-in liver, or the elastic one, which needs no training."""
    if name == "elastic":
        return name
    if name == "anchored":
        return completion.AnchoredCompleter.load(WEIGHTS / "liver_anchored.npz")
    return completion.load(WEIGHTS / f"liver_{name}.safetensors")


def simulate_operation(organ: navlib.Organ, seed: int) -> Operation:
    """Deform the organ as a neo-Hookean solid, and record its front with a noisy camera in an unknown pose."""
    rng = np.random.default_rng(seed)
    deformation = Simulator(organ.solid).deform(rng, Recipe(("instruments",), size=(6.0, 8.0), front=ANTERIOR))
    seen = capture(deformation.warp(organ.solid.vertices), organ.solid.faces, Sensor(visible=0.3), rng, ANTERIOR)
    print(f"Deformed it with instruments, and captured {seen.visible:.0%} of its surface in a random pose.", flush=True)
    targets = sample_inside(organ.solid, TARGETS, 0)
    return Operation(
        organ, seen.cloud, seen.visible, lambda points: poses.apply(seen.pose, deformation.warp(points)), targets
    )


def compare(case: Operation, completer: Completer | str, name: str) -> Viewer:
    """Register by every installed method without and with the completer, print the errors, and lay out the chain."""
    before = navlib.register(case.organ, case.cloud, completer=None)
    start = time.perf_counter()
    after = navlib.register(case.organ, case.cloud, completer=completer)
    print(f"Registered {len(case.cloud):,} points in {time.perf_counter() - start:.2f} s, with the {name} completer.")

    installed, missing = _installed_methods()
    results = {"elastic": [before, after]}
    for method in tqdm([m for m in installed if m not in results], desc="Other methods", disable=None, leave=False):
        results[method] = [
            navlib.register(case.organ, case.cloud, method=method, completer=c) for c in (None, completer)
        ]
    rows = [(method, *(_cell(case, result) for result in pair)) for method, pair in results.items()]
    notes = [("* not trusted", "")] * any(not result.trusted for pair in results.values() for result in pair)

    print(f"\nMean target error at {TARGETS} inner points, mm")
    for method, without, helped in [("method", "without completion", "with completion"), *rows]:
        print(f"  {method:12} {without:>18} {helped:>18}")
    for note, _ in notes:
        print(f"  {note}")
    if missing:
        print(f"Left out: {', '.join(missing)}. {next(reversed(missing.values()))}")
    errors, radii = case.errors(after), after.error_radius(case.targets)
    print(f"\nWith completion, the elastic method's worst target is {errors.max():.1f} mm off.")
    print(
        f"The 95% error radius is {radii.mean():.1f} mm on average, and holds {np.mean(errors <= radii):.0%} of them."
    )

    table = [("Mean target error, mm",), ("completion:", "without", "with"), *rows, *notes]
    layers = set(LAYERS) - {"anatomy", "uncertainty", "ellipsoids"}
    panes = _chain(case, before, after, name)
    return Viewer(after, panes=panes, layers=layers, truth=case.truth, table=table, size=SIZE)


def _installed_methods() -> tuple[list[str], dict[str, str]]:
    """Those that can run, and why each other one cannot."""
    missing = {}
    for method in METHODS:
        try:
            baselines.check_available(method)
        except navlib.NavlibError as error:
            missing[method] = str(error)
    return [method for method in METHODS if method not in missing], missing


def _chain(case: Operation, before: navlib.Registration, after: navlib.Registration, name: str) -> list[Pane]:
    surface_error = Scene(DrawnModel(case.organ), after, truth=case.truth).completion_errors.mean()
    print(f"The completed surface lies {surface_error:.1f} mm from the true one on average.")
    aligned = set(LAYERS) - {"anatomy", "completion", "capture"}
    without, helped = (f"mean target error {case.errors(result).mean():.1f} mm" for result in (before, after))
    return [
        Pane(
            "1  Capture", f"{case.seen:.0%} of the surface, over the rigidly aligned model", RIGID, {"organ", "capture"}
        ),
        Pane(
            "2  Completed surface, from behind",
            f"{name}: {surface_error:.1f} mm from the truth",
            DEFORMED,
            {"completion"},
            behind=True,
        ),
        Pane("3  Registered without completion", without, layers=aligned, result=before),
        Pane("4  Registered with completion", helped, layers=aligned),
    ]


def _cell(case: Operation, result: navlib.Registration) -> str:
    return f"{'' if result.trusted else '*'}{case.errors(result).mean():.1f}"
