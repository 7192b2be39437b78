"""Error, coverage and trust under a theatre's simulated faults, and how often a wrong organ or scale is trusted.

python -m benchmarks.calibration [MODEL ...] [--phantoms N] [--deformations N]
"""

import argparse

import numpy as np
from tqdm import tqdm

import navlib
from benchmarks.cases import SENSORS, simulated_cases, true_solids
from benchmarks.faults import FAULTS

FAILED_MM = 10
KINDS = (*SENSORS, *FAULTS)


def scaled(cloud, scale):
    return cloud + (scale - 1) * (cloud - cloud.mean(axis=0))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*")
    parser.add_argument("--phantoms", type=int, default=2)
    parser.add_argument("--deformations", type=int, default=10)
    arguments = parser.parse_args()
    solids = true_solids(arguments.models, arguments.phantoms)
    total = len(solids) * arguments.deformations * len(KINDS)

    cases, rows = [], []
    for case in tqdm(simulated_cases(solids, arguments.deformations, KINDS), total=total, disable=None):
        result = navlib.register(case.organ, case.cloud, **case.hints)
        errors = np.linalg.norm(result.warp(case.targets) - case.truth, axis=1)
        cases.append(case)
        rows.append((errors, result.error_radius(case.targets), np.full(len(errors), result.trusted)))

    print("capture          cases  mean mm  trusted  silent   within  beyond two  radius (the last three if trusted)")
    for kind in KINDS:
        errors, radii, trusted = np.array(rows)[[case.kind == kind for case in cases]].swapaxes(0, 1)
        print(f"{kind:16} {len(errors):5} {errors.mean():8.2f}", end="")
        errors, radii = errors[trusted[:, 0] > 0], radii[trusted[:, 0] > 0]
        print(f" {len(errors):8} {np.sum(errors.mean(axis=1) > FAILED_MM):7}", end="")
        if len(errors):
            print(f" {np.mean(errors < radii):8.1%} {np.mean(errors > 2 * radii):11.2%} {radii.mean():7.1f}", end="")
        print()
    cases = [case for case in cases if case.kind in SENSORS]

    # Built-in livers are variations of one shape, so only a given model counts as another patient's.
    strangers = list(dict.fromkeys(case.organ for case in cases))[: len(arguments.models)]
    mirrored, swapped = [], []
    for number, case in enumerate(tqdm(cases[::2], disable=None)):
        mirrored.append(navlib.register(case.organ, case.cloud * (-1, 1, 1)).trusted)
        if others := [organ for organ in strangers if organ is not case.organ]:
            swapped.append(navlib.register(others[number % len(others)], case.cloud).trusted)
    print(f"trusted though mirrored: {sum(mirrored)} of {len(mirrored)}")
    print(f"trusted though another patient's: {sum(swapped)} of {len(swapped)}")
    for scale in (0.9, 1.1):
        results = [(case, navlib.register(case.organ, scaled(case.cloud, scale))) for case in cases[::5]]
        errors = np.array([case.error(result.warp(case.targets)) for case, result in results if result.trusted])
        print(f"trusted at a scale of {scale}: {len(errors)} of {len(results)}, {np.sum(errors > FAILED_MM)} silent")


if __name__ == "__main__":
    main()
