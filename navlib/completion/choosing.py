"""What `completer=` may be."""

from os import PathLike
from pathlib import Path

from navlib import completion
from navlib.completion.anatomical.completer import AnatomicalCompleter, expectations_of
from navlib.errors import NavlibError
from navlib.io.files import FilePath
from navlib.model.organ import Organ
from navlib.registration.answers import Completer

NAMES = ("auto", "none", "elastic", "anatomical", "anchored")


def choose_completer(choice: Completer | FilePath | None, organ: Organ, method: str) -> Completer | None:
    """A completer, a weights file, or one of NAMES. "auto" is the best that the organ has for the elastic method."""
    if choice is None or choice == "none":
        return None
    if choice == "auto":
        if method != "elastic":
            return None
        plain = AnatomicalCompleter(organ) if expectations_of(organ) else None
        learned = completion.AnchoredCompleter(organ) if organ.learned else None
        # One that was trained on the bare fit has beaten only that.
        if learned and learned.validation.gained and (learned.expectations(organ) or not plain):
            return learned
        return plain
    if choice == "anatomical":
        if not expectations_of(organ):
            raise NavlibError("This organ's shape is no liver's, so it has no anatomical completer. Use 'auto'.")
        return AnatomicalCompleter(organ)
    if choice == "anchored":
        return completion.AnchoredCompleter(organ)
    if choice == "elastic":
        return completion.ElasticCompleter(organ)
    if isinstance(choice, str | PathLike):
        return _read(Path(choice))
    if not isinstance(choice, Completer):
        raise NavlibError(
            f"The completer is a {type(choice).__name__}. Give what navlib.completion.load returns, "
            f"a weights file, or one of: {', '.join(NAMES)}."
        )
    return choice


def completer_name(choice: Completer | FilePath | None, chosen: Completer | None) -> str:
    """For a result's record."""
    if chosen is None:
        return "none"
    if isinstance(choice, str | PathLike) and choice != "auto":
        return Path(choice).name
    return type(chosen).__name__.removesuffix("Completer").lower() or "network"


def _read(path: Path) -> Completer:
    if path.suffix.lower() == ".safetensors":
        return completion.load(path)
    if path.suffix.lower() == ".npz":
        return completion.AnchoredCompleter.load(path)
    raise NavlibError(f"Unknown completer {str(path)!r}. Give a *.safetensors file, or one of: {', '.join(NAMES)}.")
