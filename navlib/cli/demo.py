"""`navlib demo`"""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

import navlib
from navlib.cli import options, reporting
from navlib.cli.view import check_picture


class Subject(StrEnum):
    liver = "liver"
    vessel = "vessel"


class Completer(StrEnum):
    anchored = "anchored"
    anatomical = "anatomical"
    msenet = "msenet"
    adapointr = "adapointr"
    elastic = "elastic"


def demo(
    subject: Annotated[Subject, typer.Argument(help="Register a liver, or complete an aneurysm.")] = Subject.liver,
    completer: Annotated[
        Completer | None, typer.Option(help="Default: anchored; for a --model, the best that it has.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, metavar="N", help="Other cases, views and poses.")] = 0,
    picture: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write this PNG, and open no window, as with no display.")
    ] = None,
    model: Annotated[Path | None, typer.Option(metavar="FILE", help="Your mesh, label map or saved organ.")] = None,
    label: options.Label = None,
    units: options.Units = None,
    capture: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Your capture of that model. Nothing is then simulated.")
    ] = None,
    capture_units: options.CaptureUnits = None,
    weights: Annotated[Path | None, typer.Option(metavar="FILE", help="Another vessel model from `train`.")] = None,
) -> None:
    """Show the whole chain on a built-in case. It needs no data."""
    if subject is Subject.vessel and (completer or model):
        raise typer.BadParameter("--completer and --model are for the liver demo.")
    if subject is Subject.liver and weights:
        raise typer.BadParameter("--weights is for the vessel demo. Choose the liver's with --completer.")
    if not model and (capture or label or units):
        raise typer.BadParameter("--capture, --label and --units need --model.")
    if capture_units and not capture:
        raise typer.BadParameter("--capture-units needs --capture.")
    if model and completer in (Completer.msenet, Completer.adapointr):
        raise typer.BadParameter(f"The shipped {completer} knows only the built-in liver. Leave out --completer.")
    from navlib.view.screen import has_display

    picture = picture or (None if has_display() else Path(f"{subject}_demo.png"))
    check_picture(picture, *([".png"] if subject is Subject.vessel else [".png", ".gif"]), inputs=[capture])
    trusted = True
    if subject is Subject.vessel:
        from navlib.demo import vessel

        vessel.run(weights, seed, picture)
    else:
        trusted = _liver(completer, seed, picture, model, label, units, capture, capture_units)
    if picture:
        typer.echo(f"Wrote {picture}")
    if not trusted:
        raise typer.Exit(reporting.UNTRUSTED)


def _liver(
    name: str | None,
    seed: int,
    picture: Path | None,
    model: Path | None,
    label: str | None,
    units: str | None,
    capture: Path | None,
    capture_units: str | None,
) -> bool:
    from navlib.completion import ElasticCompleter
    from navlib.completion.choosing import choose_completer, completer_name
    from navlib.demo import liver
    from navlib.io import read_cloud
    from navlib.view import Viewer

    cloud = read_cloud(capture, units=capture_units) if capture else None
    if model:
        organ = options.load_or_prepare(model, label, units, None)
        completer = name = name or completer_name(
            "auto", choose_completer("auto", organ, "elastic") or ElasticCompleter(organ)
        )
    else:
        name = str(name or "anchored")
        completer, organ = liver.shipped_completer(name), liver.built_in_organ()  # type: ignore[assignment]
    if cloud is None:
        viewer = liver.compare(liver.typical_trial(organ, seed, completer), completer, name)
    else:
        viewer = Viewer(navlib.register(organ, cloud, completer=completer))
    assert viewer.result is not None
    typer.echo("The result is trusted." if viewer.result.trusted else f"UNTRUSTED: {viewer.result.reason}")
    if picture:
        viewer.save(picture)
    else:
        viewer.show()
    return viewer.result.trusted
