"""navlib's elastic registration beside Open3D's rigid FPFH + RANSAC + ICP, on the same captures, and its other times.

python -m benchmarks.registration [--suite DIR]

benchmarks/suite.py gives the layout of DIR. Without it the cases are simulated.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import open3d as o3d
from tqdm import tqdm

import navlib
from benchmarks.cases import Case, simulated_cases, true_solids
from benchmarks.suite import KINDS, stored_cases
from navlib import poses
from navlib.registration.baselines import icp
from navlib.simulation.phantom import liver_phantom
from navlib.simulation.sensors import Sensor, capture

MEMORY_PROBE = """
import sys, navlib
navlib.register(navlib.Organ.load(sys.argv[1]), sys.argv[2])
print(int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) // 1024)
"""


def open3d_pose(organ, points):
    """What method="fpfh" runs, but free to use every core."""
    return icp.icp(organ, points, icp.ransac(organ, points))


def suite_cases(folder):
    for model in sorted(folder.glob("*/model.*")):
        organ = navlib.prepare(model)
        for case in stored_cases(model.parent, KINDS):
            yield Case(organ, case.kind, case.cloud, case.targets, case.truth)


def timed(call, *arguments, **options):
    start = time.perf_counter()
    return call(*arguments, **options), time.perf_counter() - start


def compare(cases):
    rows = []
    for case in tqdm(cases, disable=None):
        icp.described_organ(case.organ)  # like navlib's preparation, this is not timed
        pose, peer_seconds = timed(open3d_pose, case.organ, case.cloud)
        time.sleep(0.05)  # lets the peer's threads stop spinning
        result, seconds = timed(navlib.register, case.organ, case.cloud)
        hinted_seconds = timed(navlib.register, case.organ, case.cloud, initial=result.rigid)[1]
        errors = case.error(result.warp(case.targets)), case.error(poses.apply(pose, case.targets))
        rows.append((1e3 * seconds, 1e3 * hinted_seconds, 1e3 * peer_seconds, *errors))
    print("capture    navlib ms  with initial  Open3D ms  navlib mm  Open3D mm (medians)")
    for kind in (*KINDS, "all"):
        medians = np.median([row for row, case in zip(rows, cases, strict=True) if kind in (case.kind, "all")], axis=0)
        print(f"{kind:10}" + "".join(f"{value:11.1f}" for value in medians))
    ours, _, theirs = np.sum(rows, axis=0)[:3]
    print(f"in all, navlib is {theirs / ours:.1f} times as fast")


def other_times(folder):
    organ, seconds = timed(navlib.prepare, liver_phantom().liver)
    print(f"prepare: {seconds:.1f} s")
    organ.save(folder / "liver.organ")
    for count in (4_000, 300_000, 2_000_000):
        cloud = capture(organ.solid.vertices, organ.solid.faces, Sensor(0.35, count), 0).cloud
        np.save(folder / "capture.npy", cloud)
        files = [folder / "liver.organ", folder / "capture.npy"]
        command = [Path(sys.executable).with_name("navlib"), "register", *files, "--out", folder / "out"]
        whole = min(timed(subprocess.run, command, check=True, capture_output=True)[1] for _ in range(3))
        peak = subprocess.check_output([sys.executable, "-c", MEMORY_PROBE, *files], text=True).strip()
        call = timed(navlib.register, organ, cloud)[1]
        print(f"{count:9,} points: {call:.2f} s a call, {peak} MB peak; the whole command takes {whole:.1f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suite", type=Path)
    suite = parser.parse_args().suite
    o3d.utility.set_verbosity_level(o3d.utility.VerbosityLevel.Error)
    compare(list(suite_cases(suite) if suite else simulated_cases(true_solids([], 2), 5, KINDS)))
    with tempfile.TemporaryDirectory() as folder:
        other_times(Path(folder))


if __name__ == "__main__":
    main()
