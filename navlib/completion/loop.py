"""The Lightning module: steps, validation, checkpoints and the end of the budget."""

import logging
import os
import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import lightning
import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset
from tqdm import tqdm

from navlib import ops
from navlib.arrays import Floats
from navlib.completion.examples import Examples
from navlib.completion.networks import Network
from navlib.completion.progress import Progress
from navlib.completion.settings import PRECISIONS, Budget, Hardware
from navlib.errors import NavlibError

VALIDATIONS = 20
CHECKPOINT_SECONDS = 30.0
GRADIENT_NORM = 10.0


@dataclass(frozen=True, eq=False)
class Job:
    examples: Examples
    validation: tuple[Floats, ...]  # a batch from `Examples.batch`
    batch: int
    budget: Budget
    checkpoint: Path
    curves: Path


class Batches(Dataset[tuple[Floats, ...]]):
    """Indexed by the number of a batch's first example."""

    def __init__(self, examples: Examples, size: int) -> None:
        self.examples, self.size = examples, size

    def __getitem__(self, first: int) -> Any:
        try:
            return self.examples.batch(first, self.size)
        except NavlibError as error:  # A worker would bury the message in its traceback.
            return str(error)


class Loop(lightning.LightningModule):
    def __init__(self, network: Network, job: Job, progress: Progress, workers: int) -> None:
        super().__init__()
        self.network, self.job, self.progress, self.workers = network, job, progress, workers
        self.losses: list[float] = []

    @property
    def spent(self) -> float:
        return self.job.budget.spent(self.progress.seconds, self.progress.samples)

    @property
    def next_example(self) -> int:
        return self.progress.samples + self.global_rank * self.job.batch

    def configure_optimizers(self) -> torch.optim.Optimizer:
        self.optimiser = self.network.recipe.optimiser(self.network)
        self.progress.restore(self.network, self.optimiser)
        return self.optimiser

    def train_dataloader(self) -> DataLoader[Any]:
        firsts = range(self.next_example, sys.maxsize, self.trainer.world_size * self.job.batch)
        batches = Batches(self.job.examples, self.job.batch)
        return DataLoader(batches, None, sampler=firsts, num_workers=self.workers, pin_memory=self.on_gpu)

    def on_train_start(self) -> None:
        self.bar = tqdm(
            desc=f"Training {type(self.network).__name__}",
            total=1.0,
            initial=self.spent,
            bar_format="{l_bar}{bar}| {elapsed}<{remaining}{postfix}",
            mininterval=0.5 if sys.stderr.isatty() else 30,
            disable=not self.trainer.is_global_zero,
        )
        self.saved = time.perf_counter()
        self._start_step()

    def _start_step(self) -> None:
        self.clock, self.cpu_clock = time.perf_counter(), time.process_time()

    def _step_seconds(self) -> float:
        """On the CPU, time spent waiting for a core does not count, so that a budget holds on a busy machine."""
        wall = time.perf_counter() - self.clock
        return wall if self.on_gpu else min(wall, time.process_time() - self.cpu_clock)

    def training_step(self, batch: Any) -> Tensor:
        if isinstance(batch, str):
            raise NavlibError(batch)
        partial, complete, _ = batch
        torch.manual_seed(np.random.SeedSequence([*self.job.examples.seed, self.next_example]).generate_state(1)[0])
        self.network.recipe.schedule(self.network, self.optimiser, self.spent)
        try:
            loss = self.network.loss(self.network(partial), complete).mean()
        except NavlibError as error:
            raise NavlibError(
                f"Training diverged after {self.progress.samples:,} samples: the network's points are not finite. "
                "Try --precision 32, a larger --batch or another --seed."
            ) from error
        self.losses.append(loss.item())
        return loss

    def on_train_batch_end(self, *_: Any, **__: Any) -> None:
        before, now = self.spent, time.perf_counter()
        self.progress.samples += self.trainer.world_size * self.job.batch
        # All processes go by the first one's clock, so that they stop at the same step.
        elapsed = torch.tensor(self._step_seconds() if self.trainer.is_global_zero else 0.0, device=self.device)
        self.progress.seconds += float(self.trainer.strategy.reduce(elapsed, reduce_op="sum"))
        self.trainer.should_stop = self.spent >= 1
        if self.trainer.is_global_zero:
            due = int(self.spent * VALIDATIONS) > int(before * VALIDATIONS)
            if due:
                self._validate()
            if due or now - self.saved > CHECKPOINT_SECONDS:
                self.progress.save(self.job.checkpoint, self.network, self.optimiser)
                self.saved = now
            self.bar.update(min(self.spent - before, 1 - self.bar.n))
        self._start_step()

    def on_train_end(self) -> None:
        self.bar.close()

    @torch.no_grad()
    def _validate(self) -> None:
        """Chamfer L1 in mm on held-out shapes. The best weights so far are the ones that will be written."""
        self.network.eval()
        columns = (torch.from_numpy(column).to(self.device).split(self.job.batch) for column in self.job.validation)
        scores = [
            ops.chamfer(self.network(partial)["fine"], complete) * unit
            for partial, complete, unit in zip(*columns, strict=True)
        ]
        self.network.train()
        progress, score = self.progress, torch.cat(scores).mean().item()
        if score < progress.best_score:
            progress.best = {name: tensor.cpu().clone() for name, tensor in self.network.state_dict().items()}
        row = {"samples": progress.samples, "seconds": progress.seconds, "training_loss": float(np.mean(self.losses))}
        progress.history.append(row | {"validation_chamfer_mm": score})
        progress.write_curves(self.job.curves)
        self.losses.clear()
        rate = progress.samples / progress.seconds
        self.bar.set_postfix_str(f"{rate:.0f} samples/s, validation Chamfer {score:.3g} mm", refresh=False)


def run_loop(network: Network, job: Job, progress: Progress, hardware: Hardware) -> bool:
    """Spend what is left of the budget. Returns whether this is the first process, which writes the result."""
    gpus = torch.cuda.device_count()
    if 0 < gpus < hardware.devices:
        raise NavlibError(f"{hardware.devices} devices were asked for, and there are {gpus} GPUs. Ask for fewer.")
    precision = hardware.precision or ("bf16" if gpus and torch.cuda.is_bf16_supported(False) else "32")
    if precision == "16" and not gpus:
        raise NavlibError("The precision 16 needs a GPU. Give --precision bf16 or 32.")
    workers = hardware.workers
    if workers is None:
        workers = min((os.cpu_count() or 1) // hardware.devices, 8) if gpus else 0
    with _quiet_lightning(), torch.random.fork_rng(devices=[]):
        trainer = lightning.Trainer(
            accelerator="cuda" if gpus else "cpu",
            devices=hardware.devices,
            num_nodes=hardware.nodes,
            strategy="ddp" if hardware.devices * hardware.nodes > 1 else "auto",
            precision=PRECISIONS[precision],  # type: ignore[arg-type]
            gradient_clip_val=GRADIENT_NORM,
            max_epochs=1,
            use_distributed_sampler=False,
            logger=False,
            enable_checkpointing=False,  # Lightning's checkpoints are pickles
            enable_progress_bar=False,
            enable_model_summary=False,
        )
        trainer.fit(Loop(network, job, progress, workers))
    return trainer.is_global_zero


@contextmanager
def _quiet_lightning() -> Iterator[None]:
    """Its tips are about options that a navlib user does not set."""
    loggers = [logging.getLogger(f"lightning.{name}") for name in ("pytorch", "fabric")]
    levels = [logger.level for logger in loggers]
    try:
        for logger in loggers:
            logger.setLevel(logging.WARNING)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="lightning")
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
