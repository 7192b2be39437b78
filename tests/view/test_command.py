import numpy as np
import pytest
from PIL import Image

SMALL = ("--size", 480, 320)


@pytest.fixture
def files(case, run, monkeypatch, tmp_path):
    monkeypatch.delenv("DISPLAY", raising=False)
    case.organ.save("liver.organ")
    (tmp_path / "frames").mkdir()
    np.save("frames/1.npy", case.result.capture)
    np.save("frames/2.npy", case.result.capture + 1)
    np.save("patch.npy", case.doubted.capture)


def test_it_opens_what_the_other_commands_write(files, run):
    assert run("register", "liver.organ", "frames/1.npy", "--out", "one", "--no-picture").status == 0
    assert run("track", "liver.organ", "frames", "--out", "many").status == 0
    assert run("view", "one", "--picture", "one.png", "--layers", "Organ, uncertainty", *SMALL).status == 0
    assert run("view", "many", "--picture", "many.gif", *SMALL).status == 0
    assert (Image.open("one.png").size, Image.open("many.gif").n_frames) == ((480, 320), 2)


def test_it_shows_an_organ_with_targets_and_registers_a_capture(files, run, tmp_path):
    (tmp_path / "points.csv").write_text("label,x,y,z\nA,40,-30,20\n")
    for name, more in (("bare.png", ()), ("marked.png", ("--targets", "points.csv"))):
        assert run("view", "liver.organ", "--picture", name, *SMALL, *more).status == 0
    assert np.any(np.asarray(Image.open("bare.png")) != np.asarray(Image.open("marked.png")))
    done = run("view", "liver.organ", "patch.npy", "--picture", "patch.png", *SMALL)
    assert (done.status, done.err[:10], (tmp_path / "patch.png").exists()) == (3, "UNTRUSTED:", True)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("liver.organ", "No window can open"),
        ("liver.organ --picture liver.organ", "End the name in .png or .gif"),
        ("liver.organ depth.png --picture depth.png", "would replace this input"),
        ("absent.result --picture a.png", "absent.result: no such file"),
        ("frames --picture a.png", "frames"),
        ("a.result patch.npy", "Give it alone"),
        ("liver.organ --layers bones", "no layer 'bones'"),
    ],
)
def test_a_mistake_is_one_line(run, monkeypatch, tmp_path, words, message):
    monkeypatch.delenv("DISPLAY", raising=False)
    (tmp_path / "frames").mkdir()
    (tmp_path / "depth.png").touch()
    done = run("view", *words.split())
    assert (done.status, done.err.count("\n"), message in done.err) == (1, 1, True), done
