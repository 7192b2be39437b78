"""Say how to install an optional part of navlib."""

import os
import shlex
import subprocess
import sys


def install_advice(extra: str) -> str:
    """The command that installs an extra. It names the packages: navlib is not on PyPI, and its wheel may be gone."""
    from importlib import metadata

    try:
        declared = [requirement.partition(";") for requirement in metadata.requires("navlib") or []]
    except metadata.PackageNotFoundError:
        declared = []
    packages = [name.strip() for name, _, marker in declared if f"extra == '{extra}'" in marker.replace('"', "'")]
    if not packages:  # a checkout that was never installed
        return f'In the navlib folder, run: pip install ".[{extra}]"'
    python = shlex.quote(sys.executable) if os.name == "posix" else subprocess.list2cmdline([sys.executable])
    quoted = " ".join(f'"{package}"' for package in packages)
    return f"To add navlib's [{extra}] extra, run: {python} -m pip install {quoted}"
