"""`navlib view`"""


def view() -> None:
    raise NotImplementedError
