"""The folder of one registration."""

import logging
from dataclasses import replace

from navlib import view
from navlib.io import Convention
from navlib.io.files import FilePath
from navlib.output.folders import PICTURE, REGISTRATION_INDEX, RIGID, Index, Inputs, marked, replacing, write_index
from navlib.output.targets import Carried, Targets
from navlib.registration.result import Registration, checked_result
from navlib.registration.saving import RESULT_NAME

_log = logging.getLogger(__name__)


def write_registration(
    result: Registration,
    folder: FilePath,
    *,
    targets: Targets = (),
    picture: bool = True,
    convention: Convention | None = None,
    model: str = "",
    capture: str = "",
    inputs: Inputs = (),
) -> Index:
    """Write [the folder of `navlib register`](formats.md#the-folder-of-navlib-register).

    Args:
        result: The registration, trusted or not.
        folder: Where to write.
        targets: Meshes or point tables in the model's frame, as paths or as `navlib.io.read_target` returns them. Each
            is moved, and written in its own format, units and frame. A path that fits the organ only in other units
            or the other frame is refused.
        picture: Whether to draw `overlay.png`. If drawing fails, that is logged and the rest is still written.
        convention: The units and frame in which to write the organ and its structures. By default mm and LPS.
        model: The model's name, for the index.
        capture: The capture's name, for the index.
        inputs: Other files that must not be replaced, even if an earlier result in `folder` wrote them.

    Returns:
        The content of `registration.json`.

    Raises:
        FileError: An output would replace an input, or a file that navlib did not write.

    Example:
        >>> index = navlib.output.write_registration(result, "result", targets=["tumour.stl"])
        >>> index["trusted"], index["targets"][0]["file"]
        (True, 'tumour.stl')
    """
    carried = Carried(checked_result(result).organ, targets)
    result = replace(result, organ=carried.organ)
    kept = [*inputs, *(target.path for target in carried.targets)]
    with replacing(folder, REGISTRATION_INDEX, carried.names, kept) as new:
        result.save(new / marked(result, RESULT_NAME))
        result.export_rigid(new / marked(result, RIGID))
        if picture:
            try:
                view.save_picture(result, new / marked(result, PICTURE))
            except Exception as fault:  # no picture is worth a result
                _log.warning("Drawing the picture failed: %s", fault)
        places = carried.write(new, result, convention or Convention())
        content = result.summary() | {"model": model, "capture": capture} | places
        return write_index(new, REGISTRATION_INDEX, content, result.reason)
