import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy.spatial import cKDTree
from threadpoolctl import threadpool_limits

import navlib
from navlib import poses
from navlib._runtime.blas import one_blas_thread
from navlib.registration import baselines
from navlib.registration.capture import Capture
from navlib.registration.completing import Completion
from navlib.simulation.sensors import Sensor, capture

run = one_blas_thread()(baselines.run)


def distance(a, b):
    return np.linalg.norm(a - b, axis=1).mean()


@pytest.fixture(scope="module")
def still(liver):
    """A capture of the undeformed liver."""
    return capture(liver.solid.vertices, liver.solid.faces, Sensor(0.35, 2000, 0.5), 3, (0, -1, 0))


def nudged(liver, pose):
    return pose @ poses.turned(np.array([0.1, -0.1, 0.05, 6, -5, 4]), liver.centre)


@pytest.mark.parametrize("method", baselines.METHODS)
def test_a_known_motion_is_recovered_from_a_rough_start(liver, still, method):
    start, truth = nudged(liver, still.pose), poses.apply(still.pose, liver.probes)
    assert distance(poses.apply(start, liver.probes), truth) > 10
    # The caller's start wins over navlib's, and FPFH needs neither.
    warp = run(method, liver, Capture(still.cloud, initial=None if method == "fpfh" else start), np.eye(4), None)
    assert distance(warp.forward(liver.probes), truth) < 2.0
    assert np.allclose(warp.pose[:3, :3] @ warp.pose[:3, :3].T, np.eye(3), atol=1e-5)


@pytest.mark.parametrize("method", ["rigid-cpd", "filterreg"])
def test_rigid_mixtures_converge_by_themselves(liver, still, method):
    """ICP's start must not hide a method that does nothing."""
    from navlib.registration.baselines import mixtures

    start = still.pose @ poses.turned(np.array([0, 0, 0, 0, 3.0, 0]), liver.centre)
    warp = mixtures.refine(method, liver, Capture(still.cloud), start, None)
    assert distance(warp.forward(liver.probes), poses.apply(still.pose, liver.probes)) < 1.5
    assert not warp.displacements.any()


@pytest.mark.parametrize("method", ["cpd", "bcpd"])
def test_a_smooth_bend_is_recovered_inside_the_organ(liver, still, method):
    def bent(points):
        across = (points - liver.centre)[:, :1] / 100
        return poses.apply(still.pose, points + across**2 * [0, 15, 15])

    surface = bent(liver.samples.points.astype(float))
    whole = Completion(surface, np.full(len(surface), 0.5))
    warp = run(method, liver, Capture(surface[surface[:, 0] > np.quantile(surface[:, 0], 0.7)]), still.pose, whole)
    inner, truth = liver.probes, bent(liver.probes)
    best_rigid = distance(poses.apply(poses.best_fit(inner, truth), inner), truth)
    # A surface does not show how it slid, so the inside gains less than the fit.
    assert distance(warp.forward(inner), truth) < best_rigid
    samples, tree = liver.samples.points[:1000].astype(float), cKDTree(bent(liver.solid.vertices))
    fitted, rigid = (tree.query(moved)[0].mean() for moved in (warp.forward(samples), poses.apply(warp.pose, samples)))
    assert fitted < 0.6 * rigid
    assert np.allclose(warp.inverse(warp.forward(inner)), inner, atol=1e-4)
    closest = poses.best_fit(inner, warp.forward(inner))
    assert distance(poses.apply(warp.pose, inner), poses.apply(closest, inner)) < 1


def test_probreg_still_has_the_kernel_that_is_evaluated_for_it():
    from probreg.cpd import NonRigidCPD

    from navlib.registration.baselines import mixtures

    settings, centres = mixtures.METHODS["cpd"].partial, np.random.default_rng(0).normal(size=(20, 3))
    theirs = NonRigidCPD(centres, (settings.width_mm / mixtures.UNIT_MM) ** 2)._tf_obj.g
    assert np.allclose(mixtures._kernel(centres, centres, settings), theirs, atol=1e-6)


@pytest.mark.parametrize("method", ["fpfh", "filterreg"])
def test_two_threads_give_the_answer_of_one(liver, case, method):
    def pose(_):
        return run(method, liver, Capture(case.cloud), case.pose, None).pose

    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(pose, range(2))
    assert np.array_equal(first, second)
    for cores in (1, 3):
        with threadpool_limits(cores, "openmp"):
            assert np.array_equal(first, pose(0))


@pytest.mark.parametrize("method", ["icp", "cpd", "bcpd"])
def test_a_start_far_from_the_capture_is_untrusted(liver, case, method):
    result = navlib.register(liver, case.cloud, method=method, initial=poses.compose(np.eye(3), np.full(3, 5e3)))
    assert np.isfinite(result.warp(case.targets)).all() and not result.trusted


@pytest.mark.parametrize("method", baselines.METHODS)
def test_a_line_of_points_gives_some_finite_answer(liver, method):
    line = liver.samples.points[0] + np.linspace(-20, 20, 40)[:, None] * liver.samples.frames[0, 1]
    assert np.isfinite(run(method, liver, Capture(line.astype(float)), np.eye(4), None).forward(liver.probes)).all()


def test_completed_points_fill_only_the_unseen_and_count_by_their_errors():
    rng = np.random.default_rng(0)
    sphere = rng.normal(size=(14_000, 3))
    sphere *= 80 / np.linalg.norm(sphere, axis=1, keepdims=True)
    seen, guess = Capture(sphere[:8000][sphere[:8000, 2] > 30]), sphere[8000:]
    assert baselines.target_points(seen, None).tolist() == seen.points.tolist()

    points = baselines.target_points(seen, Completion(guess, np.where(guess[:, 0] > 0, 0.0, 20.0)))
    observed, added = np.split(points, [len(seen.points)])
    assert np.array_equal(observed, seen.points)
    assert added[:, 2].max() < 30 and not cKDTree(guess).query(added)[0].any()
    # The far half of a sphere held 4,000 of the 8,000 points, and an error of 20 mm leaves a fifth of the weight.
    far = added[added[:, 2] < 0]
    exact, doubtful = np.sum(far[:, 0] > 0), np.sum(far[:, 0] < 0)
    assert exact == pytest.approx(2000, rel=0.2) and doubtful / exact == pytest.approx(0.2, rel=0.15)


@pytest.mark.parametrize(
    ("package", "method", "mend"),
    [("open3d", "icp", 'pip install "open3d'), ("probreg", "cpd", 'pip install .*"probreg')],
)
def test_a_missing_package_gives_its_install_command(monkeypatch, package, method, mend):
    baselines.check_available("icp")
    monkeypatch.setitem(sys.modules, package, None)
    baselines.check_available("elastic")
    with pytest.raises(navlib.NavlibError, match=mend):
        baselines.check_available(method)


def test_a_missing_system_library_gives_its_install_command(monkeypatch, tmp_path):
    (tmp_path / "open3d.py").write_text("raise ImportError('libusb-1.0.so.0: cannot open shared object file')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "open3d", raising=False)
    with pytest.raises(navlib.NavlibError, match="apt-get install libusb"):
        baselines.check_available("bcpd")


def test_neither_package_loads_until_it_is_used():
    code = "import sys, navlib.evaluation.registration; assert not {'open3d', 'probreg', 'torch'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
