"""The folder of an export for 3D Slicer and ITK."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path

from tqdm import tqdm

from navlib.errors import FileError, NavlibError
from navlib.io.files import FilePath, input_file, stem_of, suffix_of
from navlib.io.images import IMAGE_SUFFIXES, ONE_FILE
from navlib.output.folders import (
    EXPORT_INDEX,
    NOTICE,
    REGISTRATION_INDEX,
    RIGID,
    Index,
    Inputs,
    check_folder,
    distinct_names,
    marked,
    replacing,
    write_index,
)
from navlib.registration.result import Registration, checked_result
from navlib.registration.saving import RESULT_NAME, TRACK_INDEX

FIELD_FORMATS = ("nrrd", "h5", None)


def write_export(
    result: Registration,
    folder: FilePath,
    *,
    images: Iterable[FilePath] | FilePath = (),
    like: FilePath | None = None,
    field: str | None = "nrrd",
    inputs: Inputs = (),
) -> Index:
    """Write [the folder of `navlib export`](formats.md#the-folder-of-navlib-export): transforms and images for ITK.

    Args:
        result: The registration, trusted or not.
        folder: Where to write. It must not hold a registration's folder, or lie in one, which it would outlast.
        images: Pre-operative scans and label maps, to resample into the patient's frame.
        like: An intra-operative image whose grid to fill. By default each image keeps its own grid, moved.
        field: `"nrrd"` for one displacement field, `"h5"` for the rigid part and a field of the rest, or `None`.
        inputs: Other files that must not be replaced, even if an earlier result in `folder` wrote them.

    Returns:
        The content of `export.json`.

    Example:
        >>> navlib.output.write_export(result, "slicer", images=["ct.nii.gz"], field=None)["files"]
        ['ct.nii.gz', 'rigid.tfm']
    """
    if field not in FIELD_FORMATS:
        raise NavlibError(f"Unknown `field` {field!r}. Use one of: {', '.join(map(repr, FIELD_FORMATS))}.")
    result, folder = checked_result(result), Path(folder).expanduser()
    given = [images] if isinstance(images, str | PathLike) else images
    scans = [input_file(path, "image", IMAGE_SUFFIXES) for path in given]
    outputs = [stem_of(path) + ONE_FILE.get(suffix_of(path), suffix_of(path)) for path in scans]
    names = distinct_names([EXPORT_INDEX, NOTICE, RIGID, f"field.{field}"], zip(scans, outputs, strict=True))
    inputs = [*inputs, like, *scans]
    if check_folder(folder, names, inputs) & {REGISTRATION_INDEX, TRACK_INDEX}:
        raise FileError(f"{folder}: this holds a result, which is kept. Give the export a `folder` of its own.")
    if (folder.resolve().parent / RESULT_NAME).exists():
        raise FileError(f"{folder}: an export inside a result would outlast it. Give a `folder` beside it.")
    with replacing(folder, EXPORT_INDEX, names, inputs) as new:
        result.export_rigid(new / marked(result, RIGID))
        if field:
            result.export_field(new / marked(result, f"field.{field}"))
        for path, name in zip(tqdm(scans, desc="Resampling", disable=None, leave=False), outputs, strict=True):
            result.export_image(path, new / marked(result, name), like=like)
        return write_index(new, EXPORT_INDEX, result.summary(), result.reason)
