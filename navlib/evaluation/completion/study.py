"""What both protocols do: train on one budget, score on held-out cases, and keep every finished step."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from navlib import completion
from navlib.arrays import Floats, Indices
from navlib.completion.datasets import open_shapes
from navlib.completion.settings import SIZES, Budget, Hardware, Settings, check_choice
from navlib.completion.shapes import Shapes
from navlib.errors import NavlibError
from navlib.evaluation.completion.tables import Table
from navlib.evaluation.metrics import surface_distances
from navlib.io.files import FilePath, atomic_path, reading

VERSION = 1
INDEX = "study.json"
INPUT, FLOOR = "return the input", "sampling floor"
SURFACE = "point-to-surface mm"


@dataclass(frozen=True)
class Plan:
    budget: Budget = Budget(minutes=10.0)  # noqa: RUF009 - frozen. The same for every run.
    size: str = "small"
    cases: int = 10  # test shapes, of each kind for IntrA; each is seen from eight viewpoints
    searches: int = 2000
    seed: int = 0

    def __post_init__(self) -> None:
        check_choice("size", self.size, SIZES)
        if self.cases < 1 or self.budget == Budget():
            raise NavlibError("A study needs 1 or more cases, and a budget in minutes or samples.")


@dataclass(frozen=True, eq=False)
class Case:
    cloud: Floats
    truth: Floats
    second_sample: Floats  # of the same surface: no completion that is sampled alike can score better
    vertices: Floats
    faces: Indices


class Panel(NamedTuple):
    title: str
    points: Floats
    errors: Floats  # to the true surface, in mm


class Report(NamedTuple):
    text: str  # as in results.md
    galleries: dict[str, list[Panel]]  # the first case of each condition, by every method


class Scores(NamedTuple):
    means: dict[str, float]
    example: Panel


Method = Callable[[Case], Floats]
BASELINES: dict[str, Method] = {INPUT: lambda case: case.cloud, FLOOR: lambda case: case.second_sample}


class Study:
    def __init__(self, protocol: str, data: FilePath | Shapes, out: FilePath, plan: Plan, hardware: Hardware | None):
        self.shapes, self.folder, self.plan, self.hardware = open_shapes(data), Path(out).expanduser(), plan, hardware
        self.record = {"version": VERSION, "protocol": protocol, "data": self.shapes.fingerprint, **asdict(plan)}
        self.runs: dict[str, dict[str, Any]] = {}

    def claim_folder(self) -> None:
        """Results of other settings are never mixed in, and other files never replaced."""
        index = self.folder / INDEX
        if index.exists():
            with reading(index):
                found = json.loads(index.read_text(encoding="utf-8"))
                changed = [name for name, value in self.record.items() if found.get(name) != value]
            if changed:
                raise NavlibError(
                    f"{index}: this study differs in its {', '.join(changed)}, and is kept. "
                    "Give the same settings to go on, or another --out."
                )
        elif self.folder.exists() and (not self.folder.is_dir() or any(self.folder.iterdir())):
            raise NavlibError(f"{self.folder}: this holds other files, which are kept. Give --out a new folder.")
        else:
            with atomic_path(index) as path:
                path.write_text(json.dumps(self.record, indent=1), encoding="utf-8")

    def trained(self, name: str, network: str, **choices: Any) -> Callable[[], "completion.Completer"]:
        """Train now, unless that is done. The model is loaded only if something is left to score."""
        plan, path = self.plan, self.folder / "models" / f"{_file_name(name)}.safetensors"
        settings = Settings(network, plan.size, budget=plan.budget, searches=plan.searches, seed=plan.seed, **choices)
        tqdm.write(f"Run {len(self.runs) + 1}: {name}")
        record = completion.train(self.shapes, path, settings, self.hardware, searches_folder=self.folder / "searches")
        assert record is not None
        self.runs[name] = record
        return cache(lambda: completion.load(path))

    def score(
        self,
        condition: str,
        make_cases: Callable[[], Sequence[Case]],
        methods: dict[str, Method],
        measure: Callable[[Floats, Case], dict[str, float]],
    ) -> dict[str, Scores]:
        """Every method on the same cases. The stored files hold each case's figures."""
        cases, scores = cache(make_cases), {}
        for name, method in methods.items():
            path = self.folder / "scores" / _file_name(condition) / f"{_file_name(name)}.npz"
            if not path.exists():
                self._need_libigl()
                rows = []
                shown: dict[str, Any] = {}
                for case in tqdm(cases(), f"{condition}: {name}", leave=False):
                    points = method(case)
                    errors = surface_distances(points, case.vertices, case.faces)
                    rows.append(measure(points, case) | {SURFACE: float(errors.mean())})
                    shown = shown or {"points": points, "errors": errors}
                values = [list(row.values()) for row in rows]
                with atomic_path(path) as temporary:
                    np.savez(temporary, metrics=list(rows[0]), values=values, **shown)
            with reading(path), np.load(path) as stored:
                means = dict(zip(stored["metrics"].tolist(), stored["values"].mean(axis=0).tolist(), strict=True))
                scores[name] = Scores(means, Panel(name, stored["points"], stored["errors"]))
        return scores

    def _need_libigl(self) -> None:
        if find_spec("igl") is None:
            raise NavlibError(
                f"{self.folder}: the networks are trained, but scoring them needs libigl. "
                "Copy the folder to a machine that has it, and run the same command there."
            )

    def training_table(self) -> Table:
        rows = [
            [name, str(run["samples"]), run["seconds"], run["samples"] / run["seconds"]]
            for name, run in self.runs.items()
        ]
        return Table("training", "What each run got", ["run", "samples", "seconds", "samples a second"], rows)

    def preamble(self, title: str, tested: str) -> str:
        return (
            f"# {title}\n\nEvery network is of the size `{self.plan.size}` and was trained for {self.plan.budget}, "
            f"with the seed {self.plan.seed}. Figures are means over {tested}, each seen from eight viewpoints."
        )


def told_the_truth(model: Callable[[], "completion.Completer"]) -> Method:
    """The papers' way to run a network: normalised by the true shape."""
    return lambda case: model().complete_as_in_paper(case.cloud, case.truth)


def chosen(networks: Sequence[str] | None, offered: Sequence[str]) -> list[str]:
    for name in networks or ():
        check_choice("network of this protocol", name, offered)
    return [name for name in offered if not networks or name in networks]


def galleries(scores: dict[str, dict[str, Scores]]) -> dict[str, list[Panel]]:
    return {_file_name(name): [score.example for score in methods.values()] for name, methods in scores.items()}


def _file_name(words: str) -> str:
    return re.sub(r"[^a-z0-9.]+", "-", words.lower()).strip("-")
