"""Which of a label map's segments are parts of the organ, and which are its neighbours.

A map gives each voxel one label, so a tumour leaves a hollow in the liver and a vessel a tunnel. Tissue fills both.
"""

import re

import numpy as np

from navlib.arrays import Floats, Mask

Box = tuple[slice, ...]

GAP_MM = 1.5  # that smoothing leaves between segments
ENCLOSED = 0.4  # the share of its surface that faces the organ; a gallbladder or an adrenal gland has about a quarter
ATTACHED = 0.15  # enough for a tumour, which may be as large as a lobe or hang from the surface
GROOVE_MM = 12.0  # the radius of the widest furrow that a vessel fills; beyond it, the vessel has left the organ
COMPACT = 1.4  # spread, over that of a ball of the same volume: 1.3 for a tumour thrice as long as wide
_KINDS = {
    "tumour": r"tumou?r|lesion|metasta|cancer|carcinoma|neoplasm|nodule|\b(mass|hcc|crlm|cyst)(e?s)?\b",
    "vessel": r"vessel|vascul|vein|vena|venous|arter|aorta|portal|cava|duct",
}
_NEIGHBOUR = re.compile(
    r"gall|adrenal|kidney|renal|cava\b|\bivc\b|aorta|stomach|pancrea|duoden|colon\b|lung|\brib|spleen|esophag|heart"
)
_OF_THE_LIVER = re.compile(r"hepat|liver")


def kind_of(name: str) -> str:
    """What a structure's name says that it is: "tumour", "vessel" or nothing."""
    return next((kind for kind, words in _KINDS.items() if re.search(words, _words(name))), "")


def needed_contact(name: str, organ: str) -> float:
    """How much of a segment of this name must face the organ of that name for it to be a part."""
    words, tumour = _words(name), kind_of(name) == "tumour"
    if _NEIGHBOUR.search(words) and not _NEIGHBOUR.search(_words(organ)) and not _OF_THE_LIVER.search(words):
        return ENCLOSED if tumour else np.inf  # a "colon metastasis" is named for where it came from
    return ATTACHED if tumour else ENCLOSED


def _words(name: str) -> str:
    return re.sub(r"[_\d]", " ", name).casefold()


def contact(segment: Mask, organ: Mask, spacing: Floats) -> float:
    """The share of a segment's surface that lies in the organ or faces it."""
    facing = whole = 0.0
    for axis, pitch in enumerate(spacing):
        for way in (1, -1):
            inner, tissue = (np.moveaxis(mask, axis, 0)[::way] for mask in (segment, organ))
            along, *across = np.nonzero(inner[:-1] & ~inner[1:])
            ahead = np.minimum(along + np.arange(int(GAP_MM / pitch) + 2)[:, None], len(inner) - 1)
            facing += tissue[ahead, *across].any(axis=0).sum() / pitch
            whole += len(along) / pitch
    return facing / whole if whole else 0.0


def absorb(organ: Mask, segment: Mask, box: Box, spacing: Floats) -> None:
    """Add to the organ the tissue of one of its parts, which `segment` holds within `box`.

    A tumour counts whole, even where it bulges. A vessel counts only as far as it runs in the organ.
    """
    from scipy import ndimage

    if organ[box][segment].mean() > 0.5:
        return  # drawn over the organ, in another layer: what sticks out, of a resection margin say, is air
    pieces, _ = ndimage.label(segment, np.ones((3, 3, 3)))
    near = ndimage.maximum_filter(organ[box], 2 * (GAP_MM / spacing).astype(int) + 3)
    branching = np.zeros_like(segment)
    for number, within in enumerate(ndimage.find_objects(pieces), 1):
        piece = pieces[within] == number
        if (piece & near[within]).any():
            (organ[box] if _is_compact(piece, spacing) else branching)[within] |= piece
    if branching.any():
        organ[box] |= branching & _closed(organ, spacing)[box]


def _is_compact(piece: Mask, spacing: Floats) -> bool:
    places = np.argwhere(piece) * spacing
    ball_radius = (3 * len(places) * spacing.prod() / (4 * np.pi)) ** (1 / 3)
    return bool(np.sqrt(places.var(axis=0).sum()) < COMPACT * np.sqrt(0.6) * ball_radius)


def _closed(organ: Mask, spacing: Floats) -> Mask:
    """The organ with its tunnels and furrows filled, worked out on voxels of about 2 mm."""
    from scipy import ndimage

    (box,) = ndimage.find_objects(organ.view(np.uint8))
    steps = np.maximum(np.round(2 / spacing), 1).astype(int)
    pitch = spacing * steps
    pads = np.ceil(GROOVE_MM / pitch).astype(int) + 1
    coarse = np.pad(organ[box][tuple(slice(None, None, step) for step in steps)], np.column_stack([pads, pads]))
    swollen = ndimage.distance_transform_edt(~coarse, pitch) <= GROOVE_MM
    filled = ndimage.distance_transform_edt(swollen, pitch) > GROOVE_MM
    nearest = [
        pad + (np.arange(n) + step // 2) // step for n, pad, step in zip(organ[box].shape, pads, steps, strict=True)
    ]
    closed = np.zeros_like(organ)
    closed[box] = filled[np.ix_(*nearest)]
    return closed
