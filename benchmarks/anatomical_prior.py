"""How well the linear solves of a liver predict the non-linear solver's deformations of it.

python benchmarks/anatomical_prior.py MODEL... [--cases 30]

Each deformation is projected on the modes. A Gaussian prior then predicts the inside from the normal displacement of
what one view shows, with the pose unknown and the correspondence known.
"""

import argparse
from collections import defaultdict

import numpy as np
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_normal

import navlib
from navlib import poses
from navlib.completion.anatomical.responses import KINDS, simulate_responses
from navlib.completion.anatomical.views import simulate_views
from navlib.model.modes import TYPICAL_MM
from navlib.simulation.simulator import Recipe, Simulator

NOISE_MM = 2.0  # at each region
FLOOR_MM = 0.08  # on every mode, for what second-order bending leaves out
FREE_POSE = 1e4  # a variance that leaves the pose to the data


def priors(organ):
    """Each is a list of equally likely means and covariances of z."""
    modes, responses = organ.modes, simulate_responses(organ)
    generic = TYPICAL_MM**2 * (modes.response_matrix @ modes.response_matrix.T + np.diag(modes.unexplained))
    floor = FLOOR_MM**2 * np.eye(len(generic))

    def widened(kind, share):
        mean, covariance = responses.moments(kind)
        return mean, covariance + share * generic + floor

    return {
        "generic": [(np.zeros(len(generic)), generic + floor)],
        **{f"anatomical + {share} generic": [widened(None, share)] for share in (0.25, 1)},
        **{f"by kind + {share} generic": [widened(kind, share) for kind in KINDS] for share in (0.25, 1)},
    }


def true_responses(organ, recipe, count):
    lattice = organ.lattice
    simulator, nodes = Simulator(organ.solid, lattice.spacing, organ.anatomy), lattice.nodes
    cases = (simulator.deform(1000 + seed, recipe) for seed in range(count))
    moved = np.array([poses.apply_inverse(case.rigid, nodes + case.displacements) - nodes for case in cases])
    root = np.sqrt(np.repeat(np.bincount(lattice.cells.ravel(), lattice.fill.ravel() + 0.05), 3))[:, None]
    basis = np.dstack([rigid(organ, nodes), organ.modes.shapes.transpose(1, 2, 0)]).reshape(nodes.size, -1)
    weights = np.linalg.lstsq(root * basis, root * moved.reshape(count, -1).T)[0][6:].T
    return organ.modes.linear_response(weights)[0]


def hidden_error(organ, prior, response, seen, rng):
    points, normals = organ.samples.points[: len(seen)][seen], organ.samples.normals[: len(seen)][seen]
    rows = np.einsum("ni,nij->nj", normals, np.dstack([rigid(organ, points), organ.region_modes[seen]])) / NOISE_MM
    observed = rows[:, 6:] @ response + rng.normal(size=len(rows))
    estimates, evidence = [], []
    for mean, covariance in prior:
        spread = np.hstack([FREE_POSE * rows[:, :6], rows[:, 6:] @ covariance])
        marginal, surprise = rows @ spread.T + np.eye(len(rows)), observed - rows[:, 6:] @ mean
        pull = np.linalg.solve(marginal, surprise)
        estimates.append(np.r_[np.zeros(6), mean - response] + pull @ spread)
        evidence.append(-(surprise @ pull + np.linalg.slogdet(marginal)[1]) / 2)
    inside = np.dstack([rigid(organ, organ.probes), organ.probe_modes])
    return np.linalg.norm(inside @ (softmax(evidence) @ estimates), axis=1).mean()


def rigid(organ, points):
    return poses.twist_jacobians((points - organ.centre) / 50)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+")
    parser.add_argument("--cases", type=int, default=30)
    arguments = parser.parse_args()
    errors, likelihoods = defaultdict(list), defaultdict(list)
    for model in arguments.models:
        organ = navlib.prepare(model)
        if organ.anatomy is None:
            print(f"{model} is left out: it has no anatomy")
            continue
        candidates, views = priors(organ), simulate_views(organ)
        for loads, recipe in {"anatomical": Recipe("anatomical"), "random": Recipe()}.items():
            truth = true_responses(organ, recipe, arguments.cases)
            for name, prior in candidates.items():
                rng, each = np.random.default_rng(0), [multivariate_normal(*part).logpdf(truth) for part in prior]
                likelihoods[loads, name] += list(logsumexp(each, axis=0) - np.log(len(prior)))
                errors[loads, name] += [
                    hidden_error(organ, prior, *c, rng) for c in zip(truth, views.seen, strict=False)
                ]
    print("| loads | prior | mean error, mm | median ratio to generic | median gain in log-likelihood |")
    for (loads, name), found in errors.items():
        ratio = np.median(np.divide(found, errors[loads, "generic"]))
        gain = np.median(np.subtract(likelihoods[loads, name], likelihoods[loads, "generic"]))
        print(f"| {loads} | {name} | {np.mean(found):.2f} | {ratio:.2f} | {gain:+.1f} |")


if __name__ == "__main__":
    main()
