"""A caller can tell the kinds of error apart by their classes."""

import json
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import navlib
from navlib.registration.recording import Recording


def kind(call, *arguments, **options):
    with pytest.raises(navlib.NavlibError) as caught:
        call(*arguments, **options)
    return caught.type


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def result(liver):
    return navlib.Tracker(liver, np.eye(4)).update([])


@pytest.mark.parametrize(
    ("read", "name"),
    [
        (navlib.io.read_model, "a.stl"),
        (navlib.io.read_model, "a.nii.gz"),
        (navlib.io.read_cloud, "a.pcd"),
        (navlib.io.read_cloud, "a.docx"),
        (navlib.io.read_target, "a.mrk.json"),
        (navlib.io.read_landmarks, "a.csv"),
        (navlib.io.read_matrix, "a.txt"),
        (navlib.Organ.load, "a.organ"),
        (navlib.Registration.load, "a.result"),
        (Recording, "tracked"),
    ],
)
def test_a_missing_or_damaged_file(read, name):
    assert kind(read, name) is navlib.FileError
    Path(name).write_text("This is no such file.")
    assert kind(read, name) is navlib.FileError


def test_a_file_that_cannot_be_written(result):
    Path("file").touch()
    assert kind(result.save, "file/a.result") is navlib.FileError
    assert kind(navlib.output.write_export, result, "file/out", field=None) is navlib.FileError


def test_a_file_of_a_newer_version(result):
    navlib.output.write_tracking([result], "tracked")
    index = Path("tracked/track.json")
    index.write_text(json.dumps(json.loads(index.read_text()) | {"version": 99}))
    np.savez("organ.npz", navlib_organ_version=99)
    np.savez("result.npz", navlib_result_version=99)
    for read, name in (
        (Recording, "tracked"),
        (navlib.Organ.load, "organ.npz"),
        (navlib.Registration.load, "result.npz"),
    ):
        assert kind(read, name) is navlib.VersionError
    assert issubclass(navlib.VersionError, navlib.FileError)


def test_a_missing_extra(liver, monkeypatch):
    monkeypatch.setitem(sys.modules, "open3d", None)
    assert kind(navlib.register, liver, liver.samples.points, method="icp") is navlib.MissingExtraError


def test_an_untrusted_result(result):
    assert kind(result.export_rigid, "rigid.tfm") is navlib.UntrustedError
    replace(result, reason="").export_rigid("rigid.tfm")


def test_a_bad_argument_is_none_of_these(liver):
    assert kind(navlib.register, liver, np.zeros((500, 2))) is navlib.NavlibError
    assert kind(navlib.io.Convention, "inch") is navlib.NavlibError
