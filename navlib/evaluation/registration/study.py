"""The before/after study: every method with every completer, on the same cases."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from os import PathLike
from pathlib import Path
from uuid import uuid4

import numpy as np
from tqdm import tqdm

from navlib.completion.anatomical.completer import expectations_of
from navlib.completion.choosing import choose_completer
from navlib.errors import NavlibError
from navlib.evaluation.registration.cases import Patient, Trial, checked_trials
from navlib.evaluation.registration.methods import Method, checked_methods
from navlib.evaluation.registration.report import write_report
from navlib.evaluation.registration.scoring import Example, Score, TrueSurface, example, score
from navlib.evaluation.registration.statistics import NONE, TRUTH, Results, Row
from navlib.evaluation.registration.store import Store, code_digest, digest
from navlib.io.files import FilePath, input_file, reading
from navlib.registration.answers import METHODS, Completer

BUILT_IN = (NONE, "elastic", "anatomical", "anchored", TRUTH)

Choice = Completer | FilePath


@dataclass(frozen=True, eq=False)
class _Task:
    """One case, and each completer that it can be run with."""

    patient: Patient
    trial: Trial
    key: str
    completers: dict[str, tuple[Choice, str]]  # what each name means for this patient, and its digest


def evaluate_registration(
    patients: Sequence[Patient],
    out: FilePath,
    methods: Sequence[Method] | Mapping[str, Method] = METHODS,
    completers: Sequence[FilePath] = (),
) -> Results:
    """Measure the target registration error (TRE) of every method with every completer, and write a report.

    Args:
        patients: The organs and their cases.
        out: A new folder, or that of an earlier study, whose scores are not computed again.
        methods: Names of navlib's methods, and functions of your own that take a `MethodInput`. A mapping gives those
            their names. By default all of navlib's.
        completers: Each is "elastic", "anchored", "truth", a name in `Patient.completers`, or a weights file for all
            patients, and runs on the cases that have it. By default all that any case has. "none" is always run.

    Returns:
        The tables. `out` holds them too, with report.html and figures.pdf.

    Example:
        >>> results = evaluate_registration(read_patients("cases"), "study", methods=["elastic", "icp"])
    """
    named, tasks = checked_methods(methods), _tasks(patients, completers)
    store, runner, rows = Store(out), _Runner(named), []
    for task in tqdm(tasks, "Registering", unit="case", disable=None):
        scores = store.read(task.key)
        if new := runner.run(task, scores):
            store.write(task.key, scores := scores | new)
        for method, name in product(named, task.completers):
            rows.append(
                Row.of(task.patient.name, task.trial.case, method, name, scores[runner.key(task, name, method)])
            )
    write_report(store.folder, results := Results(rows), runner.examples(tasks, rows))
    return results


class _Runner:
    """Holds one patient's completers at a time."""

    def __init__(self, methods: dict[str, Method]) -> None:
        self.methods = methods
        # A function may have changed since it was last scored.
        self.marks = {name: f"{name} {uuid4().hex}" if callable(method) else name for name, method in methods.items()}
        self.patient: Patient | None = None
        self.loaded: dict[str, Completer | None] = {}
        self.warmed: set[str] = set()

    def key(self, task: _Task, completer: str, method: str) -> str:
        return f"{self.marks[method]} {completer} {task.completers[completer][1]}".strip()

    def completer(self, task: _Task, name: str) -> Completer | None:
        if task.patient is not self.patient:
            self.patient, self.loaded = task.patient, {}
        if name == TRUTH and task.trial.surface is not None:
            return TrueSurface(task.trial.surface)
        if name not in self.loaded:
            self.loaded[name] = choose_completer(task.completers[name][0], task.patient.organ, "elastic")
        return self.loaded[name]

    def run(self, task: _Task, stored: dict[str, Score]) -> dict[str, Score]:
        """The scores that `stored` lacks."""
        organ, jobs = task.patient.organ, {}
        for name in task.completers:
            if missing := {m: method for m, method in self.methods.items() if self.key(task, name, m) not in stored}:
                jobs[name] = self.completer(task, name), missing
                if name not in self.warmed:  # A first call loads code and kernels, so it is not the one to time.
                    list(score(organ, task.trial, {name: (jobs[name][0], dict([*missing.items()][:1]))}))
                    self.warmed.add(name)
        return {self.key(task, name, m): figures for name, m, figures in score(organ, task.trial, jobs)} if jobs else {}

    def examples(self, tasks: list[_Task], rows: list[Row]) -> list[Example]:
        """The median and the worst of the cases with the most completers. A rule picks them, so neither is lucky."""
        first, most = rows[0].method, max(len(task.completers) for task in tasks)
        plain = [row for row in rows if (row.method, row.completer) == (first, NONE)]
        ranked = [(row, task) for row, task in zip(plain, tasks, strict=True) if len(task.completers) == most > 1]
        ranked.sort(key=lambda pair: pair[0].score.error_mm)
        examples = []
        for place, rank in ({len(ranked) - 1: "worst", (len(ranked) - 1) // 2: "median"} if ranked else {}).items():
            row, task = ranked[place]
            caption = (
                f"{', '.join(row.case)}: the {rank} case of {len(ranked)}, by the TRE of {first} without completion, "
                f"{row.score.error_mm:.1f} mm. The capture is orange."
            )
            completers = {name: self.completer(task, name) for name in task.completers if name != TRUTH}
            examples.append(example(task.patient.organ, task.trial, completers, caption))
        return [each for each in reversed(examples) if each.completions]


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
            cameras = [camera.camera_to_world for camera in capture.cameras if camera]
            given = capture.points, capture.views, capture.initial, capture.sensor, capture.landmarks, *cameras
            key = digest(model, *given, trial.targets, trial.truth)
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
    if expectations := expectations_of(patient.organ):
        offered["anatomical"] = "anatomical", digest(*vars(expectations).values())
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
