"""The `navlib` command. Its modules import the library inside their functions, so that help is instant."""

import sys

import typer

from navlib.cli.complete import complete
from navlib.cli.demo import demo
from navlib.cli.evaluate import evaluate
from navlib.cli.export import export
from navlib.cli.options import spread_lists
from navlib.cli.prepare import prepare
from navlib.cli.register import register
from navlib.cli.reporting import Command
from navlib.cli.simulate import simulate
from navlib.cli.track import track
from navlib.cli.train import train
from navlib.cli.view import view
from navlib.cli.warm_up import warm_up

app = typer.Typer(
    help="Register a pre-operative liver model to a partial surface seen in surgery. For research only.",
    epilog="Exit status: 0 done, 1 bad input, 2 bad options, 3 done but not to be trusted.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (prepare, warm_up, register, export, track, view, simulate, train, complete, demo):
    app.command(cls=Command)(command)
app.add_typer(evaluate, name="evaluate")


def main() -> None:
    """Run the command line."""
    app(spread_lists(sys.argv[1:]), prog_name="navlib")
