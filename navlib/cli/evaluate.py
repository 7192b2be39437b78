"""`navlib evaluate`"""

from enum import StrEnum
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from navlib.cli import options, train
from navlib.cli.reporting import Command
from navlib.errors import NavlibError

evaluate = typer.Typer(help="Run an experiment, and write its tables.", no_args_is_help=True, rich_markup_mode=None)


class Protocol(StrEnum):
    liver = "liver"
    intra = "intra"


@evaluate.command(cls=Command)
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
    from navlib.view.completion import error_panels
    from navlib.view.screen import save_screenshot

    for name, panels in report.galleries.items():
        save_screenshot(error_panels(panels, off_screen=True), out.expanduser() / "pictures" / f"{name}.png")
    typer.echo(f"Wrote tables and pictures to {out}")


@evaluate.command(cls=Command)
def registration(
    sources: Annotated[
        list[Path],
        typer.Argument(metavar="SOURCE...", help="A model or organ to simulate on, or a folder of measured cases."),
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write. Finished scores there are kept.")],
    methods: Annotated[str, typer.Option(metavar="NAME,...", help="Default: all.")] = "",
    completers: Annotated[
        str, typer.Option(metavar="NAME|FILE,...", help="Beside none. Default: all that the cases have.")
    ] = "",
    simulate: Annotated[bool, typer.Option("--simulate", help="Simulate on the organs in folders too.")] = False,
    deformations: Annotated[int, typer.Option(metavar="N", help="To simulate, of each organ.")] = 6,
    visible: Annotated[str, typer.Option(metavar="SHARE,...", help="Of the simulated surface.")] = "0.15,0.25,0.4",
    noise: Annotated[str, typer.Option(metavar="MM,...", help="Of the simulated captures.")] = "1,4",
    seed: Annotated[int, typer.Option(metavar="N", help="Of the simulations.")] = 0,
    label: options.Label = None,
    units: options.Units = None,
    space: options.Space = None,
    capture_units: options.CaptureUnits = None,
    capture_space: Annotated[
        str | None, typer.Option(metavar="LPS|RAS", help="Frame of the captures. Default: as --space.")
    ] = None,
) -> None:
    """Score every method before and after completion. After a stop, or to add more, run it again."""
    from navlib.evaluation.registration import Conditions, evaluate_registration, read_patients
    from navlib.evaluation.registration.methods import checked_methods
    from navlib.evaluation.registration.report import PAGE
    from navlib.evaluation.registration.store import check_folder
    from navlib.evaluation.registration.tables import before_after
    from navlib.registration.answers import METHODS

    conditions = Conditions(deformations, _numbers("--visible", visible), _numbers("--noise", noise), seed)
    chosen, folder = checked_methods(methods.lower().replace(",", " ").split() or METHODS), check_folder(out)
    patients = []
    for source in (source.expanduser() for source in sources):
        if source.resolve() in (folder.resolve(), *folder.resolve().parents):
            raise NavlibError(
                f"{out}: this lies among the cases, and would be taken for one. Give --out another place."
            )
        patients += read_patients(
            source,
            conditions if simulate or not source.is_dir() else None,
            label=label,
            units=units,
            space=space,
            capture_units=capture_units,
            capture_space=capture_space,
        )
    names = [name.strip() for name in completers.split(",") if name.strip()]
    typer.echo(before_after(evaluate_registration(patients, folder, chosen, names)).text())
    typer.echo(f"Errors are in mm. Wrote the tables, and {folder / PAGE}")


def _numbers(option: str, text: str) -> tuple[float, ...]:
    try:
        return tuple(map(float, text.replace(",", " ").split()))
    except ValueError:
        raise NavlibError(f"{option} {text}: these are no numbers. Write them like 0.2,0.4.") from None
