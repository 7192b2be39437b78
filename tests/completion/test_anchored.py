import subprocess
import sys
from dataclasses import replace
from importlib.resources import files

import numpy as np
import pytest
import pyvista as pv
import torch
from scipy import special, stats

import navlib
from navlib import completion, poses
from navlib.completion.anchored import network, training
from navlib.completion.anchored.completer import Validation, to_arrays
from navlib.completion.anchored.moments import TEMPERATURE, UNFORESEEN, Moments
from navlib.completion.anchored.reading import Reading, read_fit
from navlib.model.modes import TYPICAL_MM
from navlib.simulation.dataset import Dataset
from navlib.simulation.phantom import liver_phantom
from navlib.simulation.sampling import random_pose, sample_inside
from navlib.simulation.scenarios import SURGICAL
from navlib.simulation.simulator import Recipe, Simulator
from navlib.simulation.theatre import record

SHIPPED = files("navlib.demo") / "weights" / "liver_anchored.npz"
TINY = completion.Effort(simulations=20, rehearsals=8, steps=4)


@pytest.fixture(scope="module")
def shipped():
    return completion.AnchoredCompleter.load(SHIPPED)


@pytest.fixture(scope="module")
def cases(liver):
    """Stylus strokes of new operations, on a finer lattice than training's: the anatomical fit, and the truth."""
    simulator, targets, made = Simulator(liver.solid, anatomy=liver.anatomy), sample_inside(liver.solid, 100, 5), []
    for seed in range(16):
        deformation = simulator.deform(seed, Recipe("anatomical"))
        seen = record(liver.solid, liver.anatomy, deformation.warp(liver.solid.vertices), "stylus", seed)
        result = navlib.register(liver, seen.capture, initial=seen.pose @ deformation.rigid)
        made.append((result, lambda points, s=seen, d=deformation: poses.apply(s.pose, d.warp(points)), targets))
    return made


@pytest.fixture(scope="module")
def fitted(cases):
    return cases[0][0]


@pytest.fixture(scope="module")
def learned(liver, tmp_path_factory):
    folder = tmp_path_factory.mktemp("learning")
    return completion.learn(liver, folder, TINY), folder


def test_the_shipped_completer_beats_the_fit_and_knows_its_error(shipped, cases):
    before, after, expected = [], [], []
    for result, truth, _ in cases:
        guess = shipped.completion(result, result.capture)
        before.append(np.linalg.norm(result.warp(guess.origins) - truth(guess.origins), axis=1))
        after.append(np.linalg.norm(guess.points - truth(guess.origins), axis=1))
        expected.append(guess.errors)
    assert np.mean(after) < np.mean(before)
    assert 0.6 < np.sqrt(np.mean((np.array(after) / expected) ** 2)) < 1.4
    assert np.corrcoef(np.ravel(after), np.ravel(expected))[0, 1] > 0.3


def test_an_untrained_stage_is_the_gaussian_posterior(liver, fitted):
    spread = np.diag(TYPICAL_MM * np.sqrt(liver.modes.total_variances))
    moments = Moments.without_kinds(spread)
    reading, body = read_fit(fitted.posterior, fitted.given, moments), network.Body.of(liver, moments)
    step = network.predict(
        np, network.initial_weights(np.random.default_rng(0)), body, Reading(*(part[None] for part in reading))
    ).steps[0][0]

    loads, rows = body.responses.astype(float), reading.rows.astype(float)
    prior = (loads * np.repeat(0.5 * reading.variances + 0.005, 3)) @ loads.T + 0.24 * spread**2
    weighted = rows.T * np.exp(0.6 * reading.log_precisions)
    change = np.linalg.solve(np.linalg.inv(prior) + weighted @ rows, weighted @ reading.values) - reading.response
    np.testing.assert_allclose(step[6:], change + reading.bend @ change[: reading.bend.shape[1]], atol=0.02)


def test_the_evidence_for_a_kind_is_its_tempered_gaussian_likelihood():
    rng = np.random.default_rng(0)
    roots, means, rows = rng.normal(size=(3, 6, 6)), 5 * rng.normal(size=(3, 6)), rng.normal(size=(4, 6))
    values, noise = rows @ means[1], (1 + UNFORESEEN) * np.eye(4)
    evidence = Moments(np.eye(6), means, roots @ roots.mT).evidence(rows, values, np.ones(4))
    logs = [
        stats.multivariate_normal(rows @ mean, rows @ root @ root.T @ rows.T + noise).logpdf(values)
        for mean, root in zip(means, roots, strict=True)
    ]
    np.testing.assert_allclose(evidence[:, 0], special.log_softmax(np.array(logs) / TEMPERATURE))
    assert 0.9 < evidence[1, 1] < 1


def test_torch_and_numpy_run_the_same_network(liver, fitted):
    rng, spread = np.random.default_rng(1), np.diag(TYPICAL_MM * np.sqrt(liver.modes.total_variances))
    moments = Moments(spread, liver.expectations.means, liver.expectations.covariances)
    initial = network.initial_weights(rng, len(moments.means))
    weights = {name: array + np.float32(rng.normal(0, 0.03, array.shape)) for name, array in initial.items()}
    body = network.Body.of(liver, moments)
    batch = Reading(*(part[None] for part in read_fit(fitted.posterior, fitted.given, moments)))
    ours = network.predict(np, weights, body, batch)
    tensors = network.Body(*map(torch.tensor, body)), Reading(*map(torch.tensor, batch))
    theirs = network.predict(torch, {name: torch.tensor(array) for name, array in weights.items()}, *tensors)
    np.testing.assert_allclose(theirs.steps[-1], ours.steps[-1], atol=5e-3)
    np.testing.assert_allclose(theirs.log_errors, ours.log_errors, atol=5e-3)


