"""Error, coverage and trust on fresh simulations, and how often a wrong organ or scale is trusted.

python -m benchmarks.calibration [MODEL ...] [--phantoms N] [--deformations N]
"""

import argparse

import numpy as np
from tqdm import tqdm

import navlib
from benchmarks.cases import SENSORS, coverage, simulated_cases, true_solids

FAILED_MM = 10


def scaled(cloud, scale):
    return cloud + (scale - 1) * (cloud - cloud.mean(axis=0))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*")
    parser.add_argument("--phantoms", type=int, default=2)
    parser.add_argument("--deformations", type=int, default=10)
    arguments = parser.parse_args()
    solids = true_solids(arguments.models, arguments.phantoms)
    total = len(solids) * arguments.deformations * len(SENSORS)

    cases, rows = [], []
    for case in tqdm(simulated_cases(solids, arguments.deformations), total=total, disable=None):
        result = navlib.register(case.organ, case.cloud)
        predicted = np.sqrt(np.trace(result.covariance(case.targets), axis1=1, axis2=2)).mean()
        error = case.error(result.warp(case.targets))
        cases.append(case)
        rows.append((error, result.trusted, coverage(result, case.targets, case.truth), predicted))

    print("capture    cases  mean mm  median mm  trusted  silent  coverage  predicted / true (the last two if trusted)")
    for kind in SENSORS:
        error, trusted, covered, predicted = np.array(rows)[[case.kind == kind for case in cases]].T
        ok = trusted > 0
        print(f"{kind:10} {len(error):5} {error.mean():8.2f} {np.median(error):10.2f} {ok.sum():8}", end="")
        calibration = f"{covered[ok].mean():9.2f} {predicted[ok].mean() / error[ok].mean():8.2f}" if ok.any() else ""
        print(f" {np.sum(error[ok] > FAILED_MM):7} {calibration}")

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
