"""Write small files of every stored format with a release of navlib, and record what that release reads from them.

    cd CHECKOUT_OF_THE_RELEASE && PYTHONPATH=. python PATH/TO/write_fixtures.py e2c5f7e|9f23170 FOLDER
    python write_fixtures.py pack FOLDER

Everything comes from the built-in phantom. The script uses each release's own module paths, so it runs only there.
Do not update those paths when navlib's modules move.
`pack` puts the releases' folders into one `releases.tar.xz`. The files stay byte for byte as they were written, and
the organ that many of them hold is stored once.
"""

import json
import lzma
import os
import shutil
import socket
import sys
import tarfile
from pathlib import Path
from unittest import mock

import numpy as np

CELLS = 80  # of the lattice, in place of 2,000
VOXEL_MM = 6.0  # in place of 2
FRONT = (0, -1, 0)
TRAINING = "--size small --samples 16 --searches 4 --workers 0"
COMPLETION_STUDY = f"evaluate completion liver dataset --out completion-study --networks pcn --cases 1 {TRAINING}"
REGISTRATION_STUDY = (
    "evaluate registration liver.organ --out registration-study --methods elastic,rigid --completers none "
    "--deformations 2 --visible 0.4 --noise 1"
)


def command(line, status=0):
    from navlib.cli import main

    sys.argv = ["navlib", *line.split()]
    try:
        main()
    except SystemExit as end:
        assert end.code == status, (line, end.code)


def answers(result, points):
    """What a result gives at fixed points of the model."""
    warped = result.warp(points)
    return {
        "warp": warped.tolist(),
        "unwarp": result.unwarp(warped.round()).tolist(),
        "radius": result.error_radius(points).tolist(),
        "covariance": result.covariance(points).tolist(),
        "next_view": result.next_view(points[:-1]),
        "summary": result.summary(),
    }


class Scene:
    """The phantom on a coarse lattice, one deformation of it, and captures of that."""

    def __init__(self, **structures):
        import navlib.registration.organ

        import navlib
        import navlib.simulation.solid
        from navlib.simulation.generation import simulate
        from navlib.simulation.phantom import liver_phantom
        from navlib.simulation.sampling import sample_inside
        from navlib.simulation.simulator import Recipe, Simulator

        navlib.registration.organ.FULL_CELLS = CELLS
        navlib.simulation.solid.VOXEL_MM, navlib.simulation.solid.MIN_VOXELS_ACROSS = VOXEL_MM, 10
        self.organ = navlib.prepare(liver_phantom().liver, **structures)
        solid = self.organ.solid
        self.points = np.vstack([sample_inside(solid, 12, 0), solid.vertices.max(axis=0) + 10]).round(1)
        self.deformation = Simulator(solid, 20.0).deform(0, Recipe(size=(3, 5), front=FRONT))
        self.seen = self.capture(0.4)
        self.cloud = self.seen.cloud
        np.save("capture.npy", self.cloud)
        np.savetxt("targets.csv", self.points[:3], "%.1f", ",", header="x,y,z", comments="")
        dataset = simulate(solid, "dataset", 10, seed=0, spacing=25.0, workers=1, progress=False)
        self.expected = {
            "points": self.points.tolist(),
            "organ": {
                "contains": self.organ.contains(self.points).tolist(),
                "area": self.organ.surface.area,
                "volume": solid.volume,
            },
            "dataset": {name: dataset.split(name).tolist() for name in ("train", "validation", "test")},
            "results": {},
        }

    def capture(self, visible):
        from navlib.simulation.sensors import Sensor, capture

        solid = self.organ.solid
        return capture(self.deformation.warp(solid.vertices), solid.faces, Sensor(visible, 500), 0, FRONT)

    def truth(self, points):
        return self.deformation.warp(points) @ self.seen.pose[:3, :3].T + self.seen.pose[:3, 3]

    def folders(self, options=""):
        """The second frame is empty, so it is untrusted."""
        Path("frames").mkdir()
        np.save("frames/1.npy", self.cloud)
        np.save("frames/2.npy", self.cloud[:5])
        command(f"register liver.organ capture.npy --targets targets.csv --out register {options}")
        command("track liver.organ frames --targets targets.csv --out track", status=3)
        Path("register/organ.vtp").unlink()  # a mesh is no format of navlib's, and is large

    def weights(self, network, name="weights.safetensors"):
        from navlib import completion

        command(f"train dataset --network {network} --out {name} --points 64 256 --frame search {TRAINING}")
        for curves in Path().glob("*.curves.*"):
            curves.unlink()
        pose = self.seen.pose @ self.deformation.rigid
        completed = completion.load(name, "cpu").complete(self.cloud, pose=pose)
        self.expected["weights"] = {"pose": pose.tolist(), "points": completed.round(4).tolist()}

    def completion_study(self):
        """A study that was stopped before its first run. A finished one takes tens of megabytes."""
        with mock.patch("navlib.completion.train", side_effect=KeyboardInterrupt):
            command(COMPLETION_STUDY, status=130)
        shutil.rmtree("completion-study/searches", ignore_errors=True)


def first_release():
    import navlib  # isort: skip
    from navlib.completion.template import Template

    scene = Scene()
    scene.organ.save("liver.organ")
    scene.expected["registered"] = navlib.register(scene.organ, scene.cloud).warp(scene.points).tolist()
    scene.folders()
    # These weights hold a whole organ file. It packs to nothing if it is the same organ.
    with mock.patch.object(Template, "from_surface", return_value=Template(scene.organ)):
        scene.weights("msenet")
    scene.completion_study()
    return scene.expected


