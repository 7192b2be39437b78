"""Work a real window with xdotool. test_window.py runs this on a display of its own, in a folder that it has filled."""

import subprocess
import time
from itertools import combinations

import numpy as np
import pytest
from PIL import ImageColor, ImageGrab

import navlib
from navlib.view import Viewer, style
from navlib.view.hud import project
from navlib.view.window import Window

SIZE = (900, 520)


class User:
    def __init__(self, window):
        self.window = window
        window.plotter.show(interactive_update=True, auto_close=False)
        self.do("search", "--sync", "--name", "navlib", "windowmove", 0, 0)

    def do(self, *words):
        subprocess.run(["xdotool", *map(str, words)], check=True, timeout=60)
        self.wait()

    def wait(self):
        for _ in range(3):
            time.sleep(0.01)
            self.window.plotter.iren.process_events()

    def click(self, x, y):
        self.do("mousemove", round(x), round(y), "click", 1)

    def press(self, name):
        self.click(*self.window.controls.by_name[name].box.centre)

    def drag(self, start, end):
        self.do("mousemove", *map(round, start), "mousedown", 1, "mousemove", *map(round, end), "mouseup", 1)

    def slide(self, name, start, end):
        box = self.window.controls.by_name[name].box
        self.drag(*((box.left + share * box.width, box.centre[1]) for share in (start, end)))

    def look(self, name):
        """What the X server itself shows."""
        written = self.window.hud.canvas.written
        assert not [(a, b) for (a, one), (b, other) in combinations(written, 2) if one.meets(other)]
        picture = ImageGrab.grab((0, 0, *self.window.plotter.window_size)).convert("RGB")
        picture.save(f"{name}.png")
        return np.asarray(picture, int)

    def reads(self, words):
        return any(words in text for text, _ in self.window.hud.canvas.written)


def alarmed(picture):
    return (picture == ImageColor.getrgb(style.ALARM)).all(axis=2).mean() > 0.05


def amber(picture):
    red, green, blue = np.moveaxis(picture[:, 200:], 2, 0)
    return np.sum((red > 150) & (red - green > 45) & (green - blue > 70))


def explore(result):
    viewer = Viewer(result, size=SIZE)
    with Window(viewer, off_screen=False) as window:
        user, (left, right) = User(window), window.panes.values()
        first, camera = user.look("opened"), left.renderer.camera
        assert not alarmed(first) and amber(first) > 300
        place = camera.position

        def drawn():
            return np.asarray(right.shapes["organ"][0].mesh.points)

        vertices = result.organ.solid.vertices
        user.slide("stage", 1, 0.51)
        assert np.allclose(drawn(), navlib.poses.apply(result.rigid, vertices))
        user.slide("stage", 0.5, -0.05)
        assert np.ptp(drawn() - vertices, axis=0).max() < 1e-6
        assert user.reads("Pre-operative") and np.abs(user.look("preoperative") - first).mean() > 1
        user.slide("stage", 0, 1)
        assert np.allclose(drawn(), result.warp(vertices)) and camera.position == place

        user.press("tumours")
        assert amber(user.look("no_tumours")) < amber(first) / 10
        user.press("tumours")  # soon enough to count as a double click
        assert np.array_equal(user.look("again"), first)
        user.press("uncertainty")
        user.look("uncertainty")
        assert user.reads(style.RADIUS.title)
        user.press("completion")
        user.look("completion")
        assert user.reads(style.EXPECTED_ERROR.title) and not user.reads(style.RADIUS.title)
        user.press("completion")

        user.drag((700, 250), (750, 220))
        scale = camera.parallel_scale
        user.do("click", "--repeat", 4, "--delay", 1, 4)
        assert camera.parallel_scale < 0.6 * scale and not np.allclose(camera.position, place)
        assert right.renderer.camera.position == camera.position
        user.look("zoomed")
        user.do("key", "r")
        assert camera.position == pytest.approx(place) and camera.parallel_scale == pytest.approx(scale)
        for size in ((40, 30), (700, 600)):
            user.do("search", "--name", "navlib", "windowsize", *size)
        user.look("resized")
        assert window.hud.canvas.image.size == (700, 600) and camera.parallel_scale > scale


def rescue(doubted, known):
    """`known` pairs points of the model with captured points."""
    viewer = Viewer(doubted, size=SIZE)
    with Window(viewer, off_screen=False) as window:
        user, picking = User(window), window.picking
        assert alarmed(user.look("untrusted"))
        user.press("pick")
        user.click(picking.boxes[1].left + 5, picking.boxes[1].top + 5)
        user.drag(picking.boxes[0].centre, np.add(picking.boxes[0].centre, (8, 0)))
        assert user.reads("Pair 1: click")  # neither a miss nor a drag picks
        user.click(*picking.boxes[0].centre)
        assert user.reads("Pair 1: now")
        user.do("key", "u")
        for number, pair in enumerate(known):
            for side in (number % 2, 1 - number % 2):
                user.click(*project(picking.renderers[side], picking.boxes[side], pair[side, None])[0, :2])
        assert np.linalg.norm(picking.pairs - known, axis=2).max() < 1.5
        user.look("picking")
        user.do("key", "Return")
        assert viewer.result.trusted and not alarmed(user.look("rescued"))
        np.save("rescued.npy", viewer.result.warp(doubted.organ.probes))


def play(results):
    viewer = Viewer(results, size=SIZE)
    with Window(viewer, off_screen=False) as window:
        user = User(window)
        user.slide("frame", 0, 0.5)
        assert viewer.frame == 1 and alarmed(user.look("lost_frame"))
        user.do("key", "Right")
        assert viewer.frame == 2 and not alarmed(user.look("last_frame"))
        user.press("play")
        seen, deadline = set(), time.monotonic() + 60
        while len(seen) < 3 and time.monotonic() < deadline:
            window.plotter.iren.process_events()
            seen.add(viewer.frame)
        user.do("key", "space")
        assert seen == {0, 1, 2} and not window.playing


if __name__ == "__main__":
    good, bad = navlib.Registration.load("good.result"), navlib.Registration.load("bad.result")
    explore(good)
    rescue(bad, np.load("known.npy"))
    play([good, bad, good])
