"""What both protocols do: train on one budget, score on held-out cases, and keep every finished step."""

import re
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from tqdm import tqdm

from navlib import completion
from navlib.arrays import Floats
from navlib.completion.data.datasets import open_shapes
from navlib.completion.data.shapes import Shapes
from navlib.completion.settings import SIZES, Budget, Hardware, Settings, check_choice
from navlib.errors import MissingExtraError, NavlibError
from navlib.evaluation.completion.views import Complete, PartialView
from navlib.evaluation.tables import Table
from navlib.io.files import FilePath
from navlib.io.resuming import cached_arrays, claim_folder, write_text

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


BASELINES: dict[str, Complete] = {INPUT: lambda view: view.cloud, FLOOR: lambda view: view.second_sample}


class Study:
    def __init__(self, protocol: str, data: FilePath | Shapes, out: FilePath, plan: Plan, hardware: Hardware | None):
        self.shapes, self.folder, self.plan, self.hardware = open_shapes(data), Path(out).expanduser(), plan, hardware
        self.record = {"version": VERSION, "protocol": protocol, "data": self.shapes.fingerprint, **asdict(plan)}
        self.runs: dict[str, dict[str, Any]] = {}

    def in_stages(
        self, asked: Sequence[str] | None, last_runs: dict[str, str], report: Callable[[list[str]], Report]
    ) -> Report:
        """Add one network at a time to those that the folder has, so that its tables are whole at any stop.

        `last_runs` names the run that each of the protocol's networks trains last. None asks for them all.
        """
        for name in (asked := list(dict.fromkeys(asked or last_runs))):
            check_choice("network of this protocol", name, last_runs)
        claim_folder(self.folder / INDEX, self.record)
        done = {network for network, run in last_runs.items() if self._model_path(run).exists()}
        for network in [name for name in asked if name not in done] or asked[:1]:
            done.add(network)
            latest = report([name for name in last_runs if name in done])
        return latest

    def _model_path(self, name: str) -> Path:
        return self.folder / "models" / f"{_file_name(name)}.safetensors"

    def kept(self, name: str, compute: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        """Arrays that are computed once, and then read from the folder."""
        return cached_arrays(self.folder / f"{'/'.join(map(_file_name, name.split('/')))}.npz", compute)

    def trained(self, name: str, network: str, **choices: Any) -> Callable[[], "completion.Completer"]:
        """Train now, unless that is done. The model is loaded only if something is left to score."""
        plan, path = self.plan, self._model_path(name)
        settings = Settings(network, plan.size, budget=plan.budget, searches=plan.searches, seed=plan.seed, **choices)
        if name not in self.runs:
            tqdm.write(f"Run {len(self.runs) + 1}: {name}")
            searches = self.folder / "searches"
            record = completion.train(self.shapes, path, settings, self.hardware, searches_folder=searches)
            assert record is not None
            self.runs[name] = record
        return cache(lambda: completion.load(path))

    def score(
        self,
        condition: str,
        make_views: Callable[[], Sequence[PartialView]],
        methods: dict[str, Complete],
        measure: Callable[[Floats, PartialView], dict[str, float]],
    ) -> dict[str, Scores]:
        """Every method on the same cases. The stored files hold each case's figures."""

        def measured(name: str) -> dict[str, Any]:
            if find_spec("igl") is None:
                raise MissingExtraError(
                    f"{self.folder}: the networks are trained, but scoring them needs libigl. "
                    "Copy the folder to a machine that has it, and run the same study there."
                )
            rows = []
            shown: dict[str, Any] = {}
            for view in tqdm(views(), f"{condition}: {name}", leave=False):
                points = methods[name](view)
                errors = view.mesh.distances(points @ view.turn)
                rows.append(measure(points, view) | {SURFACE: float(errors.mean())})
                shown = shown or {"points": points, "errors": errors}
            return {"metrics": list(rows[0]), "values": [list(row.values()) for row in rows], **shown}

        views, scores = cache(make_views), {}
        for name in methods:
            stored = self.kept(f"scores/{condition}/{name}", partial(measured, name))
            means = dict(zip(stored["metrics"].tolist(), stored["values"].mean(axis=0).tolist(), strict=True))
            scores[name] = Scores(means, Panel(name, stored["points"], stored["errors"]))
        return scores

    def report(self, title: str, tested: str, tables: dict[str, Table], scores: dict[Any, dict[str, Scores]]) -> Report:
        """Write a CSV file for each table, and results.md with them all. `tested` says what was scored, and how."""
        runs = [
            [name, run["samples"], run["seconds"], run["samples"] / run["seconds"]] for name, run in self.runs.items()
        ]
        tables["training"] = Table(["run", "samples", "seconds", "samples a second"], runs, "What each run got")
        for name, table in tables.items():
            table.write_csv(self.folder / f"{name}.csv")
        preamble = (
            f"# {title}\n\nEvery network is of the size `{self.plan.size}` and was trained for {self.plan.budget}, "
            f"with the seed {self.plan.seed}. Figures are means over eight views each of {tested}"
        )
        text = "\n\n".join([preamble, *map(Table.markdown, tables.values())]) + "\n"
        write_text(self.folder / "results.md", text)
        galleries = {_file_name(str(name)): [each.example for each in rows.values()] for name, rows in scores.items()}
        return Report(text, galleries)


def as_in_paper(model: Callable[[], "completion.Completer"]) -> Complete:
    """The papers' way to run a network: normalised by the true shape."""
    return lambda view: model().complete_as_in_paper(view.cloud, view.truth)


def _file_name(words: str) -> str:
    return re.sub(r"[^a-z0-9.]+", "-", words.lower()).strip("-")
