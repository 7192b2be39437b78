"""`navlib prepare`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import navlib
from navlib.cli import options, reporting

if TYPE_CHECKING:
    from navlib import Organ
    from navlib.completion import Effort


@options.expanded
def prepare(
    model: Annotated[
        Path, typer.Argument(metavar="MODEL", help="A surface mesh, tetrahedra or a label map; a saved organ to learn.")
    ],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The organ file to write, by convention *.organ.")],
    structures: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE|LABEL...", help="More structures to store with the organ. NAME=... names one."),
    ] = None,
    rigid: Annotated[bool, typer.Option("--rigid", help="The organ cannot deform, as a bone cannot.")] = False,
    learn: Annotated[
        bool, typer.Option("--learn", help="Train this patient's own completer. Slow; run it again to resume.")
    ] = False,
    minutes: Annotated[
        float | None, typer.Option(metavar="M", help="How long --learn takes on two cores. Default: 5.")
    ] = None,
    *,
    reading: options.ModelReading,
) -> None:
    """Prepare an organ for registration, once, before surgery."""
    from navlib.completion.anchored.learning import MINUTES, Effort
    from navlib.model.storage import is_organ_file

    if minutes is not None and not learn:
        raise typer.BadParameter("--minutes needs --learn.")
    effort = Effort.for_minutes(MINUTES if minutes is None else minutes)
    model, out = model.expanduser(), out.expanduser()
    if out.exists() and not is_organ_file(out):
        raise navlib.NavlibError(f"{out}: this exists and is no organ file, so it is kept. Give --out another name.")
    if not options.is_organ(model):
        organ = _with_structures(model, structures or [], reading, rigid)
    elif structures or rigid or not learn:
        raise navlib.NavlibError(f"{model}: this organ is prepared already. Give its model, or only --learn.")
    else:
        organ = reading.organ(model)
    if learn and out.exists():  # it may hold a completer, or be another patient's
        typer.echo(
            f"Prepared an organ of {organ.solid.volume / 1000:.0f} ml. {out} stays AS IT WAS until learning ends."
        )
    else:
        organ.save(out)
        typer.echo(f"Prepared an organ of {organ.solid.volume / 1000:.0f} ml: {out}")
    if organ.stored_structures:
        typer.echo(f"Structures: {', '.join(organ.stored_structures)}")
    if learn:
        _learn(organ, out, effort)


def _with_structures(model: Path, words: list[str], reading: options.ModelReading, rigid: bool) -> "Organ":
    from navlib.io import Target
    from navlib.io.files import suffix_of
    from navlib.io.targets import TARGET_SUFFIXES
    from navlib.model.sites import find_sites

    given: list[Any] = []
    files: list[Target] = []
    for word in words:
        name, _, source = word.partition("=") if "=" in word and not Path(word).exists() else ("", "", word)
        read = reading.targets([Path(source)]) if suffix_of(Path(source)) in TARGET_SUFFIXES else []
        files += read
        given.append({name: read[0] if read else source})
    organ = options.load_or_prepare(model, reading.label, reading.units, reading.space, given, rigid)
    reading.check_targets(files, organ)
    sites = [site for item in organ.stored_structures.items() for site in find_sites(*item, organ)]
    reporting.warn_of_outside([site.name for site in sites if site.outside])
    return organ


def _learn(organ: "Organ", out: Path, effort: "Effort") -> None:
    from navlib import completion
    from navlib.completion.anchored.learning import discard_work

    work = out.with_name(out.name + ".unfinished")
    learned = completion.learn(organ, work, effort)
    learned.save(out)
    discard_work(work)
    typer.echo(str(completion.AnchoredCompleter(learned).validation))
