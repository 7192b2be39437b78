"""The folders that networks train from. Only a user's own meshes and the generated vessels need VTK."""

import json
import re
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from tqdm import tqdm

from navlib.completion.data.shapes import Reader, Shape, Shapes, Splits, fingerprint, split_by_owner
from navlib.completion.settings import Augmentation
from navlib.errors import FileError
from navlib.io.clouds import read_cloud
from navlib.io.files import FilePath, damaged, input_file, reading, suffix_of
from navlib.io.meshes import MESH_SUFFIXES, read_mesh, triangles
from navlib.simulation.dataset import HEADER, Dataset
from navlib.simulation.solid import area_vectors

GENERATED = "generated-vessels"
GENERATED_COUNT = 600
KEPT_BYTES = 2**29  # of simulated surfaces in memory. The rest are read each time
LEAST_VERTICES = 20  # two of IntrA's vessels are scraps


def open_shapes(data: FilePath | Shapes) -> Shapes:
    """Recognise a folder by its layout."""
    if isinstance(data, Shapes):
        return data
    folder = Path(data).expanduser()
    if not folder.is_dir():
        if str(data) == GENERATED:
            return generated_vessels(GENERATED_COUNT)
        raise FileError(f"{folder}: no such folder. Give a folder of training data, or {GENERATED}.")
    if (folder / HEADER).exists():
        return simulations(folder)
    for root in (folder, folder / "IntrA", folder / "PCN", folder / "ShapeNet55-34"):
        for mark, layout in (("generated/vessel/obj", intra), ("PCN.json", pcn), ("shapenet_pc", shapenet)):
            if (root / mark).exists():
                return layout(root)
    return meshes(folder)


def simulations(folder: Path) -> Shapes:
    dataset = Dataset(folder)
    kept = KEPT_BYTES // (12 * len(dataset.vertices))
    splits: Splits = {
        name: [_Simulated(dataset, int(index), keep=index < kept) for index in dataset.split(name)]
        for name in ("train", "validation", "test")
    }
    mark = fingerprint(dataset.settings, str(len(dataset)), dataset.vertices)
    as_in_surgery = Augmentation("camera", (0.15, 0.5), noise=3.0, outliers=0.02)
    at_rest = Shape(dataset.vertices, dataset.faces)
    return Shapes(str(folder), "simulations", splits, mark, (2048, 8192), as_in_surgery, at_rest)


@dataclass(eq=False)
class _Simulated:
    """Reads one case, and only once if it may `keep` it."""

    dataset: Dataset
    index: int
    keep: bool
    shape: Shape | None = None

    def __call__(self) -> Shape:
        if self.shape:
            return self.shape
        stored = self.dataset[self.index]
        shape = Shape(stored.surface.astype(np.float32), self.dataset.faces, stored.kind, front=stored.front)
        self.shape = shape if self.keep else None
        return shape


def intra(folder: Path) -> Shapes:
    """IntrA's generated segments, split by patient, because one patient's segments overlap."""
    shapes, patients = [], []
    for path in tqdm(sorted(folder.glob("generated/*/obj/ArteryObjAN*.obj")), "Reading IntrA", leave=False):
        shape = _intra_segment(path)
        if len(shape.vertices) >= LEAST_VERTICES:
            shapes.append(shape)
            patients.append(path.stem.split("-")[0])
    return _in_memory(str(folder), "intra", shapes, patients)


def _intra_segment(path: Path) -> Shape:
    with reading(path):
        text = input_file(path, "segment", [".obj"]).read_text(encoding="utf-8")
        vertices = np.array(re.findall(r"^v +(\S+) +(\S+) +(\S+)", text, re.M), np.float32).reshape(-1, 3)
        faces = np.array(re.findall(r"^f +(\d+)\S* +(\d+)\S* +(\d+)", text, re.M), np.int32).reshape(-1, 3) - 1
    shape = Shape(vertices, faces, path.parent.parent.name)
    return _checked(path, shape) if len(vertices) >= LEAST_VERTICES else shape


def generated_vessels(count: int) -> Shapes:
    """Half have an aneurysm. Vessel i has the seed i."""
    from navlib.simulation.vessels import vessel_segment

    shapes = []
    for seed in tqdm(range(count), "Generating vessels", leave=False):
        vessel = vessel_segment(seed, aneurysm=bool(seed % 2))
        shapes.append(Shape(vessel.vertices, vessel.faces, "aneurysm" if seed % 2 else "vessel"))
    return _in_memory(GENERATED, GENERATED, shapes, [str(seed) for seed in range(count)])


