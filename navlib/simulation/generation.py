"""Fill a data set with simulated cases, on all cores or on a cluster."""

import json
import os
import threading
import time
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from contextlib import ExitStack, closing
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Any

import loky
import numpy as np
from tqdm import tqdm

from navlib.arrays import Floats
from navlib.errors import FileError, NavlibError
from navlib.io.archives import write_archive
from navlib.io.files import FilePath, refuse_to_overwrite
from navlib.simulation.anatomy import Anatomy
from navlib.simulation.dataset import CASES, HEADER, Dataset, case_path, write_header
from navlib.simulation.lattice import Lattice
from navlib.simulation.loads import attach
from navlib.simulation.orientation import checked_anatomy
from navlib.simulation.sampling import sample_inside
from navlib.simulation.simulator import Recipe, Simulator
from navlib.simulation.solid import Solid

MAX_CASES = 1_000_000
TARGETS = 200
BATCH = 4

Solved = list[tuple[int, dict[str, Any]]]


def simulate(
    solid: Solid,
    folder: FilePath,
    count: int,
    *,
    seed: int = 0,
    recipe: Recipe | None = None,
    spacing: float | None = None,
    anatomy: Anatomy | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    progress: bool = True,
) -> Dataset:
    """Write a data set of simulated deformations. Cases that an earlier call left in the folder are kept.

    Args:
        solid: The organ to deform, such as `organ.solid`.
        folder: Where to write: a new folder, or one that was begun with the same organ and settings.
        count: How many cases, from 1 to 1,000,000. A data set never shrinks.
        seed: Case i depends on this and on i alone.
        recipe: Which deformations to draw.
        spacing: Of the finite element lattice, in mm. By default it follows from the organ's size.
        anatomy: The liver's, such as `organ.anatomy`. Only the anatomical kinds of scenario need it.
        workers: How many processes solve, by default one for each core; or how many `executor` has.
        executor: Solves the cases in their place, such as a Dask client's on a cluster.
        progress: Whether to show a progress bar.

    Returns:
        The data set.

    Example:
        >>> dataset = simulate(organ.solid, "simulations", 100, seed=1)
    """
    if not 1 <= count <= MAX_CASES:
        raise NavlibError(f"A count of {count} is out of range: ask for 1 to {MAX_CASES:,} cases.")
    if seed < 0:
        raise NavlibError(f"The seed {seed} is negative: give 0 or more.")
    if workers is not None and workers < 1:
        raise NavlibError(f"{workers} workers can do nothing: give 1 or more.")
    recipe, simulator = recipe or Recipe(), Simulator(solid, spacing, anatomy)
    settings = {"seed": int(seed), **asdict(recipe), "spacing": simulator.lattice.spacing}
    if recipe.needs_anatomy:
        settings["anatomy"] = _outline(checked_anatomy(anatomy))
    dataset = _open(Path(folder).expanduser(), solid, simulator.lattice, count, seed, json.dumps(settings))
    missing = [index for index in range(len(dataset)) if not dataset.has(index)]
    batches = [missing[start : start + BATCH] for start in range(0, len(missing), BATCH)]
    workers = min(workers or loky.cpu_count(), len(batches))
    job = simulator, recipe, seed, dataset.targets
    with ExitStack() as stack:
        if executor is None and workers > 1:
            # Unlike the standard library's workers, loky's do not run the caller's script again.
            executor = pool = loky.ProcessPoolExecutor(workers, initializer=_follow, initargs=(os.getpid(),))
            stack.callback(pool.shutdown)
        if executor is None:
            solved: Iterator[Solved] = (_solve(batch, *job) for batch in batches)
        else:
            solved = stack.enter_context(closing(_as_solved(executor, max(2 * workers, 16), batches, job)))
        done = len(dataset) - len(missing)
        bar = stack.enter_context(tqdm(desc="Simulating", total=len(dataset), initial=done, disable=not progress))
        for batch in solved:
            for index, arrays in batch:
                write_archive(case_path(dataset.folder, index), arrays)
            bar.update(len(batch))
    return dataset


def _outline(anatomy: Anatomy) -> list[list[int]]:
    """The middle of each attachment in whole mm, by which a data set knows its anatomy again."""
    parts = anatomy.ridge, anatomy.falciform, anatomy.vena_cava, anatomy.bare_area, *anatomy.ligaments.values()
    return [np.rint(points.mean(axis=0)).astype(int).tolist() for points in parts if len(points)]


def _open(folder: Path, solid: Solid, lattice: Lattice, count: int, seed: int, settings: str) -> Dataset:
    """Begin a data set, or check that the one in the folder is of this organ and these settings. It never shrinks."""
    found = Dataset(folder) if (folder / HEADER).exists() else None
    if found is None:
        refuse_to_overwrite(folder, [CASES])
    elif any((folder / CASES).glob("*.npz")):
        if found.vertices.shape != solid.vertices.shape or not np.allclose(found.vertices, solid.vertices, 0, 1e-3):
            raise FileError(f"{folder}: this holds cases of another organ, which are kept. Choose another folder.")
        if found.settings != settings:
            raise FileError(
                f"{folder}: this holds cases made with {found.settings}, which are kept."
                " Give those settings to go on, or choose another folder."
            )
        if count <= len(found):
            return found
    nodes, weights = attach(lattice, solid.vertices)
    write_header(
        folder,
        count,
        lattice,
        settings=settings,
        vertices=solid.vertices.astype(np.float32),
        faces=solid.faces,
        vertex_nodes=nodes,
        vertex_weights=weights.astype(np.float32),
        targets=sample_inside(solid, TARGETS, seed).astype(np.float32),
    )
    return Dataset(folder)


def _solve(indices: Sequence[int], simulator: Simulator, recipe: Recipe, seed: int, targets: Floats) -> Solved:
    nodes, weights = attach(simulator.lattice, targets)
    solved = []
    for index in indices:
        case = simulator.deform(np.random.default_rng(np.random.SeedSequence(seed, spawn_key=[index])), recipe)
        arrays = {
            "displacements": case.displacements.astype(np.float32),
            "targets": (targets + np.einsum("tk,tki->ti", weights, case.displacements[nodes])).astype(np.float32),
            "failures": np.array(case.failures, dtype=str),
        }
        solved.append((index, arrays | {name: getattr(case, name) for name in ("size", "rigid", "kind", "front")}))
    return solved


def _as_solved(
    executor: Executor, window: int, batches: list[list[int]], job: tuple[Any, ...]
) -> Generator[Solved, None, None]:
    """Only `window` batches are in flight, so that memory does not grow with the count."""
    waiting = iter(batches)
    running: set[Future[Solved]] = set()
    try:
        while running := running | {executor.submit(_solve, b, *job) for b in islice(waiting, window - len(running))}:
            done, running = wait(running, return_when=FIRST_COMPLETED)
            yield from (future.result() for future in done)
    except BrokenExecutor as error:
        raise NavlibError(
            "A worker died, perhaps for lack of memory. Run again, with fewer workers, to go on."
        ) from error
    finally:
        for future in running:
            future.cancel()


def _follow(parent: int) -> None:
    """End this worker when its parent is killed. It would otherwise wait for work for ever."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
