"""`navlib evaluate`"""

from enum import StrEnum
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from navlib.cli import train

evaluate = typer.Typer(help="Run an experiment, and write its tables.", no_args_is_help=True, rich_markup_mode=None)


class Protocol(StrEnum):
    liver = "liver"
    intra = "intra"


@evaluate.command()
def completion(
    protocol: Annotated[Protocol, typer.Argument(metavar="liver|intra", help="Which paper's experiments.")],
    data: Annotated[Path, typer.Argument(metavar="DATA", help="A folder from `navlib simulate`, or IntrA.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write. Finished steps there are kept.")],
    minutes: Annotated[float | None, typer.Option(metavar="M", help="Each run's budget. Default: 10.")] = None,
    samples: train.Samples = None,
    size: train.Size = "small",
    cases: Annotated[int, typer.Option(metavar="N", help="Test shapes; for IntrA, of each kind.")] = 10,
    networks: Annotated[str, typer.Option(metavar="NAME,...", help="Default: all of the protocol's.")] = "",
    searches: train.Searches = 2000,
    seed: train.Seed = 0,
    precision: train.Precision = None,
    workers: train.Workers = None,
) -> None:
    """Train a paper's networks on equal budgets, and score them. After a stop, run the same command again."""
    from navlib.completion.extra import require_extra
    from navlib.completion.settings import Budget, Hardware
    from navlib.evaluation.completion.intra import evaluate_intra
    from navlib.evaluation.completion.liver import evaluate_liver
    from navlib.evaluation.completion.study import Plan

    require_extra()
    budget = Plan.budget if minutes is None and samples is None else Budget(minutes, samples)
    plan, hardware = Plan(budget, size, cases, searches, seed), Hardware(precision=precision, workers=workers)
    run = evaluate_liver if protocol is Protocol.liver else evaluate_intra
    report = run(data, out, plan, networks.lower().replace(",", " ").split(), hardware)
    typer.echo(report.text)
    if find_spec("pyvista") is None:
        typer.echo("There are no pictures without PyVista. Copy the folder, and run this again where it is.", err=True)
        return
    from navlib.view import save_picture
    from navlib.view.completion import error_panels

    for name, panels in report.galleries.items():
        save_picture(error_panels(panels, off_screen=True), out.expanduser() / "pictures" / f"{name}.png")
    typer.echo(f"Wrote tables and pictures to {out}")
