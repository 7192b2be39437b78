"""The training loop, on Lightning Fabric: steps, validation and checkpoints, until the budget is spent."""

import os
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from lightning.fabric import Fabric
from lightning.fabric.plugins import MixedPrecision
from torch import Tensor
from torch.utils.data import DataLoader, Dataset
from tqdm import tqdm

from navlib import ops
from navlib.arrays import Floats
from navlib.completion.data.examples import Examples
from navlib.completion.networks import Network
from navlib.completion.settings import Budget, Hardware
from navlib.completion.training.progress import Progress
from navlib.errors import NavlibError

VALIDATIONS = 20
CHECKPOINT_SECONDS = 30.0
GRADIENT_NORM = 10.0
MOST_WORKERS = 8


@dataclass(frozen=True, eq=False)
class Batches(Dataset[Any]):
    """Indexed by the number of a batch's first example."""

    examples: Examples
    size: int

    def __getitem__(self, first: int) -> tuple[Floats, ...] | NavlibError:
        try:
            return self.examples.batch(first, self.size)
        except NavlibError as error:  # Raised in a worker, its message would be buried in a traceback.
            return error


def run_loop(
    network: Network,
    batches: Batches,
    validation: tuple[Floats, ...],
    budget: Budget,
    progress: Progress,
    hardware: Hardware,
) -> bool:
    """Spend what is left of the budget. Returns whether this is the first process, which writes the result."""
    fabric, optimiser = _launch(hardware), network.recipe.optimiser(network)
    model, stepper = fabric.setup(network, optimiser)
    progress.restore(network, optimiser)
    spent, losses, saved = budget.spent(progress.seconds, progress.samples), [], time.perf_counter()
    bar = tqdm(
        desc=f"Training {type(network).__name__}",
        total=1.0,
        initial=spent,
        bar_format="{l_bar}{bar}| {elapsed}<{remaining}{postfix}",
        mininterval=0.5 if sys.stderr.isatty() else 30,
        disable=not fabric.is_global_zero,
    )
    with bar, torch.random.fork_rng(devices=[]):
        loader = _load(fabric, batches, progress.samples, hardware)
        while spent < 1:
            wall, cpu = time.perf_counter(), time.process_time()
            partial, complete, _ = next(loader)
            network.recipe.schedule(network, optimiser, spent)
            try:
                loss = network.loss(model(partial), complete).mean()
            except NavlibError as error:
                raise NavlibError(
                    f"Training diverged after {progress.samples:,} samples: the network's points are not finite. "
                    "Try `precision='32'`, a larger `batch` or another `seed`."
                ) from error
            stepper.zero_grad()
            fabric.backward(loss)
            fabric.clip_gradients(model, stepper, max_norm=GRADIENT_NORM, error_if_nonfinite=False)
            stepper.step()
            losses.append(loss.item())

            # On the CPU, time spent waiting for a core does not count, so that a budget holds on a busy machine.
            seconds = min(time.perf_counter() - wall, np.inf if partial.is_cuda else time.process_time() - cpu)
            # All processes go by the first one's clock, so that they stop at the same step.
            progress.seconds += float(fabric.all_reduce(torch.tensor(seconds * fabric.is_global_zero), None, "sum"))  # type: ignore[arg-type]
            progress.samples += fabric.world_size * batches.size
            before, spent = spent, budget.spent(progress.seconds, progress.samples)
            if not fabric.is_global_zero:
                continue
            if due := int(spent * VALIDATIONS) > int(before * VALIDATIONS):
                score = _validate(network, fabric, validation, batches.size)
                progress.add_validation(network, float(np.mean(losses)), score)
                losses.clear()
                rate = progress.samples / progress.seconds
                bar.set_postfix_str(f"{rate:.0f} samples/s, validation Chamfer {score:.3g} mm", refresh=False)
            if due or time.perf_counter() - saved > CHECKPOINT_SECONDS:
                progress.save(network, optimiser)
                saved = time.perf_counter()
            bar.update(spent - bar.n)
    return fabric.is_global_zero


class _Mixed(MixedPrecision):
    def convert_input(self, data: Any) -> Any:
        """Fabric would cast the input cloud to half precision, which rounds a liver to half a millimetre."""
        return data


def _launch(hardware: Hardware) -> Fabric:
    gpus = torch.cuda.device_count()
    if 0 < gpus < hardware.devices:
        raise NavlibError(f"`devices` is {hardware.devices}, and there are {gpus} GPUs. Ask for fewer.")
    precision = hardware.precision or ("bf16" if gpus and torch.cuda.is_bf16_supported(False) else "32")
    if precision == "16" and not gpus:
        raise NavlibError("`precision='16'` needs a GPU. Give bf16 or 32.")
    device, strategy = "cuda" if gpus else "cpu", "ddp" if hardware.devices * hardware.nodes > 1 else "auto"
    plugins = None if precision == "32" else _Mixed("16-mixed" if precision == "16" else "bf16-mixed", device)
    fabric = Fabric(
        accelerator=device, strategy=strategy, devices=hardware.devices, num_nodes=hardware.nodes, plugins=plugins
    )
    fabric.launch()
    return fabric


def _load(fabric: Fabric, batches: Batches, samples: int, hardware: Hardware) -> Iterator[list[Tensor]]:
    """This process's batches after `samples` examples. Each seeds torch, so that a resumed run draws the same."""
    gpu, workers = fabric.device.type == "cuda", hardware.workers
    if workers is None:
        workers = min((os.cpu_count() or 1) // hardware.devices, MOST_WORKERS) if gpu else 0
    firsts = range(samples + fabric.global_rank * batches.size, sys.maxsize, fabric.world_size * batches.size)
    loader = DataLoader(batches, None, sampler=firsts, num_workers=workers, pin_memory=gpu)
    for first, batch in zip(firsts, loader, strict=True):
        if isinstance(batch, NavlibError):
            raise batch
        torch.manual_seed(np.random.SeedSequence([*batches.examples.seed, first]).generate_state(1)[0])
        yield fabric.to_device(batch)


@torch.no_grad()
def _validate(network: Network, fabric: Fabric, validation: tuple[Floats, ...], batch: int) -> float:
    """The mean Chamfer L1 distance in mm, on held-out examples."""
    network.eval()
    columns = (torch.from_numpy(column).to(fabric.device).split(batch) for column in validation)
    scores = [ops.chamfer(network(seen)["fine"], whole) * mm for seen, whole, mm in zip(*columns, strict=True)]
    network.train()
    return torch.cat(scores).mean().item()
