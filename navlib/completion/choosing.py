"""What `completer=` may be."""

from os import PathLike
from pathlib import Path

from navlib import completion
from navlib.errors import NavlibError
from navlib.io.files import FilePath
from navlib.model.organ import Organ
from navlib.registration.answers import Completer

NAMES = ("auto", "none", "elastic", "anchored")


def choose_completer(choice: Completer | FilePath | None, organ: Organ, method: str) -> Completer | None:
    """A completer, a weights file, or one of NAMES. "auto" is the organ's own, if that has shown a gain."""
    if choice is None or choice == "none":
        return None
    if choice == "auto":
        learned = completion.AnchoredCompleter(organ) if organ.learned and method == "elastic" else None
        return learned if learned and learned.validation.gained else None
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