def test_the_completion_moves_with_the_capture(liver, shipped, fitted):
    pose = random_pose(3, shift=200)
    here, there = (
        navlib.register(liver, poses.apply(p, fitted.capture), initial=p @ fitted.rigid, completer=shipped).completion
        for p in (np.eye(4), pose)
    )
    np.testing.assert_allclose(there.points, poses.apply(pose, here.points), atol=0.3)


def test_the_signs_of_the_modes_do_not_matter(liver, shipped, fitted):
    signs, modes = np.random.default_rng(0).choice([-1.0, 1.0], len(liver.modes.shapes)), liver.modes
    leading, column = signs[: modes.bending.shape[1]], signs[:, None, None]
    bending = column * modes.bending * np.outer(leading, leading)
    flipped = replace(
        modes, shapes=np.float32(column) * modes.shapes, responses=column * modes.responses, bending=bending
    )
    known = liver.expectations
    expectations = replace(known, means=known.means * signs, covariances=known.covariances * np.outer(signs, signs))
    first, second = (
        navlib.register(organ, fitted.capture, initial=fitted.rigid, completer=shipped).completion.points
        for organ in (liver, replace(liver, modes=flipped, expectations=expectations))
    )
    np.testing.assert_allclose(first, second, atol=0.05)


def test_another_patient_is_refused(shipped):
    other = navlib.prepare(liver_phantom(3).liver)
    with pytest.raises(navlib.NavlibError, match="another patient"):
        navlib.register(other, other.samples.points[:2000], completer=shipped)


@pytest.mark.parametrize(("least_gain", "used"), [(0.1, "anchored"), (-0.1, "anatomical")])
def test_the_organ_uses_its_completer_only_after_a_sure_gain(learned, fitted, tmp_path, least_gain, used):
    organ = replace(learned[0], learned=learned[0].learned | {"validation": np.array([4, 3.0, 2.8, least_gain])})
    organ.save(tmp_path / "learned.organ")
    organ = navlib.Organ.load(tmp_path / "learned.organ")
    assert navlib.register(organ, fitted.capture, initial=fitted.rigid).completer == used
    assert navlib.register(organ, fitted.capture, initial=fitted.rigid, completer=None).completion is None


def test_a_completer_of_the_bare_fit_runs_on_it_and_is_not_preferred_to_the_anatomical_one(liver, fitted):
    moments = Moments.without_kinds(np.diag(TYPICAL_MM * np.sqrt(liver.modes.total_variances)))
    weights = network.initial_weights(np.random.default_rng(0))
    organ = replace(liver, learned=to_arrays(liver, moments, weights, Validation(9, 2, 1, 1)))
    bare, anchored, auto = (
        navlib.register(organ, fitted.capture, initial=fitted.rigid, completer=c) for c in (None, "anchored", "auto")
    )
    np.testing.assert_array_equal(anchored.posterior.state.weights, bare.posterior.state.weights)
    assert (anchored.completer, auto.completer) == ("anchored", "anatomical")


def test_an_organ_that_is_no_liver_learns_from_random_loads(tmp_path, monkeypatch):
    monkeypatch.setattr("navlib.completion.anchored.learning.CELLS", 100)
    organ = completion.learn(navlib.prepare(pv.ParametricEllipsoid(80, 60, 45)), tmp_path, TINY)
    assert organ.anatomy is None
    assert {Dataset(tmp_path / "simulations")[number].kind for number in range(20)} == set(SURGICAL)
    assert completion.AnchoredCompleter(organ).expectations(organ) is None
    sure = replace(organ, learned=organ.learned | {"validation": np.array([4, 3.0, 2.8, 0.1])})
    assert navlib.register(sure, organ.samples.points[:900], initial=np.eye(4)).completer == "anchored"


def test_learning_goes_on_after_a_stop_to_the_same_weights(liver, learned, monkeypatch):
    whole, folder = learned
    for path in [*folder.glob("*/*/training.npz"), *folder.glob("*/*/validating-*")]:
        path.unlink()
    save = training._save

    def save_and_stop(*arguments):
        save(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(training, "CHECKPOINT_STEPS", 2)
        patch.setattr(training, "_save", save_and_stop)
        completion.learn(liver, folder, TINY)
    resumed = completion.learn(liver, folder, TINY)
    assert whole.learned["1.push"].any()
    for name, array in whole.learned.items():
        np.testing.assert_allclose(resumed.learned[name], array, atol=1e-4)
    assert completion.AnchoredCompleter(resumed).validation.cases == 4


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"fields": np.zeros(3)}, "damaged"),
        ({"means": np.zeros((4, 168))}, "damaged"),
        ({"validation": np.full(4, np.nan)}, "damaged"),
        ({"navlib_completer_version": np.array(3)}, "Upgrade"),
    ],
)
def test_a_damaged_or_newer_completer_is_refused(learned, change, words):
    with pytest.raises(navlib.NavlibError, match=words):
        completion.AnchoredCompleter(replace(learned[0], learned=learned[0].learned | change))


def test_it_runs_without_torch(learned, tmp_path):
    learned[0].save(tmp_path / "learned.organ")
    program = (
        "import sys, navlib; organ = navlib.Organ.load(sys.argv[1]);"
        "navlib.register(organ, organ.samples.points[:900], completer='anchored');"
        "assert not {'torch', 'open3d', 'vtk'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program, tmp_path / "learned.organ"], check=True)
