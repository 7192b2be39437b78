"""Every public call and command. A job's parameters name what it takes from `Inputs`."""

from importlib import import_module

import navlib

FRONT = (0, -1, 0)
COMMANDS = {
    "prepare": "prepare {files}/labels.nrrd --out a.organ",
    "warm-up": "warm-up {common}/liver.organ",
    "register": "register {common}/liver.organ {files}/capture.ply --targets {files}/structure.stl --out a",
    "export": "export {common}/liver.result --images {files}/labels.nrrd --out a",
    "track": "track {common}/liver.organ {files}/frames --out a",
    "view": "view {common}/liver.result --picture a.png",
    "simulate": "simulate {common}/liver.organ --count {size} --out a",
    "train": "train {common}/cases --network msenet --samples 16 --searches 4 --out a.safetensors",
    "complete": "complete {weights}/liver_msenet.safetensors {files}/capture.ply a.ply",
    "demo": "demo --picture a.png",
    "demo-vessel": "demo vessel --picture a.png",
    "evaluate-registration": "evaluate registration {common}/liver.organ --deformations 1 --visible 0.3 --noise 1 "
    "--methods elastic,rigid --out a",
    "evaluate-completion": "evaluate completion intra generated-vessels --networks pcn --samples 8 --cases 1 --out a",
}
_ASKED = ["", "evaluate", *(name.replace("evaluate-", "evaluate ") for name in COMMANDS if name != "demo-vessel")]
HELP = {"import": ["navlib.errors"]} | {
    "-".join(["help", *words.split()]): ["navlib.cli", *words.split(), "--help"] for words in _ASKED
}


def drawing(result):
    plotter = import_module("navlib.view.screen").new_plotter(off_screen=True)
    navlib.view.Drawing(plotter, result).update(result)
    plotter.screenshot("a.png")
    plotter.close()


def method(name):
    return lambda organ, cloud: navlib.register(organ, cloud, method=name)


def completer(name):
    return lambda organ, cloud, weights: navlib.register(organ, cloud, completer=weights / name)


def grids(ops, tensor):
    ops.reverse_gridding(ops.gridding(tensor, 64))
    ops.cubic_features(tensor, tensor.new_ones(1, 32, 32, 32, 32))


def command_line(line):
    return lambda command: command(line)