def meshes(folder: Path) -> Shapes:
    """Every mesh under a folder, in mm. Those of one subfolder, such as a patient's, stay in one split."""
    paths = [
        path
        for path in sorted(folder.rglob("*"))
        if suffix_of(path) in MESH_SUFFIXES and not any(part[0] == "." for part in path.relative_to(folder).parts)
    ]
    if not paths:
        raise FileError(
            f"{folder}: there is no training data here. Give a folder from `simulate`, IntrA, PCN or "
            f"ShapeNet-55 as downloaded, or a folder of meshes ({' '.join(MESH_SUFFIXES)})."
        )
    shapes = []
    for path in tqdm(paths, "Reading meshes", leave=False):
        mesh, convention = read_mesh(input_file(path, "mesh", MESH_SUFFIXES), None, None)
        surface = triangles(mesh)
        faces = np.array(surface.regular_faces) if surface.n_cells else np.empty((0, 3), int)
        shapes.append(_checked(path, Shape(convention.to_navlib(np.array(surface.points)), faces)))
    owners = [path.relative_to(folder).parts[0] for path in paths]
    if len(set(owners)) < 3:  # too few subfolders to be patients
        owners = [path.relative_to(folder).as_posix() for path in paths]
    return _in_memory(str(folder), "meshes", shapes, owners, (2048, 8192))


def _checked(path: Path, shape: Shape) -> Shape:
    if shape.faces is None or not len(shape.faces):
        raise FileError(f"{path}: the mesh has no faces. Give a whole surface, or move the file away.")
    if shape.faces.min() < 0 or shape.faces.max() >= len(shape.vertices):
        raise damaged(path, "a face uses a vertex that is not there")
    if not (np.isfinite(shape.vertices).all() and area_vectors(shape.vertices, shape.faces).any()):
        raise damaged(path, "it has no area, or vertices that are not finite")
    return shape


def _in_memory(
    name: str, kind: str, shapes: list[Shape], owners: list[str], points: tuple[int, int] = (512, 2048)
) -> Shapes:
    mark = fingerprint(*owners, *(shape.vertices for shape in shapes))
    return Shapes(name, kind, split_by_owner(shapes, owners), mark, points)


def pcn(folder: Path) -> Shapes:
    splits: Splits = {}
    with reading(folder / "PCN.json"):
        text = (folder / "PCN.json").read_text(encoding="utf-8")
        for name, stored in (("train", "train"), ("validation", "val"), ("test", "test")):
            splits[name] = [
                partial(_pcn_model, folder / stored, category["taxonomy_id"], model, category["taxonomy_name"])
                for category in json.loads(text)
                for model in category[stored]
            ]
    return Shapes(str(folder), "pcn", splits, fingerprint(text), (2048, 16384), Augmentation("stored"))


def _pcn_model(folder: Path, category: str, model: str, name: str) -> Shape:
    scans = sorted((folder / "partial" / category / model).glob("*.pcd"))
    if not scans:
        raise FileError(f"{folder / 'partial' / category / model}: there are no scans here. Download PCN again.")
    return Shape(read_cloud(folder / "complete" / category / f"{model}.pcd"), group=name, scans=scans)


def shapenet(folder: Path) -> Shapes:
    """ShapeNet-55 has no validation split, so every 20th training shape makes one, and the test set stays unseen."""
    names = {}
    for split in ("train", "test"):
        path = input_file(folder / "ShapeNet-55" / f"{split}.txt", "list of shapes", [".txt"])
        with reading(path):
            names[split] = path.read_text(encoding="utf-8").split()
    names["validation"] = names["train"][::20]
    del names["train"][::20]
    splits: dict[str, list[Reader]] = {
        split: [partial(_shapenet_model, folder / "shapenet_pc" / name) for name in listed]
        for split, listed in names.items()
    }
    mark = fingerprint(*names["train"], *names["test"])
    return Shapes(str(folder), "shapenet", splits, mark, (2048, 8192), Augmentation("crop"))


def _shapenet_model(path: Path) -> Shape:
    points = read_cloud(path)
    points = points - points.mean(axis=0)
    return Shape(points / np.linalg.norm(points, axis=1).max(), group=path.name.split("-")[0])
