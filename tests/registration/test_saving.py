import json
from dataclasses import replace

import numpy as np
import pytest
import pyvista as pv

import navlib
from navlib.io.structures import Structure


@pytest.fixture(scope="module")
def rich(liver, case):
    """A result with all that is optional."""
    organ = replace(liver, stored_structures={"tumour": Structure.of_mesh(pv.Sphere(radius=10, center=liver.centre))})
    pairs = np.stack([case.targets[:3], case.truth(case.targets[:3])], axis=1)
    return navlib.register(organ, case.cloud, landmarks=pairs, method="rigid", completer="elastic")


@pytest.fixture
def saved(rich, tmp_path):
    rich.save(tmp_path / "a.result")
    return tmp_path / "a.result"


def answers(result, case):
    return {
        "warp": result.warp(case.targets),
        "unwarp": result.unwarp(case.cloud[:50]),
        "covariance": result.covariance(case.targets),
        "view": result.next_view(case.targets),
        "summary": json.dumps(result.summary()),
        "capture": result.capture,
        "completion": result.completion and vars(result.completion),
        "structures": {name: np.array(mesh.points) for name, mesh in result.structures.items()},
        "tracked": navlib.Tracker(result.organ, result).update(case.cloud + 1).warp(case.targets),
    }


@pytest.mark.parametrize("kind", ["plain", "rich", "tracked", "untrusted"])
def test_a_loaded_result_gives_the_same_answers(kind, liver, case, result, rich, tmp_path):
    original = {"plain": result, "rich": rich, "untrusted": replace(result, reason="Ça ne va pas.")}.get(kind)
    original = navlib.Tracker(liver, result).update(case.cloud + 1) if original is None else original
    original.save(tmp_path / "a.result")
    np.testing.assert_equal(answers(navlib.Registration.load(tmp_path / "a.result"), case), answers(original, case))


def test_a_result_without_its_organ_needs_that_organ(liver, case, result, tmp_path):
    result.save(path := tmp_path / "a.result", organ=False)
    assert path.stat().st_size < 1e6
    np.testing.assert_array_equal(navlib.Registration.load(path, liver).warp(case.targets), result.warp(case.targets))
    another = replace(liver, lattice=replace(liver.lattice, nodes=liver.lattice.nodes + 1))
    for organ, message in ((None, "without its organ"), (another, "another organ")):
        with pytest.raises(navlib.NavlibError, match=message):
            navlib.Registration.load(path, organ)


@pytest.mark.parametrize(
    ("key", "change", "message"),
    [
        ("navlib_result_version", lambda version: version + 1, "Upgrade navlib"),
        ("navlib_organ_version", lambda version: version + 1, "Upgrade navlib"),
        ("record", lambda record: str(record).replace('"misfit"', '"other"'), "damaged"),
        ("posterior.root", lambda matrix: matrix[1:], "damaged"),
        ("transform.pose", lambda pose: pose * np.nan, "damaged"),
        ("given.points", lambda points: np.array([{}]), "damaged"),
    ],
)
def test_an_altered_file_is_refused(saved, key, change, message):
    arrays = dict(np.load(saved))
    with saved.open("wb") as file:
        np.savez(file, **{k: v for k, v in (arrays | {key: change(arrays[key])}).items() if k != "checksum"})
    with pytest.raises(navlib.NavlibError, match=message):
        navlib.Registration.load(saved)


def test_a_plausible_change_to_any_array_is_refused(rich, tmp_path):
    rich.save(path := tmp_path / "a.result", organ=False)
    arrays = dict(np.load(path))
    changes = {key: array + 1 for key, array in arrays.items() if array.dtype.kind == "f" and array.size}
    assert "transform.pose" in changes
    for key, changed in (changes | {"record": str(arrays["record"]).replace('"rigid"', '"elastic"')}).items():
        with path.open("wb") as file:
            np.savez(file, **arrays | {key: changed})
        with pytest.raises(navlib.NavlibError, match=r"a\.result: .*were changed"):
            navlib.Registration.load(path, rich.organ)


def test_what_is_no_result_is_refused(saved, liver, tmp_path):
    liver.save(tmp_path / "a.organ")
    saved.write_bytes(saved.read_bytes()[:-999])
    for path, message in ((saved, "cut short"), (tmp_path / "a.organ", "no result file"), (tmp_path, "no such file")):
        with pytest.raises(navlib.NavlibError, match=message):
            navlib.Registration.load(path)
