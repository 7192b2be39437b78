"""The optional packages that the networks need."""

from importlib.util import find_spec

from navlib.errors import NavlibError

PACKAGES = ("torch", "torch_geometric", "lightning", "safetensors")


def require_extra() -> None:
    if missing := [name for name in PACKAGES if find_spec(name) is None]:
        raise NavlibError(
            f'The completion networks need {", ".join(missing)}. In the navlib folder, run: pip install ".[completion]"'
        )
