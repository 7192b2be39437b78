"""What both protocols do: train on one budget, score on held-out cases, and keep every finished step."""

import re
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from functools import cache, cached_property, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from navlib import completion
from navlib.arrays import Floats, Indices
from navlib.completion.data.datasets import open_shapes
from navlib.completion.data.shapes import Shape, Shapes
from navlib.completion.settings import SIZES, Budget, Hardware, Settings, check_choice
from navlib.errors import NavlibError
from navlib.evaluation.completion.tables import Table
from navlib.io.files import FilePath
from navlib.io.resuming import cached_arrays, claim_folder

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
class Surface:
    """A true mesh. Its search tree takes longer to build than to use, so all of its cases share one."""

    vertices: Floats
    faces: Indices

    @classmethod
    def of(cls, shape: Shape) -> "Surface":
        return cls(np.ascontiguousarray(shape.vertices, float), np.ascontiguousarray(shape.faces, np.int64))

    @cached_property
    def _tree(self) -> Any:
        import igl

        tree = igl.AABB()
        tree.init(self.vertices, self.faces)
        return tree

    def distances(self, points: Floats) -> Floats:
        return np.sqrt(self._tree.squared_distance(self.vertices, self.faces, np.ascontiguousarray(points, float))[0])


@dataclass(frozen=True, eq=False)
class Case:
    cloud: Floats
    truth: Floats
    second_sample: Floats  # of the same surface: no completion that is sampled alike can score better
    surface: Surface
    turn: Floats = field(default_factory=lambda: np.eye(3))  # the rotation from the surface to the clouds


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
        claim_folder(self.folder / INDEX, self.record)

    def in_stages(self, asked: list[str], last_runs: dict[str, str], report: Callable[[list[str]], Report]) -> Report:
        """Add one network at a time to those that the folder has, so that its tables are whole at any stop.

        `last_runs` names the run that each of the protocol's networks trains last.
        """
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
        make_cases: Callable[[], Sequence[Case]],
        methods: dict[str, Method],
        measure: Callable[[Floats, Case], dict[str, float]],
    ) -> dict[str, Scores]:
        """Every method on the same cases. The stored files hold each case's figures."""

        def measured(name: str) -> dict[str, Any]:
            self._need_libigl()
            rows = []
            shown: dict[str, Any] = {}
            for case in tqdm(cases(), f"{condition}: {name}", leave=False):
                points = methods[name](case)
                errors = case.surface.distances(points @ case.turn)
                rows.append(measure(points, case) | {SURFACE: float(errors.mean())})
                shown = shown or {"points": points, "errors": errors}
            return {"metrics": list(rows[0]), "values": [list(row.values()) for row in rows], **shown}

        cases, scores = cache(make_cases), {}
        for name in methods:
            stored = self.kept(f"scores/{condition}/{name}", partial(measured, name))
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
    return list(dict.fromkeys(networks or offered))


def galleries(scores: dict[str, dict[str, Scores]]) -> dict[str, list[Panel]]:
    return {_file_name(name): [score.example for score in methods.values()] for name, methods in scores.items()}


def _file_name(words: str) -> str:
    return re.sub(r"[^a-z0-9.]+", "-", words.lower()).strip("-")
