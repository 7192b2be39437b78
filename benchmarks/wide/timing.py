"""Run one job, and print its cold, first and warm seconds, and whether it had to compile."""

import json
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.wide.inputs import Inputs
from benchmarks.wide.jobs import JOBS, ONCE

WARM_SECONDS, WARM_CALLS = 0.2, 9
LONG_SECONDS = 2.0


def processor_time():
    return time.process_time() + sum(os.times()[2:4])


def main(name, size, folder, clock, launched):
    now, launched = processor_time if clock == "cpu" else time.time, float(launched)
    job, inputs, times, ends = JOBS[name], Inputs(Path(folder), int(size)), [], []
    arguments = [getattr(inputs, each) for each in job.__code__.co_varnames[: job.__code__.co_argcount]]
    while len(times) < 2 or (len(times) <= WARM_CALLS and sum(times[1:]) < WARM_SECONDS):
        with tempfile.TemporaryDirectory() as empty:  # so that nothing resumes
            os.chdir(empty)
            start = now()
            job(*arguments)
            ends.append(now())
            times.append(ends[-1] - start)
            os.chdir(folder)
        if name in ONCE or (inputs.size > 1 and times[0] > LONG_SECONDS):
            break
    compiling = sys.modules.get("navlib._runtime.compiling")
    entries = compiling.cache_folder().rglob("*.nbc") if compiling else []
    compiled = any(entry.stat().st_mtime > launched for entry in entries)
    cold = ends[0] - (0 if clock == "cpu" else launched)
    print("\n" + json.dumps([cold, times[0], statistics.median(times[1:]) if times[1:] else None, compiled]))


if __name__ == "__main__":
    main(*sys.argv[1:])
