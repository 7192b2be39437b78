"""The whole chain on a simulated operation: capture, completion and registration, scored against the truth."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

import navlib
from navlib import completion, poses
from navlib.arrays import Floats
from navlib.demo import WEIGHTS
from navlib.io.clouds import Source
from navlib.registration import baselines
from navlib.registration.answers import METHODS, Completer
from navlib.simulation.phantom import liver_phantom
from navlib.simulation.sampling import sample_inside
from navlib.simulation.sensors import Sensor, capture
from navlib.simulation.simulator import Recipe, Simulator
from navlib.simulation.theatre import record
from navlib.view import LAYERS, Pane, Viewer
from navlib.view.parts import DrawnModel
from navlib.view.scene import DEFORMED, RIGID, Scene, Truth

ANTERIOR = (0.0, -1.0, 0.0)
SENSOR = "sweep"
OPERATIONS = 11
TARGETS = 500
SIZE = (1800, 960)


@dataclass(frozen=True, eq=False)
class Operation:
    """A simulated operation, and points all through the organ to score by."""

    organ: navlib.Organ
    seed: int
    load: str
    capture: Source
    truth: Truth
    targets: Floats

    def errors(self, result: navlib.Registration) -> Floats:
        return np.linalg.norm(result.warp(self.targets) - self.truth(self.targets), axis=1)


class Trial(NamedTuple):
    """An operation, registered without completion and with it."""

    case: Operation
    before: navlib.Registration
    after: navlib.Registration


def built_in_organ() -> navlib.Organ:
    print("Preparing the built-in liver (the first run also compiles navlib's kernels)...", flush=True)
    phantom = liver_phantom()
    sides = {"hepatic veins": (0, 0.5), "portal veins": (0.5, 1)}
    veins = {name: phantom.vessels.threshold(side, scalars="portal") for name, side in sides.items()}
    return navlib.prepare(phantom.liver, structures={"tumour": phantom.tumours} | veins)


def shipped_completer(name: str) -> Completer | str:
    """One that was trained on the built-in liver, or the name of one that needs no training."""
    if name in ("anatomical", "elastic"):
        return name
    if name == "anchored":
        return completion.AnchoredCompleter.load(WEIGHTS / "liver_anchored.npz")
    return completion.load(WEIGHTS / f"liver_{name}.safetensors")


def simulate_operation(organ: navlib.Organ, seed: int, sensor: str = SENSOR) -> Operation:
    """Deform a liver as in an operation, and record it with one of the theatre's sensors in an unknown pose.

    Any other organ is pushed by instruments, and a camera sees 30% of it.
    """
    rng, solid, anatomy = np.random.default_rng(seed), organ.solid, organ.anatomy
    recipe = Recipe("anatomical") if anatomy else Recipe("instruments", front=ANTERIOR)
    deformation = Simulator(solid, anatomy=anatomy).deform(rng, recipe)
    surface, targets = deformation.warp(solid.vertices), sample_inside(solid, TARGETS, 0)
    source: Source
    if anatomy:
        recording = record(solid, anatomy, surface, sensor, rng)
        source, pose = recording.capture, recording.pose
    else:
        seen = capture(surface, solid.faces, Sensor(visible=0.3), rng, ANTERIOR)
        source, pose = seen.cloud, seen.pose
    load = deformation.kind.replace("_", " ")
    return Operation(organ, seed, load, source, lambda points: poses.apply(pose, deformation.warp(points)), targets)


def typical_trial(organ: navlib.Organ, seed: int, completer: Completer | str) -> Trial:
    """Register several operations without and with the completer, print the errors, and return the median gain's."""
    view = "a laparoscope's sweep" if organ.anatomy else "a camera's view"
    print(f"Simulating {OPERATIONS} operations, each with {view} in an unknown pose.", flush=True)
    trials = []
    for each in tqdm(range(seed * OPERATIONS, (seed + 1) * OPERATIONS), "Operations", disable=None, leave=False):
        case = simulate_operation(organ, each)
        trials.append(Trial(case, *(navlib.register(organ, case.capture, completer=c) for c in (None, completer))))
    errors = np.array([[case.errors(result).mean() for result in results] for case, *results in trials])
    ratios = errors[:, 1] / errors[:, 0]

    rows = [(f"{case.seed:2} {case.load}", *(_cell(case, result) for result in results)) for case, *results in trials]
    rows += [(summary.__name__, *(f"{mm:.1f}" for mm in summary(errors, axis=0))) for summary in (np.mean, np.median)]
    _print_table(f"Mean target error at {TARGETS} inner points, mm", "operation", rows)
    print(f"Completion lowers {np.sum(ratios < 1)} of them. The median ratio of the errors is {np.median(ratios):.2f}.")
    return trials[np.argsort(ratios)[OPERATIONS // 2]]


def compare(trial: Trial, completer: Completer | str, name: str) -> Viewer:
    """Register by every other installed method without and with the completer too, and lay out the chain."""
    case, before, after = trial
    installed, missing = _installed_methods()
    results = {"elastic": [before, after]}
    for method in tqdm([m for m in installed if m not in results], desc="Other methods", disable=None, leave=False):
        results[method] = [
            navlib.register(case.organ, case.capture, method=method, completer=c) for c in (None, completer)
        ]
    rows = [(method, *(_cell(case, result) for result in pair)) for method, pair in results.items()]
    _print_table(f"Operation {case.seed} has the median gain, and is the one pictured", "method", rows)
    if missing:
        print(f"Left out: {', '.join(missing)}. {next(reversed(missing.values()))}")
    errors, radii = case.errors(after), after.error_radius(case.targets)
    print(f"\nWith completion, the elastic method's worst target is {errors.max():.1f} mm off.")
    print(
        f"The 95% error radius is {radii.mean():.1f} mm on average, and holds {np.mean(errors <= radii):.0%} of them."
    )

    table = [
        ("Mean target error, mm",),
        ("completion:", "without", "with"),
        *rows,
        *((note, "") for note in _notes(rows)),
    ]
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
    """The capture, and the results without and with completion: from the front in one row, from behind in the next."""
    fitted = completion.ElasticCompleter(case.organ).completion(before, np.asarray(before.capture))
    results = {"Without completion": replace(before, completion=fitted), f"With completion ({name})": after}
    aligned, drawn = set(LAYERS) - {"completion", "capture"}, DrawnModel(case.organ)
    seen = {"organ", "capture"}
    fronts = [Pane("Capture", f"{case.load}, over the rigidly aligned model", RIGID, seen)]
    backs = [Pane("Fitted to the capture", f"{after.diagnostics.seen:.0%} of the surface was seen", DEFORMED, seen)]
    for title, result in results.items():
        fronts.append(Pane(title, f"mean target error {case.errors(result).mean():.1f} mm", None, aligned, result))
        if result.completion:  # the capture may have overruled it
            gap = Scene(drawn, result, truth=case.truth).completion_errors.mean()
            caption = f"whole surface {gap:.1f} mm from the truth"
            backs.append(Pane("Its hidden side", caption, DEFORMED, {"completion"}, result, behind=True))
    return fronts + backs


def _print_table(title: str, first: str, rows: Sequence[tuple[str, ...]]) -> None:
    print(f"\n{title}")
    for label, without, helped in [(first, "without completion", "with completion"), *rows]:
        print(f"  {label:24} {without:>18} {helped:>18}")
    for note in _notes(rows):
        print(f"  {note}")


def _notes(rows: Sequence[tuple[str, ...]]) -> list[str]:
    return ["* not trusted"] * any("*" in cell for row in rows for cell in row)


def _cell(case: Operation, result: navlib.Registration) -> str:
    return f"{'' if result.trusted else '*'}{case.errors(result).mean():.1f}"
