"""`navlib demo`"""


def demo() -> None:
    raise NotImplementedError
