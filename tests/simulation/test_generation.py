import dataclasses
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest

from navlib import NavlibError
from navlib.simulation.dataset import Dataset
from navlib.simulation.generation import simulate
from navlib.simulation.simulator import Recipe
from navlib.simulation.statics import SolveError, Statics

QUICK = {"seed": 7, "spacing": 20, "progress": False}


@pytest.fixture(scope="module")
def reference(liver_solid, tmp_path_factory):
    return simulate(liver_solid, tmp_path_factory.mktemp("cases"), 20, workers=1, **QUICK)


@pytest.fixture
def copy(reference, tmp_path):
    return shutil.copytree(reference.folder, tmp_path / "copy")


def assert_same(dataset, reference):
    for case, expected in zip(dataset, reference, strict=True):
        np.testing.assert_equal(dataclasses.asdict(case), dataclasses.asdict(expected))


def test_numpy_alone_recovers_surfaces_targets_and_split(reference):
    with np.load(reference.folder / "dataset.npz") as header, np.load(reference.folder / "cases/000013.npz") as case:
        u = case["displacements"]
        surface = header["vertices"] + np.einsum("vk,vki->vi", header["vertex_weights"], u[header["vertex_nodes"]])
        np.testing.assert_allclose(surface, reference[13].surface, atol=1e-4)
        for rest, moved in [(header["vertices"], surface), (header["targets"], case["targets"])]:
            np.testing.assert_allclose(rest + reference.lattice.displace(u, rest), moved, atol=1e-3)
        assert dict(header)["version"] == 1
        assert header["split"][[7, 8, 9, 10]].tolist() == ["train", "validation", "test", "train"]
    splits = [reference.split(name) for name in ("train", "validation", "test")]
    assert list(map(len, splits)) == [16, 2, 2]
    assert sorted(np.concatenate(splits)) == list(range(20))
    assert len({case.size for case in reference}) == 20


def test_processes_and_threads_give_the_same_cases(liver_solid, reference, tmp_path):
    assert_same(simulate(liver_solid, tmp_path / "a", 20, workers=2, **QUICK), reference)
    with ThreadPoolExecutor(3) as threads:
        assert_same(simulate(liver_solid, tmp_path / "b", 20, executor=threads, **QUICK), reference)


def test_a_dask_cluster_gives_the_same_cases(liver_solid, reference, tmp_path):
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with distributed.Client(n_workers=2, threads_per_worker=1, **local) as client:
        assert_same(simulate(liver_solid, tmp_path, 20, executor=client.get_executor(), **QUICK), reference)


def test_a_second_run_mends_gaps_and_adds_cases_but_redoes_none(liver_solid, reference, copy):
    (copy / "cases/000003.npz").unlink()
    (copy / "cases/000004.npz").write_bytes(b"PK")
    for index, message in [(3, "missing"), (4, "damaged")]:
        with pytest.raises(NavlibError, match=f"00000{index}.npz.*{message}"):
            Dataset(copy)[index]
    kept = (copy / "cases/000005.npz").stat().st_ino
    assert_same(simulate(liver_solid, copy, 5, workers=1, **QUICK), reference)
    assert len(list(simulate(liver_solid, copy, 22, workers=1, **QUICK))) == 22
    assert (copy / "cases/000005.npz").stat().st_ino == kept


def test_a_killed_script_leaves_no_workers_and_resumes(liver_solid, reference, tmp_path):
    np.savez(tmp_path / "solid.npz", **dataclasses.asdict(liver_solid))
    (tmp_path / "unguarded.py").write_text(
        "import numpy as np\n"
        "from navlib.simulation.generation import simulate, Solid\n"
        "solid = Solid(**{name: value[()] for name, value in np.load('solid.npz').items()})\n"
        f"simulate(solid, 'out', 60, workers=2, **{QUICK})\n"
    )
    with subprocess.Popen([sys.executable, "unguarded.py"], cwd=tmp_path, stderr=subprocess.DEVNULL) as script:
        while not list(tmp_path.glob("out/cases/*.npz")):
            assert script.poll() is None
            time.sleep(0.01)
        workers = psutil.Process(script.pid).children()
        script.kill()
    assert len(workers) >= 2
    assert all(worker.status() == psutil.STATUS_ZOMBIE for worker in psutil.wait_procs(workers, timeout=5)[1])
    assert len(list(tmp_path.glob("out/cases/*.npz"))) < 60
    resumed = list(simulate(liver_solid, tmp_path / "out", 60, workers=1, **QUICK))
    assert_same(resumed[:20], reference)