METRICS = ("chamfer_l1", "chamfer_l2", "hausdorff", "hausdorff_95", "f_score", "target_registration_error")
METHODS = ("rigid", "icp", "fpfh", "rigid-cpd", "cpd", "bcpd", "filterreg")
JOBS = {
    "prepare-compiling": lambda files: navlib.prepare(files / "liver.stl"),
    "prepare": lambda files: navlib.prepare(files / "liver.stl"),
    "warm_up": lambda organ: navlib.warm_up(organ),
    "Organ.load": lambda common: navlib.Organ.load(common / "liver.organ"),
    "Organ.save": lambda organ: organ.save("a.organ"),
    "Organ.contains": lambda organ, queries: organ.contains(queries),
    "register": lambda organ, cloud: navlib.register(organ, cloud),
    "register-depth": lambda organ, depth: navlib.register(organ, depth),
    "register-elastic-completer": lambda organ, cloud: navlib.register(organ, cloud, completer="elastic"),
    "register-anchored": completer("liver_anchored.npz"),
    "register-msenet": completer("liver_msenet.safetensors"),
    "register-adapointr": completer("liver_adapointr.safetensors"),
    **{f"register-{name}": method(name) for name in METHODS},
    "Registration.load": lambda common: navlib.Registration.load(common / "liver.result"),
    "result.save": lambda result: result.save("a.result"),
    "result.warp": lambda result, queries: result.warp(queries),
    "result.warp-mesh": lambda result, structure: result.warp(structure),
    "result.unwarp": lambda result, queries: result.unwarp(queries),
    "result.covariance": lambda result, queries: result.covariance(queries),
    "result.error_radius": lambda result, queries: result.error_radius(queries),
    "result.clearance": lambda result, structure: result.clearance(result.organ.centre, structure),
    "result.next_view": lambda result, queries: result.next_view(queries),
    "result.export_rigid": lambda result: result.export_rigid("a.tfm"),
    "result.export_field": lambda result: result.export_field("a.nrrd"),
    "result.export_image": lambda result, files: result.export_image(files / "scan.nrrd", "a.nrrd"),
    "Tracker.update": lambda tracker, cloud: tracker.update(cloud),
    "TrackingServer": lambda tracker: navlib.TrackingServer(tracker, port=0).close(),
    "view.save_picture": lambda result: navlib.view.save_picture(result, "a.png"),
    "view.Viewer": lambda result: navlib.view.Viewer(result).save("a.png"),
    "view.Drawing": drawing,
    "io.read_model": lambda io, files: io.read_model(files / "liver.stl"),
    "io.read_model-labels": lambda io, files: io.read_model(files / "labels.nrrd"),
    "io.read_cloud": lambda io, files: io.read_cloud(files / "capture.ply"),
    "io.read_cloud-csv": lambda io, files: io.read_cloud(files / "capture.csv"),
    "io.DepthImage": lambda io, files: io.DepthImage.read(files / "depth.png", files / "intrinsics.txt").points(),
    "io.read_target": lambda io, files: io.read_target(files / "structure.stl"),
    "io.read_landmarks": lambda io, files: io.read_landmarks(files / "landmarks.csv"),
    "io.read_matrix": lambda io, files: io.read_matrix(files / "pose.txt"),
    "ops.knn": lambda ops, a, b: ops.knn(a, b, 12),
    "ops.farthest_points": lambda ops, a: ops.farthest_points(a, len(a) // 4),
    "ops.minimum_density_points": lambda ops, a, size: ops.minimum_density_points(a, len(a) // 4, 5 / size**0.5),
    "ops.chamfer": lambda ops, a, b: ops.chamfer(a, b),
    "ops.emd": lambda ops, a, b: ops.emd(a, b),  # `emd_matching` and `evaluation.emd` do the same work
    "ops.emd_loss": lambda ops, a, b: ops.emd_loss(a, b),
    "ops.spanning_tree": lambda ops, a: ops.spanning_tree(a),
    "ops.expansion_penalty": lambda ops, a: ops.expansion_penalty(a, 512),
    "ops.grids": grids,
    "evaluation.metrics": lambda evaluation, a, b: [getattr(evaluation, name)(a, b) for name in METRICS],
    "evaluation.surface_distances": lambda evaluation, b, vertices, faces: evaluation.surface_distances(
        b, vertices, faces
    ),
    "simulation.deform": lambda simulator, organ: simulator.Simulator(organ.solid).deform(0),
    "simulation.sample_inside": lambda sampling, organ, queries: sampling.sample_inside(organ.solid, len(queries), 0),
    "simulation.capture": lambda sensors, vertices, faces: sensors.capture(vertices, faces, sensors.Sensor(), 0, FRONT),
    "simulation.scan": lambda sensors, vertices, faces, camera: sensors.scan(vertices, faces, camera),
    "simulation.random_crop": lambda protocols, queries: protocols.random_crop(queries, 0),
    "simulation.depth_views": lambda protocols, vertices, faces: protocols.depth_views(vertices, faces, 0),
    "simulation.vessel_segment": lambda vessels: vessels.vessel_segment(0, aneurysm=True),
    "completion.ElasticCompleter": lambda organ, cloud: navlib.completion.ElasticCompleter(organ).complete(cloud),
    "completion.learn": lambda organ: navlib.completion.learn(organ, "a", navlib.completion.Effort(20, 8, 4)),
    **{f"navlib-{name}": command_line(line) for name, line in COMMANDS.items()},
}
# These have no input that grows, or first thin it as `register` does.
ONE_SIZE = {
    *("warm_up", "Organ.load", "Organ.save", "Registration.load", "TrackingServer", "io.read_matrix"),
    *("result.save", "result.export_rigid", "result.export_field", "view.save_picture", "view.Viewer", "view.Drawing"),
    *("simulation.deform", "simulation.vessel_segment", "navlib-warm-up", "navlib-view", "navlib-complete"),
    *(f"register-{name}" for name in (*METHODS, "msenet", "adapointr")),
}
# These are long, so they run once, at a small fixed count.
ONCE = {
    *("prepare-compiling", "completion.learn", "navlib-train", "navlib-demo", "navlib-demo-vessel"),
    *("navlib-evaluate-registration", "navlib-evaluate-completion"),
}
