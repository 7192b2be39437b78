"""Write a triangle mesh as glTF 2.0, which VTK does only from a render window."""

import base64
import json
import struct
from pathlib import Path

from navlib.arrays import Floats, Indices

_FLOAT, _UNSIGNED_INT = 5126, 5125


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
