"""What the commands tell the user: errors in terms of their options, warnings, the verdict and the exit status."""

import re
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, NoReturn

import typer
from typer.core import TyperCommand

from navlib.errors import NavlibError

BAD_INPUT, UNTRUSTED = 1, 3  # exit statuses. 2 is taken by bad options
NAMED_OUTSIDE = 8

# The library writes a parameter as `name`, or with values as `name='value', other='value'`. A possessive before it, as
# in "the capture's `units`", tells apart the options that share its name.
_PARAMETERS = re.compile(r"(?P<owner>(?P<prefix>capture|target|depth)(?: image)?'s )?`(?P<names>[^`]+)`")
_OPTION_NAMES = {"folder": "out", "save": "picture"}
_options: ContextVar[Collection[str]] = ContextVar("options", default=())


class Command(TyperCommand):
    """A command that reports bad input, and each warning, in one line."""

    def invoke(self, ctx: Any) -> Any:
        _options.set({option for parameter in self.params for option in parameter.opts})
        try:
            with warnings.catch_warnings():
                warnings.showwarning = _show_warning
                return super().invoke(ctx)
        except NavlibError as error:
            typer.echo(f"Error: {' '.join(with_options(str(error)).split())}", err=True)
            raise typer.Exit(BAD_INPUT) from error


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    typer.echo(f"Warning: {with_options(str(message))}", err=True)


def with_options(message: str) -> str:
    """A message of the library's, with each parameter that the running command has an option for as that option."""

    def translate(found: re.Match[str]) -> str:
        words: list[str] = []
        for name, _, value in (part.partition("=") for part in found["names"].split(", ")):
            name = _OPTION_NAMES.get(name, name).replace("_", "-")
            options = [option for option in (f"--{found['prefix']}-{name}", f"--{name}") if option in _options.get()]
            if not options:
                return found[0]
            words += [options[0], value.strip("'\"")] if value and value != "True" else [options[0]]
        return (found["owner"] or "") + " ".join(words)

    return _PARAMETERS.sub(translate, message)


@contextmanager
def disowning_earlier_result(folder: Path) -> Iterator[None]:
    """If the block fails, say that what the folder holds is not this run's."""
    from navlib.output.folders import INDEX_FORMATS

    try:
        yield
    except NavlibError as error:
        if any((folder / index).is_file() for index in INDEX_FORMATS):
            raise NavlibError(f"{error} Nothing was written: {folder} still holds an EARLIER result.") from error
        raise


def exit_untrusted(reason: str, advice: str = "") -> NoReturn:
    typer.secho(f"UNTRUSTED: {with_options(reason)}", err=True, fg="red", bold=True)
    if advice:
        typer.echo(advice)
    raise typer.Exit(UNTRUSTED)


def announce(reason: str, out: Path) -> None:
    """Say where the files are. If there is a reason not to trust them, give it and exit."""
    if reason:
        exit_untrusted(reason, f"Wrote marked files to {out}. Do not navigate by them.")
    typer.echo(f"Trusted. Wrote {out}")


def warn_of_outside(names: list[str]) -> None:
    if names:
        more = f" and {len(names) - NAMED_OUTSIDE} more" if len(names) > NAMED_OUTSIDE else ""
        typer.echo(
            f"Warning: outside the organ, so moved without an error bound: {', '.join(names[:NAMED_OUTSIDE])}"
            f"{more}. Likely causes: a neighbouring structure, another scan, or another frame than the model's.",
            err=True,
        )
