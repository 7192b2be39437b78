"""Every method's target error on a suite, before and after each completer.

python -m benchmarks.before_after SUITE [--learned DIR] [--out DIR]

benchmarks/suite.py gives the layout of SUITE. The learned folder holds LIVER/learned.organ, LIVER/msenet.safetensors
and LIVER/adapointr.safetensors, of which any may be missing.
"""

import argparse
import tempfile
from pathlib import Path

from tqdm import tqdm

import navlib
from benchmarks.suite import KINDS, stored_cases
from navlib.evaluation.registration import Patient, evaluate_registration
from navlib.evaluation.registration.statistics import NONE, TRUTH
from navlib.evaluation.registration.tables import before_after, change
from navlib.registration.answers import METHODS

NETWORKS = ("msenet", "adapointr")
# The least fall in mean target error that completion should give, in percent, by kind of capture and method.
GOALS = {(kind, "elastic"): 0 for kind in KINDS}
GOALS |= {("narrow", "elastic"): 15, ("keyhole", "elastic"): 15, ("narrow", "icp"): 20, ("narrow", "cpd"): 50}


def patient(liver, learned, kinds):
    own = {path.name: path for path in (learned / liver.name).glob("*")} if learned else {}
    model = next(liver.glob("model.*"))
    organ = navlib.Organ.load(own["learned.organ"]) if "learned.organ" in own else navlib.prepare(model)
    weights = {name: own[f"{name}.safetensors"] for name in NETWORKS if f"{name}.safetensors" in own}
    return Patient(liver.name, organ, list(stored_cases(liver, kinds)), weights)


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
    parser.add_argument("suite", type=Path)
    parser.add_argument("--learned", type=Path)
    parser.add_argument("--out", type=Path, help="keeps the report, and the scores for a later run")
    parser.add_argument("--livers", nargs="+", help="default: those in the learned folder, or else all")
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    parser.add_argument("--completers", nargs="+", choices=(NONE, "elastic", "anchored", *NETWORKS, TRUTH), default=())
    args = parser.parse_args()

    present = sorted(model.parent.name for model in args.suite.glob("*/model.*"))
    names = args.livers or [name for name in present if not args.learned or (args.learned / name).is_dir()]
    if not names or not set(names) <= set(present):
        parser.error(f"choose livers that the suite has, and the learned folder too if one is given: {present}")
    patients = [patient(args.suite / name, args.learned, args.kinds) for name in tqdm(names, "Organs", disable=None)]
    with tempfile.TemporaryDirectory() as scratch:
        results = evaluate_registration(patients, args.out or scratch, args.methods, args.completers)
    for kind in args.kinds:
        print(f"\n{kind}, in mm\n{before_after(results, kind).text()}")
    print_goals(results)


if __name__ == "__main__":
    main()
