"""The liver paper's protocol (Poudel et al.), with the pose search and the elastic fit beside its six networks."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from navlib import completion
from navlib.arrays import Floats
from navlib.completion.data.augmentation import CROPPED_FROM
from navlib.completion.data.searches import prepared_organ
from navlib.completion.data.shapes import Reader, Shape, Shapes, fingerprint
from navlib.completion.elastic import ElasticCompleter
from navlib.completion.pose_search import search
from navlib.completion.settings import Augmentation, Hardware
from navlib.errors import NavlibError
from navlib.evaluation import metrics
from navlib.evaluation.completion.study import BASELINES, INPUT, SURFACE, Plan, Report, Scores, Study, as_in_paper
from navlib.evaluation.completion.views import Complete, PartialView, TrueMesh
from navlib.evaluation.tables import Table
from navlib.io.files import FilePath
from navlib.simulation.protocols import PAPER_VISIBLE, TEST_VIEWPOINTS, crop
from navlib.simulation.sampling import random_pose

NETWORKS = ("foldingnet", "pcn", "topnet", "grnet", "pointr", "adapointr")
POINTS = (2048, CROPPED_FROM)
NOISES = (0.5, 1.0, 3.0, 5.0)
CHAMFER = "Chamfer L1 mm"
ELASTIC, AUGMENTED = "elastic fit", "adapointr, SO(3) and noise"
_TRAINED_WITH = {"none": "", "z": ", Z", "so3": ", SO(3)"}


class Condition(NamedTuple):
    missing: float = 0.25
    rotation: str = "none"
    noise: float = 0.0

    def __str__(self) -> str:
        return f"{self.missing:.0%} missing, rotation {self.rotation}, noise {self.noise:g} mm"


CANONICAL, HARDEST = Condition(), Condition(0.75, "so3", 3.0)
# For each table, its title and columns: a heading, the test condition, and how the plain networks were trained.
TABLES: dict[str, tuple[str, list[tuple[str, Condition, str]]]] = {
    "missing": ("Canonical pose", [(f"{m:.0%} missing", Condition(m), "none") for m in (0.25, 0.5, 0.75)]),
    "rotation": (
        "Rotation in training / in testing, 25% missing",
        [
            ("Z/Z", Condition(rotation="z"), "z"),
            ("Z/SO(3)", Condition(rotation="so3"), "z"),
            ("SO(3)/SO(3)", Condition(rotation="so3"), "so3"),
        ],
    ),
    "noise": ("Noise in testing, 25% missing", [(f"{n:g} mm", Condition(noise=n), "none") for n in NOISES]),
    "hardest": ("75% missing, SO(3) and 3 mm of noise", [("all three", HARDEST, "so3")]),
}


def evaluate_liver(
    data: FilePath | Shapes,
    out: FilePath,
    plan: Plan,
    networks: Sequence[str] | None = None,
    hardware: Hardware | None = None,
) -> Report:
    """Train and score on a folder from `simulate`. What `out` holds from an earlier call is not done again."""
    study = Study("liver", data, out, plan, hardware)
    if study.shapes.at_rest is None:
        raise NavlibError(f"{study.shapes.name}: the liver protocol needs a folder that `simulate` wrote.")
    livers = [read() for read in study.shapes.split("test")[: plan.cases]]
    last_runs = {network: _searched(network) for network in NETWORKS}
    return study.in_stages(networks, last_runs, partial(_report, study, livers))


def _report(study: Study, livers: list[Shape], networks: list[str]) -> Report:
    def trained(name: str, network: str, frame: str, rotation: str, noise: float) -> Callable[[], completion.Completer]:
        augmentation = Augmentation("crop", PAPER_VISIBLE, rotation, noise, outliers=0.0)
        return study.trained(name, network, points=POINTS, frame=frame, augmentation=augmentation)

    elastic = ElasticCompleter(prepared_organ(study.shapes, study.folder / "searches"), POINTS[1])
    # One search serves all methods. Untrusted results count too, so that no hard case is left out.
    fit = lru_cache(len(livers) * len(TEST_VIEWPOINTS))(lambda view: search(elastic.organ, view.cloud))

    def pose(view: PartialView) -> Floats:
        """Kept on disk, since each later network needs it too."""
        return study.kept(f"searches/tests/{fingerprint(view.cloud):08x}", lambda: {"rigid": fit(view).rigid})["rigid"]

    def searching(model: Callable[[], completion.Completer]) -> Complete:
        return lambda view: model().complete(view.cloud, pose=pose(view))

    plain = {
        network + suffix: as_in_paper(trained(network + suffix, network, "paper", rotation, 0.0))
        for network in networks
        for rotation, suffix in _TRAINED_WITH.items()
    }
    everywhere: dict[str, Complete] = {}  # one method for every column
    if "adapointr" in networks:
        everywhere[AUGMENTED] = as_in_paper(trained(AUGMENTED, "adapointr", "paper", "so3", max(NOISES)))
    for network in networks:
        everywhere[_searched(network)] = searching(trained(_searched(network), network, "search", "none", max(NOISES)))
    everywhere |= {ELASTIC: lambda view: elastic.from_fit(fit(view)), **BASELINES}

    needed: dict[Condition, dict[str, Complete]] = {}
    for _, columns in TABLES.values():
        for _, condition, rotation in columns:
            names = [network + _TRAINED_WITH[rotation] for network in networks]
            needed.setdefault(condition, {}).update({name: plain[name] for name in names})
    scores = {
        condition: study.score(str(condition), partial(make_views, livers, condition), methods | everywhere, _measure)
        for condition, methods in needed.items()
    }
    tables = {name: _table(name, networks, list(everywhere), scores) for name in TABLES}
    remark = (
        f"{len(livers)} held-out deformations. Networks without the pose search are told the true centre and size, as"
        f" in the paper. Those with it, and `{AUGMENTED}`, were trained once, with up to {max(NOISES):g} mm of noise."
    )
    return study.report("Liver completion", remark, tables | {"goals": _goals(networks, scores)}, scores)


def make_views(livers: Sequence[Reader], condition: Condition) -> list[PartialView]:
    """Conditions share their samples and viewpoints, so that they can be compared view by view."""
    views = []
    for number, read in enumerate(livers):
        shape, rng = read(), np.random.default_rng([number, 3])
        mesh = TrueMesh(shape.vertices, shape.faces)
        truth, second = shape.sample(CROPPED_FROM, rng), shape.sample(CROPPED_FROM, rng)
        for viewpoint in TEST_VIEWPOINTS:
            cloud = crop(truth, viewpoint, round(condition.missing * CROPPED_FROM), POINTS[0])
            cloud = cloud + rng.normal(0, condition.noise, cloud.shape)
            turn = random_pose(rng, condition.rotation)[:3, :3].T
            views.append(PartialView(cloud @ turn, truth @ turn, second @ turn, mesh, turn.T))
    return views


def _searched(network: str) -> str:
    return f"{network} + pose search"


def _measure(points: Floats, view: PartialView) -> dict[str, float]:
    return {
        CHAMFER: metrics.chamfer_l1(points, view.truth),
        "Hausdorff mm": metrics.hausdorff(points, view.truth),
        "F-score at 1 mm": metrics.f_score(points, view.truth, 1.0),
    }


def _table(name: str, networks: list[str], others: list[str], scores: dict[Condition, dict[str, Scores]]) -> Table:
    title, columns = TABLES[name]
    rows = []
    for metric in scores[CANONICAL][INPUT].means:
        for method in (*networks, *others):
            runs = [(c, method + _TRAINED_WITH[r] if method in networks else method) for _, c, r in columns]
            rows.append([metric, method, *(scores[condition][run].means[metric] for condition, run in runs)])
    return Table(["metric", "method", *(heading for heading, _, _ in columns)], rows, title)


def _goals(networks: list[str], scores: dict[Condition, dict[str, Scores]]) -> Table:
    def chamfer(method: str, condition: Condition = CANONICAL) -> float:
        return scores[condition][method].means[CHAMFER]

    ratios = []
    for network in networks:
        turned = chamfer(_searched(network), Condition(rotation="so3"))
        ratios += [
            (f"{_searched(network)}: Chamfer, SO(3) / canonical", turned / chamfer(_searched(network)), 1.1),
            (f"{_searched(network)}: Chamfer, SO(3) / plain {network}, canonical", turned / chamfer(network), 1.1),
            (f"{network}: Chamfer / the input's, 25% missing", chamfer(network) / chamfer(INPUT), 1.0),
        ]
    if "adapointr" in networks:
        errors = {method: score.means[SURFACE] for method, score in scores[HARDEST].items()}
        best = min([ELASTIC, *map(_searched, networks)], key=errors.__getitem__)
        ratios.append((f"{best} / {AUGMENTED}: point-to-surface, hardest case", errors[best] / errors[AUGMENTED], 0.5))
    rows = [[what, ratio, most, "yes" if ratio <= most else "NO"] for what, ratio, most in ratios]
    return Table(["ratio", "measured", "at most", "met"], rows, "Goals")
