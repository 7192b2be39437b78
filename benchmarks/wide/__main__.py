"""Time every public call and command, each in a new process, at the usual size and at ten times that.

python -m benchmarks.wide [PATTERN ...] [--sizes 1 10] [--inputs DIR] [--cpu] [--list]

cold   from starting Python to the first answer, with imports and the loading of inputs
first  that first call alone
warm   the median of the calls that follow it; left out for long jobs, and for large ones that take seconds
MB     the process's peak resident memory

Kernels are compiled beforehand, except in `prepare-compiling`. inputs.py gives the sizes.
"""

import argparse
import fnmatch
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.wide.jobs import HELP, JOBS, ONCE, ONE_SIZE


def run(words, clock, **environment):
    """A child's last line, seconds and megabytes. It inherits this process's peak, so this one imports no library."""
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        start = time.monotonic()
        child = subprocess.Popen([sys.executable, "-m", *words], stdout=out, stderr=err, env=os.environ | environment)
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = status
        seconds = usage.ru_utime + usage.ru_stime if clock == "cpu" else time.monotonic() - start
        (stream := err if status else out).seek(0)
        last = "".join(stream.read().splitlines()[-1:])
    if status:
        raise RuntimeError(last or f"wait status {status}")
    return last, seconds, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def measure(name, size, inputs, clock):
    if name in HELP:
        _, seconds, megabytes = sorted((run(HELP[name], clock) for _ in range(3)), key=lambda ran: ran[1])[1]
        return seconds, None, None, megabytes
    for _ in range(2):
        with tempfile.TemporaryDirectory() as empty:
            cache = {"NUMBA_CACHE_DIR": empty} if name == "prepare-compiling" else {}
            words = ["benchmarks.wide.timing", name, str(size), str(inputs), clock, str(time.time())]
            line, _, megabytes = run(words, clock, **cache)
        *seconds, compiled = json.loads(line)
        if cache or not compiled:
            break
    return *seconds, megabytes


def cells(cold, first, warm, megabytes):
    shown = ["" if each is None else f"{1e3 * each:,.{int(each < 0.01)}f}" for each in (cold, first, warm)]
    return "".join(f"{cell:>9}" for cell in shown) + f"{megabytes:7,.0f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("patterns", nargs="*", default=["*"], help="names of jobs, such as register or 'ops.*'")
    parser.add_argument("--sizes", type=int, nargs="+", default=[1, 10])
    parser.add_argument("--inputs", type=Path, help="keep the inputs here, for the next run")
    parser.add_argument("--cpu", action="store_true", help="count processor time, as on a busy machine")
    parser.add_argument("--list", action="store_true")
    given = parser.parse_args()
    names = [name for name in [*HELP, *JOBS] if any(fnmatch.fnmatch(name, each) for each in given.patterns)]
    if not names:
        parser.error("no job has such a name: see --list")
    if given.list:
        return print(*names, sep="\n")

    clock, start, failures = "cpu" if given.cpu else "wall", time.monotonic(), 0
    with tempfile.TemporaryDirectory() as scratch:
        inputs = (given.inputs or Path(scratch)).absolute()
        for size in given.sizes if set(names) - set(HELP) else []:
            print(f"Making the inputs of size {size}...", file=sys.stderr)
            run(["benchmarks.wide.inputs", str(inputs), str(size)], clock)
        heads = "".join(f"{f'{size}x cold':>11}{'first':>9}{'warm':>9}{'MB':>7}" for size in given.sizes)
        print(f"{f'ms of {clock} time':38}{heads}")
        for name in names:
            print(f"{name:38}", end="", flush=True)
            for size in given.sizes[:1] if name in {*HELP, *ONE_SIZE, *ONCE} else given.sizes:
                try:
                    print(f"  {cells(*measure(name, size, inputs, clock))}", end="", flush=True)
                except RuntimeError as error:
                    print(f"  FAILED: {error}", end="")
                    failures += 1
                    break
            print()
    print(f"{len(names)} jobs in {time.monotonic() - start:.0f} s; {failures} failed")
    sys.exit(failures > 0)


if __name__ == "__main__":
    main()
