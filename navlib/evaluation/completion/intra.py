"""MSENet's protocol on IntrA (Ma et al.): seven networks and the ablation, by aneurysm and vessel."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from navlib import ops
from navlib.arrays import Floats
from navlib.completion.data.augmentation import DEPTH_VIEWS, depth_view
from navlib.completion.data.shapes import Shape, Shapes
from navlib.completion.settings import ABLATIONS, Hardware
from navlib.errors import NavlibError
from navlib.evaluation import metrics
from navlib.evaluation.completion.study import BASELINES, INPUT, Plan, Report, Study, as_in_paper
from navlib.evaluation.completion.views import PartialView, TrueMesh
from navlib.evaluation.tables import Table
from navlib.io.files import FilePath

NETWORKS = ("atlasnet", "foldingnet", "pcn", "msn", "grnet", "sparenet", "msenet")
GROUPS = ("aneurysm", "vessel")
POINTS = (512, 2048)
CHAMFER = "Chamfer L2 x1000"
AS_SHIPPED = "msenet, equivariant frame"
ABLATED = {f"msenet without {' and '.join(parts)}": parts for parts in (ABLATIONS, ABLATIONS[:1], ABLATIONS[1:])}
PAPER_CHAMFER = dict(zip(NETWORKS, (2.061, 3.929, 3.971, 1.508, 2.013, 1.174, 0.998), strict=True))  # its Table 2


def evaluate_intra(
    data: FilePath | Shapes,
    out: FilePath,
    plan: Plan,
    networks: Sequence[str] | None = None,
    hardware: Hardware | None = None,
) -> Report:
    """Train and score on IntrA as downloaded. What `out` holds from an earlier call is not done again."""
    study = Study("intra", data, out, plan, hardware)
    tested = _test_shapes(study.shapes, plan.cases)
    last_runs = {name: AS_SHIPPED if name == "msenet" else name for name in NETWORKS}
    return study.in_stages(networks, last_runs, partial(_report, study, tested))


def _report(study: Study, tested: dict[str, list[Shape]], networks: list[str]) -> Report:
    trained = partial(study.trained, points=POINTS)
    methods = {name: as_in_paper(trained(name, name, frame="paper")) for name in networks}
    if "msenet" in networks:
        for name, parts in ABLATED.items():
            methods[name] = as_in_paper(trained(name, "msenet", frame="paper", without=parts))
        model = trained(AS_SHIPPED, "msenet", frame="equivariant")
        methods[AS_SHIPPED] = lambda view: model().complete(view.cloud)
    methods |= BASELINES
    scores = {group: study.score(group, partial(_views, tested[group]), methods, _measure) for group in GROUPS}

    def figures(method: str, metric: str) -> list[float]:
        by_group = [scores[group][method].means[metric] for group in GROUPS]
        return [*by_group, float(np.mean(by_group))]

    def table(title: str, shown: Sequence[str]) -> Table:
        measured = scores[GROUPS[0]][INPUT].means
        rows = [[m, method, *figures(method, m)] for m in measured for method in (*shown, *BASELINES)]
        return Table(["metric", "method", *GROUPS, "mean of both"], rows, title)

    tables = {"networks": table("Networks", [name for name in methods if name not in ABLATED | BASELINES])}
    if "msenet" in networks:
        tables["ablation"] = table("MSENet's ablation", [*ABLATED, "msenet"])
    tables["ranking"] = _ranking({name: figures(name, CHAMFER)[-1] for name in (*networks, INPUT)})
    counts = " and ".join(f"{len(tested[group])} {group}" for group in GROUPS)
    remark = (
        f"{counts} segments of held-out patients. Chamfer, EMD and F-score are on shapes scaled to a longest side of 1."
        f" All networks but `{AS_SHIPPED}` are told the true centre and size."
    )
    return study.report("Vessel completion", remark, tables, scores)


def _test_shapes(shapes: Shapes, count: int) -> dict[str, list[Shape]]:
    """Up to `count` of each group, spread over the test patients."""
    held_out = [read() for read in shapes.split("test")] if shapes.kind in ("intra", "generated-vessels") else []
    tested = {}
    for group in GROUPS:
        found = [shape for shape in held_out if shape.group == group]
        if not found:
            raise NavlibError(f"{shapes.name}: there is no {group} to test on. Give the whole of IntrA, as downloaded.")
        tested[group] = [found[i] for i in np.linspace(0, len(found) - 1, min(count, len(found))).astype(int)]
    return tested


def _views(shapes: list[Shape]) -> list[PartialView]:
    views = []
    for number, shape in enumerate(shapes):
        mesh, rng = TrueMesh(shape.vertices, shape.faces), np.random.default_rng([number, 3])
        for view in range(DEPTH_VIEWS):
            truth, second = shape.sample(POINTS[1], rng), shape.sample(POINTS[1], rng)
            views.append(PartialView(depth_view(shape, number, view, POINTS[0]), truth, second, mesh))
    return views


def _measure(points: Floats, view: PartialView) -> dict[str, float]:
    side = float(np.ptp(view.mesh.vertices, axis=0).max())
    points, truth = points / side, view.truth / side
    # EMD needs equal counts. A cloud with too few points repeats them.
    paired = np.resize(points[ops.farthest_points(points, min(len(points), len(truth)))], truth.shape)
    return {
        CHAMFER: 1e3 * metrics.chamfer_l2(points, truth),
        "EMD x100": 1e2 * metrics.emd(paired, truth),
        "F-score at 0.01": metrics.f_score(points, truth, 0.01),
    }


def _ranking(chamfer: dict[str, float]) -> Table:
    rows = [
        [
            name,
            chamfer[name],
            "" if name == INPUT else "yes" if chamfer[name] < chamfer[INPUT] else "NO",
            chamfer["msenet"] / chamfer[name] if "msenet" in chamfer else "",
            PAPER_CHAMFER["msenet"] / PAPER_CHAMFER[name] if name in PAPER_CHAMFER else "",
        ]
        for name in sorted(chamfer, key=chamfer.__getitem__)
    ]
    header = ["method", CHAMFER, "beats the input", "MSENet's over this", "in the paper"]
    return Table(header, rows, "Ranking, best first. The paper puts MSENet first")