class PointsOnly:
    """A completer that does not know where in the model its points belong."""

    def completion(self, result, cloud):
        from navlib.registration.completing import Completion

        points = np.asarray(result.surface.points)[:: result.surface.n_points // 300]
        return Completion(points + 0.5, np.full(len(points), 3.0))


def second_release():
    import pyvista as pv

    import navlib
    from navlib import completion

    tumour = pv.Sphere(10, (0, 0, 0), theta_resolution=8, phi_resolution=8)
    scene = Scene(structures={"tumour": tumour, "marks": np.array([[0.0, 0, 0], [10, 5, 0]])}, units="mm", space="LPS")
    organ = completion.learn(scene.organ, "learning", completion.Effort(20, 20, 10))
    shutil.rmtree("learning")
    organ.save("liver.organ")
    anchored = completion.AnchoredCompleter(organ)
    anchored.save("anchored.npz")
    scene.expected["structures"] = {name: mesh.points.tolist() for name, mesh in organ.structures.items()}
    scene.expected["validation"] = {name: getattr(anchored.validation, name) for name in ("cases", "without")}

    def register(cloud=scene.cloud, completer=None, **hints):
        return navlib.register(organ, cloud, completer=completer, **hints)

    pose, pairs = scene.seen.pose @ scene.deformation.rigid, np.stack([scene.points, scene.truth(scene.points)], 1)[:4]
    plain = register()
    patch = scene.cloud[np.argsort(np.linalg.norm(scene.cloud - scene.cloud[0], axis=1))[:120]]
    results = {
        "plain": plain,
        "hints": register(landmarks=pairs, initial=pose, sensor=scene.truth(300.0 * np.array([FRONT]))[0]),
        "rigid": register(method="rigid"),
        "paired-completion": register(completer=anchored),
        "points-completion": register(completer=PointsOnly()),
        "tracked": navlib.Tracker(organ, plain).update(patch + 0.5),
        "untrusted": register(patch),
    }
    assert len(results["tracked"].uncertainty.ranking.costs) == 2, "the small view has no rival"
    assert results["paired-completion"].uncertainty.completed and results["points-completion"].uncertainty.completed
    assert plain.trusted and not results["untrusted"].trusted
    for name, result in results.items():
        result.save(f"{name}.result", organ=False)
    scene.expected["registered"] = plain.warp(scene.points).tolist()
    guess = anchored.completion(plain, scene.cloud)
    scene.expected["anchored"] = {name: values[::20].tolist() for name, values in vars(guess).items()}

    scene.folders("--completer none --no-picture")
    for path in sorted(Path().rglob("*.result")):
        result = navlib.Registration.load(path, organ if len(path.parts) == 1 else None)
        guess = result.completion and {
            name: a if a is None else a[::20].tolist() for name, a in vars(result.completion).items()
        }
        given = result.given and {
            name: value if (value := getattr(result.given, name)) is None else value[:20].tolist()
            for name in ("points", "initial", "sensor", "landmarks")
        }
        scene.expected["results"][path.as_posix()] = answers(result, scene.points) | {
            "completion": guess,
            "given": given,
        }
    command("export register --out export --field none")
    Path("live-report.json").write_text(live_report(navlib.Tracker(organ, plain), scene.cloud))
    scene.weights("pcn")
    scene.completion_study()
    command(REGISTRATION_STUDY)
    Path("registration-study/report.html").unlink()
    return scene.expected


def live_report(tracker, cloud):
    """The report that answers one frame."""
    from pyigtl.messages import MessageBase, PointMessage

    import navlib

    frame = PointMessage((cloud * [-1, -1, 1]).tolist(), device_name="Frame", timestamp=1.0)
    with (
        navlib.TrackingServer(tracker, port=0, stale_after=200) as server,
        socket.create_connection(server.address, timeout=60) as link,
        link.makefile("rb") as stream,
    ):
        link.sendall(frame.pack())
        while True:
            header = MessageBase.parse_header(stream.read(58))
            body = stream.read(header["body_size"])
            if header["device_name"] == "navlib_report" and json.loads(body[4:])["frame"]:
                return body[4:].decode()


def pack(folder):
    def anonymous(entry):
        return entry.replace(mtime=0, uid=0, gid=0, uname="", gname="", deep=False)

    filters = [{"id": lzma.FILTER_LZMA2, "preset": 6, "dict_size": 2**26, "lc": 2, "lp": 2}]
    packed = Path(__file__).with_name("releases.tar.xz")
    with lzma.open(packed, "wb", filters=filters) as file, tarfile.open(fileobj=file, mode="w") as archive:
        for release in sorted(folder.iterdir()):
            archive.add(release, release.name, filter=anonymous)


if __name__ == "__main__":
    task, folder = sys.argv[1], Path(sys.argv[2]).resolve()
    if task == "pack":
        pack(folder)
    else:
        import navlib  # noqa: F401 - from the checkout, before leaving it

        (folder / task).mkdir(parents=True)
        os.chdir(folder / task)
        expected = {"e2c5f7e": first_release, "9f23170": second_release}[task]()
        Path("expected.json").write_text(json.dumps(expected, default=np.ndarray.tolist))
