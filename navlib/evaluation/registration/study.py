"""The before/after study: every method with every completer, on the same cases."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from uuid import uuid4

import numpy as np
from tqdm import tqdm

from navlib.completion.choosing import choose_completer
from navlib.errors import NavlibError
from navlib.evaluation.registration.cases import Patient, Trial, checked_trials
from navlib.evaluation.registration.report import write_report
from navlib.evaluation.registration.scoring import Score, TrueSurface, score
from navlib.evaluation.registration.statistics import NONE, TRUTH, Results, Row
from navlib.evaluation.registration.store import Store, code_digest, digest
from navlib.io.files import FilePath, input_file, reading
from navlib.registration import baselines
from navlib.registration.answers import METHODS, Completer

BUILT_IN = (NONE, "elastic", "anchored", TRUTH)

Choice = Completer | FilePath


@dataclass(frozen=True, eq=False)
class _Task:
    """One case, and each completer that it can be run with."""

    patient: Patient
    trial: Trial
    key: str
    completers: dict[str, tuple[Choice, str]]  # what each name means for this patient, and its digest


def evaluate_registration(
    patients: Sequence[Patient], out: FilePath, methods: Sequence[str] = METHODS, completers: Sequence[FilePath] = ()
) -> Results:
    """Score what `out` still lacks, and write the tables and the report there.

    A completer is "elastic", "anchored", "truth", a name in `Patient.completers`, or a weights file for all patients.
    It runs on the cases that have it, and the default is all that any case has. "none" is always run.
    """
    methods = checked_methods(methods)
    tasks = _tasks(patients, completers)
    store = Store(out)
    scores = [store.read(task.key) for task in tasks]
    missing = [_missing(task, found, methods) for task, found in zip(tasks, scores, strict=True)]
    total = sum(len(task.completers) for task in tasks) * len(methods)
    done = total - sum(len(left) for jobs in missing for left in jobs.values())
    runner = _Runner()
    with tqdm(desc="Registering", total=total, initial=done, disable=None) as progress:
        for task, found, jobs in zip(tasks, scores, missing, strict=True):
            if jobs:
                found |= (new := runner.run(task, jobs))
                store.write(task.key, found)
                progress.update(len(new))
    results = Results(
        [
            Row.of(task.patient.name, task.trial.case, method, name, found[_key(task, name, method)])
            for task, found in zip(tasks, scores, strict=True)
            for method in methods
            for name in task.completers
        ]
    )
    write_report(store.folder, results)
    return results


def checked_methods(methods: Sequence[str]) -> list[str]:
    names = list(dict.fromkeys([methods] if isinstance(methods, str) else methods))
    if not names or not set(names) <= set(METHODS):
        raise NavlibError(f"Unknown methods in {names}. Choose from: {', '.join(METHODS)}.")
    for name in names:
        baselines.check_available(name)
    return names


class _Runner:
    """Holds one patient's completers at a time."""

    def __init__(self) -> None:
        self.patient: Patient | None = None
        self.loaded: dict[str, Completer | None] = {}
        self.rehearsed: set[str] = set()

    def run(self, task: _Task, missing: dict[str, list[str]]) -> dict[str, Score]:
        organ = task.patient.organ
        if task.patient is not self.patient:
            self.patient, self.loaded = task.patient, {}
        if task.trial.surface is not None:
            self.loaded[TRUTH] = TrueSurface(task.trial.surface)
        for name in missing.keys() - self.loaded.keys():
            self.loaded[name] = choose_completer(task.completers[name][0], organ, "elastic")
        # A first call loads code and kernels, which no later one does: it is not the one to time.
        for name in missing.keys() - self.rehearsed:
            list(score(organ, task.trial, {name: (self.loaded[name], missing[name][:1])}))
            self.rehearsed.add(name)
        jobs = {name: (self.loaded[name], methods) for name, methods in missing.items()}
        return {_key(task, name, method): figures for name, method, figures in score(organ, task.trial, jobs)}


def _key(task: _Task, completer: str, method: str) -> str:
    return f"{method} {completer} {task.completers[completer][1]}".strip()


def _missing(task: _Task, found: dict[str, Score], methods: list[str]) -> dict[str, list[str]]:
    left = {name: [m for m in methods if _key(task, name, m) not in found] for name in task.completers}
    return {name: methods for name, methods in left.items() if methods}


def _tasks(patients: Sequence[Patient], completers: Sequence[FilePath]) -> list[_Task]:
    if not patients or len({patient.name for patient in patients}) < len(patients):
        raise NavlibError("A study needs one or more patients, each with its own name. Rename their files or folders.")
    asked = [completers] if isinstance(completers, str | PathLike) else list(completers)
    files = [Path(choice) for choice in asked if Path(choice).suffix.lower() == ".safetensors"]
    wanted = [NONE, *(Path(choice).stem if Path(choice) in files else str(choice) for choice in asked)]
    tasks = []
    for patient in patients:
        trials, offered, organ = checked_trials(patient), _offered(patient, files), patient.organ
        model = digest(code_digest(), organ.solid.vertices, organ.modes.shapes)
        for trial in trials:
            capture = trial.capture
            key = digest(model, capture.points, capture.initial, capture.sensor, trial.targets, trial.truth)
            known = offered if trial.surface is None else offered | {TRUTH: (TRUTH, digest(trial.surface))}
            chosen = {name: known[name] for name in (wanted if asked else known) if name in known}
            tasks.append(_Task(patient, trial, key, chosen))
    for name in wanted:
        if not any(name in task.completers for task in tasks):
            raise NavlibError(
                f"No case has the completer {name!r}. Use elastic; anchored, with an organ from `learn`; truth, "
                "with a true surface; a *.safetensors file; or the name of one in a patient's folder."
            )
    return tasks


def _offered(patient: Patient, files: list[Path]) -> dict[str, tuple[Choice, str]]:
    offered: dict[str, tuple[Choice, str]] = {NONE: (NONE, ""), "elastic": ("elastic", "")}
    if learned := patient.organ.learned:
        offered["anchored"] = "anchored", digest(*(learned[name] for name in sorted(learned)))
    for name, choice in [*patient.completers.items(), *((file.stem, file) for file in dict.fromkeys(files))]:
        if name in (*BUILT_IN, *offered):
            raise NavlibError(f"{patient.name}: two completers are named {name!r}. Rename the weights file.")
        if isinstance(choice, str | PathLike):
            path = input_file(choice, "weights", [".safetensors"])
            with reading(path):
                offered[name] = path, digest(np.fromfile(path, np.uint8))
        else:
            offered[name] = choice, uuid4().hex  # an object may have changed since it was last scored
    return offered
