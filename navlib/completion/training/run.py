"""Train a network on a folder of shapes, and write one weights file."""

import json
import shutil
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch

from navlib.completion.accuracy import TRUE_POINTS, Accuracy
from navlib.completion.data.datasets import open_shapes
from navlib.completion.data.examples import Examples
from navlib.completion.data.searches import prepared_organ, search_examples
from navlib.completion.data.shapes import Shapes
from navlib.completion.networks import NETWORKS, Network
from navlib.completion.networks.recipes import SMALL
from navlib.completion.settings import Budget, Hardware, Settings
from navlib.completion.stored_organ import StoredOrgan
from navlib.completion.training.loop import Batches, run_loop
from navlib.completion.training.progress import Progress, differences
from navlib.completion.weights import RESIDUAL, SUFFIX, WEIGHTS, Blueprint, prefixed, read_tensors, under, write_tensors
from navlib.errors import FileError, NavlibError
from navlib.io.files import FilePath
from navlib.io.resuming import write_text

VALIDATION_EXAMPLES = 64
SMALL_POINTS, SMALL_MINUTES = (512, 2048), 10.0
NOTE = "An unfinished training run. Start it again with the same settings to go on.\n"


def train(
    data: FilePath | Shapes,
    out: FilePath,
    settings: Settings,
    hardware: Hardware | None = None,
    *,
    overwrite: bool = False,
    searches_folder: Path | None = None,
) -> dict[str, Any] | None:
    """Train a completion network. The same call goes on with a run that was stopped.

    Args:
        data: A folder from `simulate`; IntrA, PCN or ShapeNet-55 as downloaded; a folder of meshes; or
            "generated-vessels".
        out: The weights file to write, `*.safetensors`. The curves go beside it.
        settings: What is learned.
        hardware: Where it runs. By default on one GPU if there is one, and otherwise on the CPU.
        overwrite: Whether to train again if `out` exists. Without it, a finished run is left as it is.
        searches_folder: Where runs on the same data share their pose searches.

    Returns:
        The record that is stored with the weights: the `run`'s settings, its `samples`, `seconds` and `history`.
        None in all processes but the first.

    Example:
        >>> train("simulations", "liver.safetensors", Settings("adapointr", budget=Budget(minutes=10)))
    """
    out = Path(out).expanduser()
    if out.suffix != SUFFIX:
        raise NavlibError(f"{out}: weights are a safetensors file. Give `out` a name that ends in {SUFFIX}.")
    earlier = _earlier_record(out)
    shapes = open_shapes(data)
    settings = with_defaults(settings, shapes)
    run = json.loads(json.dumps(asdict(settings) | {"data": [shapes.kind, shapes.fingerprint]}))
    if earlier and not overwrite:
        if earlier["run"] == run:
            return earlier
        raise FileError(
            f"{out}: this holds a model trained with {differences(earlier['run'], run)}, which is kept. "
            "Give `overwrite`, or another `out`."
        )
    progress = Progress.resume(out, run, overwrite)
    work = progress.checkpoint.parent

    examples, validation, extras = _examples(shapes, settings, searches_folder or work / "searches")
    scale, sizes = examples.calibrate()
    examples, validation = replace(examples, scale=scale), replace(validation, scale=scale)
    points, frame = (examples.inputs, examples.outputs), examples.frame
    without = [*settings.without, *([RESIDUAL] if (settings.network, frame) == ("msenet", "search") else [])]
    blueprint = Blueprint(settings.network, settings.size, *points, without, frame, scale, list(sizes))
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(settings.seed)
        network = blueprint.build()
        network.recipe.initialise(network)
    if progress.latest and under("network", progress.latest).keys() != network.state_dict().keys():
        if not overwrite:
            raise FileError(f"{work}: an older navlib began this run. Finish it with that one, or give `overwrite`.")
        progress = Progress(out, run)
    batches, held_out = Batches(examples, settings.batch or 0), validation.batch(0, VALIDATION_EXAMPLES)
    write_text(work / "README.txt", NOTE)  # This also proves that the place can be written.
    unfinished = settings.budget.spent(progress.seconds, progress.samples) < 1
    if unfinished and not run_loop(network, batches, held_out, settings.budget, progress, hardware or Hardware()):
        return None

    network.load_state_dict(progress.best)
    accuracy = _accuracy(network.eval(), validation)
    record = {"blueprint": asdict(blueprint), "accuracy": asdict(accuracy), "training": progress.record}
    write_tensors(out, WEIGHTS, prefixed("network", progress.best) | extras, record)
    shutil.rmtree(work / "searches", ignore_errors=True)
    progress.checkpoint.unlink()
    (work / "README.txt").unlink()
    if not any(work.iterdir()):
        work.rmdir()
    return progress.record


