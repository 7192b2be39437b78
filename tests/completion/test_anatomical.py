import numpy as np
import pytest
from scipy.spatial import cKDTree

from navlib import poses
from navlib.completion.anatomical.reduced import ReducedBody
from navlib.completion.anatomical.responses import KINDS, simulate_responses
from navlib.completion.anatomical.views import simulate_views
from navlib.model.modes import POISSON
from navlib.simulation.elasticity import Body
from navlib.simulation.loads import Bed, Force, Gravity, Springs
from navlib.simulation.regions import Tissue
from navlib.simulation.solver import Goal, Solver
from navlib.simulation.theatre import record


@pytest.mark.parametrize("drive", ["force", "gravity", "grasper", "bed"])
def test_a_small_reduced_solve_agrees_with_the_full_solver(liver, drive):
    body = ReducedBody(liver)
    x, y = (body.points - liver.centre).T[:2]
    tip, under = body.points[x > np.quantile(x, 0.85)], (y > 0) & (x > 0)
    loads = [
        Springs(body.points[x < -30], 5.0),
        {
            "force": Force(tip, (0, -0.05, 0.02)),
            "gravity": Gravity((0, 0.01, -0.02)),
            "grasper": Springs(tip, 0.1, (1, -3, 0)),
            # Half of it sinks away, and lets go.
            "bed": Bed(body.points[under], (0, -1, 0), 0.5, lift=np.where(x[under] > 50, 3.0, -3.0), preload=0.01),
        }[drive],
    ]
    moduli = np.where(body.tissue.centres[:, 2] > liver.centre[2], 3.0, 7.0)
    pieces = cKDTree(body.tissue.centres).query(Tissue.of(liver.lattice).centres)[1]
    full = Solver(liver.lattice).solve(Body(liver.lattice, moduli[pieces], POISSON), loads, 1e-4, Goal(0.49, 0.51))
    weights, scale = body.solve(moduli, loads, 0.5)
    truth = liver.probes + liver.lattice.displace(full.displacements, liver.probes)
    found = liver.probes + liver.probe_modes @ weights
    assert np.linalg.norm(poses.apply(poses.best_fit(found, truth), found) - truth, axis=1).mean() < 0.06
    assert scale == pytest.approx(full.scale, rel=0.15)


def test_responses_are_repeatable_have_their_sizes_and_differ_by_kind(liver):
    responses = simulate_responses(liver, 100)
    np.testing.assert_array_equal(simulate_responses(liver, 100).samples, responses.samples)
    sizes = np.linalg.norm(liver.probe_modes @ responses.samples.T, axis=1).mean(axis=0)
    assert 1.9 < sizes.min() < 2.6 and 8.4 < sizes.max() < 9.2
    means = [responses.moments(kind)[0] for kind in KINDS]
    np.testing.assert_allclose(np.mean(means, axis=0), responses.moments()[0], atol=1e-6)
    assert np.linalg.norm(means[0] - means[-1]) > 1.5


def test_the_visibility_predicts_what_the_sensors_record(liver):
    views = simulate_views(liver, 200)
    np.testing.assert_array_equal(simulate_views(liver, 200).seen, views.seen)
    regions, shown = liver.samples.points[: views.seen.shape[1]], []
    for seed in range(12):
        frame = record(liver.solid, liver.anatomy, liver.solid.vertices, "scope", 100 + seed)
        shown.append(cKDTree(frame.seen).query(poses.apply(frame.pose, regions), distance_upper_bound=2)[0] < 2)
    visibility = views.visibility(laparoscopic=True)
    assert np.corrcoef(np.mean(shown, axis=0), visibility)[0, 1] > 0.85
    assert 0 < visibility[cKDTree(regions).query(liver.anatomy.bare_area)[1]].max() < 0.02
    _, back, up = views.directions.mean(axis=0)
    assert back < -0.6 and up < -0.3