@pytest.mark.parametrize("change", [{"seed": 8}, {"spacing": 18}, {"recipe": Recipe(size=(3, 9))}])
def test_other_settings_do_not_mix_with_stored_cases(liver_solid, reference, copy, change):
    with pytest.raises(NavlibError, match="made with"):
        simulate(liver_solid, copy, 30, **QUICK | change)
    assert_same(Dataset(copy), reference)


def test_another_organ_does_not_mix_with_stored_cases(liver_solid, copy):
    with pytest.raises(NavlibError, match="another organ"):
        simulate(dataclasses.replace(liver_solid, vertices=liver_solid.vertices + 0.1), copy, 30, **QUICK)


def test_a_users_folder_called_cases_is_left_alone(liver_solid, tmp_path):
    (tmp_path / "cases").mkdir()
    with pytest.raises(NavlibError, match="overwrite"):
        simulate(liver_solid, tmp_path, 1, **QUICK)


def test_failed_solves_are_counted_and_never_stored(liver_solid, tmp_path, monkeypatch):
    rejected, accepted = [], []

    def check(statics):
        verdict = rejected if len(rejected) == len(accepted) else accepted
        verdict.append(statics.displacements.astype(np.float32))
        if verdict is rejected:
            raise SolveError("inverted cell", "")

    monkeypatch.setattr(Statics, "check", check)
    dataset = simulate(liver_solid, tmp_path, 3, workers=1, **QUICK)
    assert dataset.failures() == {"inverted cell": 3}
    np.testing.assert_array_equal([case.displacements for case in dataset], accepted)


def test_a_run_that_stored_nothing_does_not_bind_the_folder(liver_solid, tmp_path):
    with pytest.raises(NavlibError, match="at most"):
        simulate(liver_solid, tmp_path, 8, recipe=Recipe(size=(300, 800)), workers=1, **QUICK)
    assert len(simulate(liver_solid, tmp_path, 2, workers=1, **QUICK)) == 2


def rewrite(path, **changes):
    arrays = dict(np.load(path)) | changes
    np.savez(path, **{key: array for key, array in arrays.items() if array is not None})


def test_an_altered_case_is_refused_and_simulated_again(liver_solid, reference, copy):
    rewrite(copy / "cases/000003.npz", displacements=2 * reference[3].displacements)
    with pytest.raises(NavlibError, match=r"000003\.npz"):
        Dataset(copy)[3]
    assert_same(simulate(liver_solid, copy, 20, workers=1, **QUICK), reference)


@pytest.mark.parametrize("key", ["faces", "vertex_nodes"])
def test_the_first_releases_files_have_no_checksum_and_their_indices_are_checked(reference, copy, key):
    for path in copy.rglob("*.npz"):
        rewrite(path, checksum=None)
    assert_same(Dataset(copy), reference)
    rewrite(copy / "dataset.npz", **{key: np.load(copy / "dataset.npz")[key] + 10**6})
    with pytest.raises(NavlibError, match=r"dataset\.npz"):
        Dataset(copy)


def test_newer_and_foreign_folders_are_refused(copy, tmp_path):
    with pytest.raises(NavlibError, match=r"no dataset\.npz"):
        Dataset(tmp_path)
    np.savez(copy / "dataset.npz", version=2)
    with pytest.raises(NavlibError, match="version 1"):
        Dataset(copy)


def test_stored_cases_become_captures_without_vtk_or_libigl(reference):
    script = f"""
import sys
sys.modules.update(dict.fromkeys(["vtk", "vtkmodules", "pyvista", "igl", "open3d", "torch", "SimpleITK", "loky"]))
from navlib.simulation import dataset, protocols, sensors
cases = dataset.Dataset({str(reference.folder)!r})
cloud = sensors.capture(cases[0].surface, cases.faces, front=cases[0].front).cloud
print(cloud.shape, protocols.depth_views(cases[0].surface, cases.faces).shape)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "(4000, 3) (8, 512, 3)"
