"""Fit the anchored network's weights to rehearsals, by the error that is left after it."""

from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from navlib.arrays import Floats
from navlib.completion.anchored.network import Body, initial_weights, predict
from navlib.completion.anchored.reading import Reading
from navlib.io.files import atomic_path, reading
from navlib.model.modes import PATCH_COUNT

BATCH = 24
LEARNING_RATE = 6e-3
LOST_MM = 15.0  # such a fit has slid away, and teaches nothing
CHECKPOINT_STEPS = 200
_ADAM_STATE = ("step", "exp_avg", "exp_avg_sq")


def train(
    body: Body, readings: Reading, misses: Floats, jacobians: Floats, steps: int, checkpoint: Path
) -> dict[str, Floats]:
    """`misses` lead from where each fit put some points to the truth: the patches' centres first, then inner points.

    `jacobians` say how a twist and the weights move those points. A run that was stopped goes on from `checkpoint`.
    """
    initial = initial_weights(np.random.default_rng(0), len(body.kind_means))
    weights = {name: torch.tensor(array, requires_grad=True) for name, array in initial.items()}
    optimiser = torch.optim.AdamW(weights.values(), weight_decay=0.02, fused=True)
    done = _resume(checkpoint, weights, optimiser) if checkpoint.exists() else 0
    body, moves = Body(*map(torch.from_numpy, body)), torch.tensor(jacobians, dtype=torch.float32).flatten(0, 1).T
    errors = np.linalg.norm(misses[:, PATCH_COUNT:], axis=2).mean(axis=1)
    usable = np.flatnonzero(errors <= max(LOST_MM, errors.min()))
    for step in tqdm(range(done, steps), "Training", total=steps, initial=done):
        chosen = np.random.default_rng(step).choice(usable, BATCH)
        *batch, missed = (torch.from_numpy(array[chosen]).float() for array in (*readings, misses))
        prediction = predict(torch, weights, body, Reading._make(batch))
        first, *_, last = (((move @ moves).reshape(missed.shape) - missed).norm(dim=-1) for move in prediction.steps)
        # A hard case counts for more than an easy one, but not in proportion.
        hardness = missed[:, PATCH_COUNT:].norm(dim=-1).mean(1).sqrt()
        loss = ((last + 0.2 * first)[:, PATCH_COUNT:].mean(1) / hardness).mean()
        logs = prediction.log_errors
        loss = loss + 0.05 * (logs + (last[:, :PATCH_COUNT].detach() / logs.exp()) ** 2 / 2).mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.param_groups[0]["lr"] = LEARNING_RATE * min(10 * (step + 1) / steps, 1 - step / steps)
        if torch.nn.utils.clip_grad_norm_(weights.values(), 1.0).isfinite():
            optimiser.step()
        if (step + 1) % CHECKPOINT_STEPS == 0 or step + 1 == steps:
            _save(checkpoint, step + 1, weights, optimiser)
    return {name: weight.detach().numpy() for name, weight in weights.items()}


def _save(path: Path, done: int, weights: dict[str, torch.Tensor], optimiser: torch.optim.Optimizer) -> None:
    arrays = {name: weight.detach().numpy() for name, weight in weights.items()}
    for name, weight in weights.items():
        arrays |= {f"{name}/{key}": value.numpy() for key, value in optimiser.state[weight].items()}
    with atomic_path(path) as temporary:
        np.savez(temporary, allow_pickle=False, done=done, **arrays)


def _resume(path: Path, weights: dict[str, torch.Tensor], optimiser: torch.optim.Optimizer) -> int:
    with reading(path), np.load(path) as stored:
        for name, weight in weights.items():
            weight.data = torch.from_numpy(stored[name])
            if f"{name}/step" in stored:
                optimiser.state[weight] = {key: torch.from_numpy(stored[f"{name}/{key}"]) for key in _ADAM_STATE}
        return int(stored["done"])
