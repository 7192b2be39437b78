"""Every method's target error, before and after each completer.

python -m benchmarks.before_after [--operations N] [--out DIR]
python -m benchmarks.before_after SUITE [--learned DIR] [--out DIR]

Without a suite it simulates laparoscopic operations on the built-in liver, and uses the shipped completers.
benchmarks/suite.py gives the layout of SUITE. The learned folder holds LIVER/learned.organ, LIVER/msenet.safetensors
and LIVER/adapointr.safetensors, of which any may be missing.
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

from tqdm import tqdm

import navlib
from benchmarks.suite import KINDS, stored_cases
from navlib.completion.anchored.completer import FORMAT
from navlib.demo import WEIGHTS
from navlib.demo import liver as demo
from navlib.evaluation.registration import Case, Patient, evaluate_registration
from navlib.evaluation.registration.statistics import ALL, TRUTH
from navlib.evaluation.registration.study import BUILT_IN
from navlib.evaluation.registration.tables import before_after, change
from navlib.model.storage import read_arrays
from navlib.registration.answers import METHODS

NETWORKS = ("msenet", "adapointr")
SENSORS = ("scope", "sweep")
FIRST_SEED = 1000  # past those of the demo
# The least fall in mean target error that completion should give, in percent, by kind of capture and method.
GOALS = {(kind, "elastic"): 0 for kind in KINDS}
GOALS |= {("narrow", "elastic"): 15, ("keyhole", "elastic"): 15, ("narrow", "icp"): 20, ("narrow", "cpd"): 50}


def patient(liver, learned, kinds):
    own = {path.name: path for path in (learned / liver.name).glob("*")} if learned else {}
    model = next(liver.glob("model.*"))
    organ = navlib.Organ.load(own["learned.organ"]) if "learned.organ" in own else navlib.prepare(model)
    weights = {name: own[f"{name}.safetensors"] for name in NETWORKS if f"{name}.safetensors" in own}
    return Patient(liver.name, organ, list(stored_cases(liver, kinds)), weights)


def built_in_patient(operations, sensors):
    organ = replace(demo.built_in_organ(), learned=read_arrays(WEIGHTS / "liver_anchored.npz", FORMAT))
    cases = []
    for seed in tqdm(range(FIRST_SEED, FIRST_SEED + operations), "Operations", disable=None):
        for sensor in sensors:
            each = demo.simulate_operation(organ, seed, sensor)
            truth, surface = each.truth(each.targets), each.truth(organ.samples.points)
            cases.append(Case(str(seed), sensor, each.capture, each.targets, truth, surface))
    return Patient("built-in", organ, cases, {name: WEIGHTS / f"liver_{name}.safetensors" for name in NETWORKS})


def print_goals(results):
    print("\nGoals: the change in mean target error, with its 95% interval")
    for gain in results.completion_gains:
        goal = GOALS.get((gain.kind, gain.method))
        if goal is None or (gain.method == "elastic" and gain.completer not in ("anchored", TRUTH)):
            continue
        verdict = "ceiling" if gain.completer == TRUTH else "met" if gain.change_percent <= -goal else "MISSED"
        print(
            f"{gain.kind:10}{gain.method:8}{gain.completer:10}{gain.before_mm:6.2f} to {gain.after_mm:5.2f} mm"
            f"{change(gain):>28}{gain.change_percent:+5.0f}%   goal {-goal:3}%: {verdict}"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suite", type=Path, nargs="?")
    parser.add_argument("--operations", type=int, default=15, help="how many to simulate without a suite")
    parser.add_argument("--learned", type=Path)
    parser.add_argument("--out", type=Path, help="keeps the report, and the scores for a later run")
    parser.add_argument("--livers", nargs="+", help="default: those in the learned folder, or else all")
    parser.add_argument("--kinds", nargs="+", choices=sorted({*KINDS, *SENSORS}))
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    parser.add_argument("--completers", nargs="+", choices=(*BUILT_IN, *NETWORKS), default=())
    args = parser.parse_args()

    known = KINDS if args.suite else SENSORS
    if not set(kinds := args.kinds or known) <= set(known):
        parser.error(f"choose kinds from {known}")
    if args.suite:
        present = sorted(model.parent.name for model in args.suite.glob("*/model.*"))
        names = args.livers or [name for name in present if not args.learned or (args.learned / name).is_dir()]
        if not names or not set(names) <= set(present):
            parser.error(f"choose livers that the suite has, and the learned folder too if one is given: {present}")
        patients = [patient(args.suite / name, args.learned, kinds) for name in tqdm(names, "Organs", disable=None)]
    else:
        patients = [built_in_patient(args.operations, kinds)]
    with tempfile.TemporaryDirectory() as scratch:
        results = evaluate_registration(patients, args.out or scratch, args.methods, args.completers)
    for kind in [*kinds, ALL] if len(kinds) > 1 else kinds:
        print(f"\n{kind}, in mm\n{before_after(results, kind).text()}")
    if args.suite:
        print_goals(results)


if __name__ == "__main__":
    main()
