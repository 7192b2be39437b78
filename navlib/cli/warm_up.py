"""`navlib warm-up`"""

from pathlib import Path
from typing import Annotated

import typer

import navlib


def warm_up(
    organ: Annotated[Path, typer.Argument(metavar="ORGAN", help="A file from `navlib prepare`.")],
    completer: Annotated[
        str, typer.Option(metavar="NAME|FILE", help="The one that `register` will be given, such as a network.")
    ] = "auto",
) -> None:
    """Get this machine ready for an organ that was prepared elsewhere."""
    navlib.warm_up(navlib.Organ.load(organ), completer)
    typer.echo(f"This user and machine are ready to register {organ}")
