"""How well the anatomy of labelled livers is found, in random poses and mirrored.

python -m benchmarks.anatomy DATA [--sets tuned held-out theatre] [--poses N]

DATA holds anatomy.npz (<name>__v, __f, __ridge and __falciform, in LPS), of which every fourth liver is held out, and
theatre/<name>/ with liver.ply, ridge.csv and falciform.csv.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pyvista as pv
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation
from tqdm import tqdm

from navlib.model.anatomy import find_anatomy
from navlib.simulation.solid import solidify

SETS = ("tuned", "held-out", "theatre")
LINES = ("ridge", "falciform")
WITHIN_DEGREES = 35


def labelled_livers(data, which):
    """The vertices, faces and labelled lines of each liver of a set."""
    if which == "theatre":
        for path in sorted((data / "theatre").glob("*/liver.ply")):
            mesh = pv.read(path)
            lines = [np.loadtxt(path.with_name(f"{line}.csv"), delimiter=",", skiprows=1) for line in LINES]
            yield np.asarray(mesh.points, float), mesh.regular_faces, lines
        return
    with np.load(data / "anatomy.npz") as arrays:
        for number, name in enumerate(sorted({key.split("__")[0] for key in arrays})):
            if (number % 4 == 3) == (which == "held-out"):
                lines = [arrays[f"{name}__{line}"].astype(float) for line in LINES]
                yield arrays[f"{name}__v"].astype(float), arrays[f"{name}__f"], lines


def score(vertices, faces, lines, turn):
    """Found, called mirrored, seconds, degrees off, and each line's mean gap from its label and to it."""
    solid = solidify(vertices @ turn.T, faces)
    start = time.process_time()
    anatomy = find_anatomy(solid)
    seconds = time.process_time() - start
    if anatomy is None:
        return [False, False, seconds, 180, *[1000] * 4]
    error = turn.T @ anatomy.directions
    degrees = np.degrees(Rotation.from_matrix(error).magnitude()) if np.linalg.det(error) > 0 else 180
    pairs = [cdist(label @ turn.T, getattr(anatomy, line)) for line, label in zip(LINES, lines, strict=True)]
    return [True, anatomy.mirrored, seconds, degrees, *(pair.min(axis).mean() for pair in pairs for axis in (1, 0))]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    parser.add_argument("--poses", type=int, default=2)
    arguments = parser.parse_args()
    print("Median (90th percentile) over cases. A gap is the mean distance from one line's points to the other's.")
    for which in arguments.sets:
        livers, rng = list(labelled_livers(arguments.data, which)), np.random.default_rng(0)
        for hand, poses in ((1, arguments.poses), (-1, 1)):
            cases = [(*liver, hand * Rotation.random(None, rng).as_matrix()) for liver in livers for _ in range(poses)]
            found, mirrored, seconds, *errors = np.array([score(*case) for case in tqdm(cases, disable=None)]).T
            axes, *gaps = (f"{np.median(each):.1f} ({np.percentile(each, 90):.1f})" for each in errors)
            print(f"{which}{', mirrored' * (hand < 0)}: {len(livers)} livers, {len(cases)} cases")
            print(f"  found {found.sum():.0f}, called mirrored {mirrored.sum():.0f}, {np.median(seconds):.2f} s of CPU")
            print(f"  axes {axes} degrees, {np.sum(errors[0] <= WITHIN_DEGREES)} within {WITHIN_DEGREES}")
            for line, there, back in zip(LINES, gaps[::2], gaps[1::2], strict=True):
                print(f"  {line}: label to found {there} mm, found to label {back} mm")


if __name__ == "__main__":
    main()
