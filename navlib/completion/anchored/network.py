"""The anchored network. It does not output a shape: it sets a prior and a noise level, and Bayes' rule does the rest.

Each stage looks at every patch and says how hard it may be pushed and which way, and how far each measurement is to be
believed. For a liver it also says which kinds of load are at work. The same code runs on torch tensors in training and
on numpy arrays in theatre: `xp` is either library.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from navlib.arrays import Floats
from navlib.completion.anchored.moments import NOISE_EXPONENT, Moments
from navlib.completion.anchored.reading import PATCH_FEATURES, Reading, neighbourhoods
from navlib.model.modes import PATCH_COUNT, TYPICAL_MM
from navlib.model.organ import Organ

STAGES = 2
WIDTH = 32
LOAD_FEATURES = 4
LOBES = 8
LOBE_MM = 70.0

Array = Any
Weights = dict[str, Array]


class Body(NamedTuple):
    """What is fixed for one patient."""

    covariance: Array  # (modes, modes) of the simulations' linear responses
    responses: Array  # (modes, loads)
    neighbourhoods: Array  # (patches, patches) local means
    lobes: Array  # (patches, LOBES) the smoothest functions over the surface, which carry news between far patches
    kind_means: Array  # (kinds, modes)
    kind_covariances: Array  # (kinds, modes²)

    @classmethod
    def of(cls, organ: Organ, moments: Moments) -> "Body":
        centres, (spread, means, covariances) = organ.samples.points[:PATCH_COUNT], moments
        lobes = np.linalg.eigh(np.exp(-0.5 * cdist(centres, centres, "sqeuclidean") / LOBE_MM**2))[1][:, -LOBES:]
        parts = spread @ spread.T, TYPICAL_MM * organ.modes.response_matrix, neighbourhoods(organ), lobes
        return cls(*(part.astype(np.float32) for part in (*parts, means, covariances.reshape(-1, spread.size))))


class Prediction(NamedTuple):
    steps: list[Array]  # (batch, 6 + modes) from the fit to each stage's answer: a twist, then weights
    log_errors: Array  # (batch, patches) of the RMS error in mm at each patch's centre


def initial_weights(rng: np.random.Generator, kinds: int = 0) -> dict[str, Floats]:
    """Every output layer is zero, which gives a fair prior before any training."""
    weights = {}
    for stage in range(STAGES):
        hidden = {"patch": PATCH_FEATURES, "quality": 3, "own": WIDTH, "near": WIDTH, "far": LOBES, "all": WIDTH}
        hidden |= {"noise": 4, "last": WIDTH} | ({"loads": LOAD_FEATURES} if stage else {})
        outer = {"push": 4, "blend": 3, "trust": 1, "error": 1}
        if kinds:
            hidden["evidence"], outer["kinds"] = 2 * kinds, kinds + 2
        for name, inputs in hidden.items():
            weights[f"{stage}.{name}"] = rng.uniform(-1, 1, (inputs + 1, WIDTH)) / np.sqrt(inputs)
        for name, outputs in outer.items():
            weights[f"{stage}.{name}"] = np.zeros((WIDTH + 1, outputs))
        weights[f"{stage}.places"] = np.zeros((PATCH_COUNT, WIDTH))
    return {name: array.astype(np.float32) for name, array in weights.items()}


def predict(xp: Any, weights: Weights, body: Body, batch: Reading) -> Prediction:
    """Every field of the reading has a leading axis, for the batch."""
    load_rows = batch.rows @ body.responses
    steps, loads = [], None
    for number in range(STAGES):
        stage = _Stage(xp, {key[2:]: array for key, array in weights.items() if key.startswith(f"{number}.")}, body)
        patches = stage.describe(batch, loads)
        response, loads = stage.solve(batch, load_rows, patches)
        change = (response - batch.response)[..., None]
        change = change + batch.bend @ change[:, : batch.bend.shape[-1]]
        steps.append(xp.concatenate([batch.sliding @ change, change], axis=1)[..., 0])
    return Prediction(steps, 1 + stage.bounded("error", stage.act(stage.layer("last", patches)))[..., 0])


class _Stage(NamedTuple):
    xp: Any
    weights: Weights
    body: Body

    def layer(self, name: str, inputs: Array) -> Array:
        return inputs @ self.weights[name][:-1] + self.weights[name][-1]

    def bounded(self, name: str, inputs: Array) -> Array:
        return 5 * self.xp.tanh(self.layer(name, inputs) / 5)

    def act(self, inputs: Array) -> Array:
        return inputs * (0.5 + 0.5 * self.xp.tanh(inputs / 2))

    def describe(self, batch: Reading, loads: Array | None) -> Array:
        """(batch, patches, WIDTH) from each patch's features, its neighbours', and the loads of the stage before."""
        layer, lobes = self.layer, self.body.lobes
        own = layer("patch", batch.patches) + layer("quality", batch.quality)[:, None] + self.weights["places"]
        if len(self.body.kind_means):
            own = own + layer("evidence", _flat(self.xp.arcsinh(batch.evidence)))[:, None]
        own = self.act(own if loads is None else own + layer("loads", loads))
        near, far = self.body.neighbourhoods @ own, lobes @ (lobes.T @ own[..., :LOBES])
        mixed = layer("own", own) + layer("near", near) + layer("far", far) + layer("all", own.mean(1))[:, None]
        return own + self.act(mixed)

    def solve(self, batch: Reading, load_rows: Array, patches: Array) -> tuple[Array, Array]:
        """The posterior mean of z under this stage's prior and noise, and features of the loads that it implies."""
        xp, body, rows, facing = self.xp, self.body, batch.rows, batch.facing
        push, blend = self.bounded("push", patches), self.bounded("blend", patches.mean(1))
        variances = 0.5 * (batch.variances[..., None] + 0.01) * xp.exp(push[..., [0, 0, 1]])
        means = push[..., 2:3] * facing + push[..., 3:] * xp.eye(3, dtype=push.dtype)[2]
        mean = 0.3 * _flat(means) @ body.responses.T + blend[:, 2:] * batch.response
        # What loads on patches leave out: a share of the simulations' covariance, and of its diagonal.
        scales = xp.exp(blend[:, :2, None, None])
        smooth = 0.2 * scales[:, 0] * (rows @ body.covariance) + 0.04 * scales[:, 1] * rows * body.covariance.diagonal()
        if len(body.kind_means):
            kinds_mean, kinds_covariance = self._mixture(batch, patches)
            mean, smooth = mean + kinds_mean, smooth + rows @ kinds_covariance
        system = smooth @ rows.mT + (load_rows * _flat(variances)[:, None]) @ load_rows.mT
        system = system + xp.eye(rows.shape[1], dtype=push.dtype) * (self._noise(batch)[:, None] + 1e-5 * system)
        gains = xp.linalg.solve(system, batch.values[..., None] - rows @ mean[..., None]).mT
        pulls = (gains @ load_rows).reshape(facing.shape)
        response = mean + (gains @ smooth)[:, 0] + _flat(pulls * variances) @ body.responses.T
        sizes = [xp.sqrt((vectors**2).sum(-1) + 1e-6) for vectors in (pulls, pulls * variances)]
        return response, xp.arcsinh(xp.stack([pulls[..., 2], (pulls * facing).sum(-1), *sizes], axis=-1))

    def _mixture(self, batch: Reading, patches: Array) -> tuple[Array, Array]:
        """The kinds' means and covariances, in the shares that the evidence and the network give them."""
        xp, body, outputs = self.xp, self.body, self.bounded("kinds", patches.mean(1))
        odds = xp.exp(batch.evidence[..., 0] + outputs[:, 2:])
        shares = odds / odds.sum(-1)[:, None]
        covariance = (0.4 * xp.exp(outputs[:, 1:2]) * shares) @ body.kind_covariances
        return (0.5 + outputs[:, :1]) * shares @ body.kind_means, covariance.reshape(-1, *body.covariance.shape)

    def _noise(self, batch: Reading) -> Array:
        """The variance of each measurement. The fit's own overlooks errors that far points share."""
        logs = batch.log_precisions[..., None]
        inputs = self.xp.concatenate([logs / 3, batch.quality[:, None] + 0 * logs], axis=-1)
        return self.xp.exp(self.bounded("trust", 2 * self.act(self.layer("noise", inputs))) - NOISE_EXPONENT * logs)[
            ..., 0
        ]


def _flat(vectors: Array) -> Array:
    return vectors.reshape(len(vectors), -1)
