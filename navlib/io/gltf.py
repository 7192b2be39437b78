"""glTF 2.0, which VTK writes only from a render window, and reads without checking its references."""

import base64
import json
import struct
from pathlib import Path
from typing import Any

from navlib.arrays import Floats, Indices
from navlib.io.files import damaged
from navlib.io.headers import check_count

_FLOAT, _UNSIGNED_INT = 5126, 5125
_BYTES = {5120: 1, 5121: 1, 5122: 2, 5123: 2, _UNSIGNED_INT: 4, _FLOAT: 4}
_COMPONENTS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4, "MAT2": 4, "MAT3": 9, "MAT4": 16}


def check_gltf(path: Path) -> None:
    """Refuse what would lead VTK beyond an array, or round in a circle. Call it within `reading`."""
    with path.open("rb") as file:
        size = struct.unpack("<12xI4x", file.read(20))[0] if path.suffix.lower() == ".glb" else -1
        scene = json.loads(file.read(min(size, path.stat().st_size)))

    def item(kind: str, number: Any) -> Any:
        if not 0 <= number < len(scene[kind]):
            raise damaged(path, f"it refers to {kind} that it lacks")
        return scene[kind][number]

    def check_within(part: Any, length: int, whole: Any) -> None:
        if not 0 <= part.get("byteOffset", 0) <= whole["byteLength"] - length <= whole["byteLength"]:
            raise damaged(path, "it holds less than it declares")

    for view in scene["bufferViews"]:
        check_within(view, view["byteLength"], item("buffers", view["buffer"]))
    for accessor in scene["accessors"]:
        check_count(path, accessor["count"] // (3 if accessor["type"] == "SCALAR" else 1))
        if "bufferView" in accessor:
            view = item("bufferViews", accessor["bufferView"])
            width = _BYTES[accessor["componentType"]] * _COMPONENTS[accessor["type"]]
            check_within(accessor, (accessor["count"] - 1) * (view.get("byteStride") or width) + width, view)
    for primitive in (primitive for mesh in scene["meshes"] for primitive in mesh["primitives"]):
        for number in (*primitive["attributes"].values(), primitive.get("indices", 0)):
            if not {"bufferView", "sparse"} & item("accessors", number).keys():
                raise damaged(path, "a mesh has no plain data; navlib reads no compressed glTF")
    children = [child for node in scene["nodes"] for child in node.get("children", [])]
    roots = {root for each in scene["scenes"] for root in each.get("nodes", [])}
    if len({*children, *roots}) < len(children) + len(roots):
        raise damaged(path, "its nodes form no tree")
    for number in (*children, *roots):
        item("meshes", item("nodes", number).get("mesh", 0))


def write_gltf(path: Path, vertices: Floats, faces: Indices) -> None:
    """Write one self-contained file: binary if it is named .glb, text otherwise."""
    positions, indices = vertices.astype("<f4"), faces.astype("<u4")
    data = positions.tobytes() + indices.tobytes()
    bounds = {"min": positions.min(axis=0).tolist(), "max": positions.max(axis=0).tolist()}
    buffer: dict[str, int | str] = {"byteLength": len(data)}
    scene = {
        "asset": {"version": "2.0", "generator": "navlib"},
        "scene": 0,
        "scenes": [{"nodes": [0]}],
        "nodes": [{"mesh": 0}],
        "meshes": [{"primitives": [{"attributes": {"POSITION": 0}, "indices": 1}]}],
        "accessors": [
            {"bufferView": 0, "componentType": _FLOAT, "type": "VEC3", "count": len(positions), **bounds},
            {"bufferView": 1, "componentType": _UNSIGNED_INT, "type": "SCALAR", "count": indices.size},
        ],
        "bufferViews": [
            {"buffer": 0, "byteLength": positions.nbytes},
            {"buffer": 0, "byteLength": indices.nbytes, "byteOffset": positions.nbytes},
        ],
        "buffers": [buffer],
    }
    if path.suffix.lower() == ".gltf":
        buffer["uri"] = "data:application/octet-stream;base64," + base64.b64encode(data).decode()
        path.write_text(json.dumps(scene))
        return
    text = json.dumps(scene).encode()
    text += b" " * (-len(text) % 4)
    chunks = struct.pack("<I4s", len(text), b"JSON") + text + struct.pack("<I4s", len(data), b"BIN\0") + data
    path.write_bytes(struct.pack("<4sII", b"glTF", 2, 12 + len(chunks)) + chunks)
