"""The optional packages that the networks need."""

import ctypes
import os
import sys
from importlib.util import find_spec
from pathlib import Path

from navlib._runtime.extras import install_advice
from navlib.errors import MissingExtraError

PACKAGES = ("torch", "torch_geometric", "lightning", "safetensors")


def require_extra() -> None:
    if missing := [name for name in PACKAGES if find_spec(name) is None]:
        raise MissingExtraError(f"The completion networks need {', '.join(missing)}. {install_advice('completion')}")
    # OpenMP reads this as torch loads. Its default, 100 times as long, starves the thread that is waited for.
    os.environ.setdefault("GOMP_SPINCOUNT", "3000")
    _shield_triton()


def _shield_triton() -> None:
    """torch-geometric imports Triton, which crashes on the LLVM that Mesa loads for a picture. Bind it to its own."""
    if sys.platform == "linux" and "vtkmodules" in sys.modules and "triton" not in sys.modules:
        spec = find_spec("triton")
        if spec and spec.origin and (library := Path(spec.origin).parent / "_C" / "libtriton.so").exists():
            ctypes.CDLL(str(library), os.RTLD_NOW | os.RTLD_DEEPBIND)
