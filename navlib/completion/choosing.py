"""What `completer=` may be."""

from os import PathLike

from navlib import completion
from navlib.errors import NavlibError
from navlib.io.files import FilePath
from navlib.registration.completing import Completer
from navlib.registration.organ import Organ

NAMES = ("auto", "none", "elastic", "anchored")


def choose_completer(choice: Completer | FilePath | None, organ: Organ, method: str) -> Completer | None:
    """A completer, a weights file, or one of NAMES."""
    if choice is None or choice in ("none", "auto"):
        return None
    if choice == "elastic":
        return completion.ElasticCompleter(organ)
    if isinstance(choice, str | PathLike):
        return completion.load(choice)  # type: ignore[return-value]
    if not isinstance(choice, Completer):
        raise NavlibError(
            f"The completer is a {type(choice).__name__}. Give what navlib.completion.load returns, "
            f"a weights file, or one of: {', '.join(NAMES)}."
        )
    return choice