def _accuracy(network: Network, validation: Examples) -> Accuracy:
    """Only trusted poses count, if there are any, since one wrong pose would swamp all the others."""
    indices = range(VALIDATION_EXAMPLES)
    as_in_use = validation.searched.without_clutter() if validation.searched else None
    dense = replace(validation, outputs=TRUE_POINTS, searched=as_in_use)
    cases = (dense[index] for index in list(filter(validation.trusted, indices)) or indices)
    return Accuracy.measured((mm * seen, mm * network.infer(seen), mm * truth) for seen, truth, mm in cases)


def with_defaults(settings: Settings, shapes: Shapes) -> Settings:
    """Fill in what was left to the data and the network."""
    paper = settings.size == "paper"
    recipe = NETWORKS[settings.network].PAPER_RECIPE if paper else SMALL
    budget = settings.budget
    if budget == Budget():
        budget = Budget(samples=recipe.epochs * len(shapes.split("train"))) if paper else Budget(SMALL_MINUTES)
    given = {name: value for name, value in asdict(settings.augmentation).items() if value is not None}
    augmentation = replace(shapes.augmentation, **given)
    if "visible" in given and augmentation.views not in ("crop", "camera"):
        raise NavlibError(f"`visible` cannot be set for {augmentation.views} views. Give `views='crop'` or 'camera'.")
    if "visible" not in given and augmentation.views != shapes.augmentation.views:
        augmentation = replace(augmentation, visible=None)
    return replace(
        settings,
        points=settings.points or (shapes.paper_points if paper else SMALL_POINTS),
        frame=settings.frame or ("equivariant" if shapes.at_rest is None else "search"),
        augmentation=augmentation,
        budget=budget,
        batch=settings.batch or recipe.batch,
        without=tuple(sorted(set(settings.without))),
    )


def _earlier_record(out: Path) -> dict[str, Any] | None:
    if not out.exists():
        return None
    try:
        return read_tensors(out, WEIGHTS)[1]["training"]
    except NavlibError as error:
        raise FileError(f"{out}: this is no model that this navlib reads, and is kept. Give another `out`.") from error


def _examples(shapes: Shapes, settings: Settings, folder: Path) -> tuple[Examples, Examples, dict[str, torch.Tensor]]:
    """Training and validation examples, and the tensors that the frame needs at inference."""
    assert settings.points and settings.frame
    common = settings.augmentation, settings.frame, *settings.points
    training = Examples(shapes.split("train"), *common, NETWORKS[settings.network].TRUE_SAMPLES, (settings.seed, 0))
    validation = Examples(shapes.split("validation"), *common, 1, (0, 1))
    if settings.frame != "search":
        return training, validation, {}
    organ = prepared_organ(shapes, folder)
    return (
        search_examples(training, organ, settings.searches, shapes.fingerprint, folder),
        search_examples(validation, organ, min(VALIDATION_EXAMPLES, settings.searches), shapes.fingerprint, folder),
        prefixed("patient", {name: torch.tensor(array) for name, array in StoredOrgan.of(organ).arrays().items()}),
    )
