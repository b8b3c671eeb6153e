"""Training a model made of layers, on minibatches."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from snapgp import backend
from snapgp.deep import loop
from snapgp.deep.layers import Layer, Learner
from snapgp.deep.loop import Weights
from snapgp.inference.diagnostics import Diagnostics

_LEAST_NOISE = 1e-6  # a variance, in model units
_PRIOR_SPREAD = 1.5  # of each entry of θ, around its start
_TOLERANCE = 0.002  # nats per row
_MOST_REPEATS = 2  # of a row in one minibatch, each with its own draw of the hidden values


class Batch(NamedTuple):
    """A model's account of some rows, each part as (rows, outputs)."""

    squares: Tensor  # the expected squared errors
    observed: Tensor | float = 1.0


def train(
    settings: Any,
    forward: Callable[[Weights, np.ndarray, Tensor], Batch],
    learners: Sequence[Learner],
    start: Weights,
    n_rows: int,
    rng: np.random.Generator,
) -> tuple[list[Layer], np.ndarray, Any, Diagnostics]:
    """Raise the evidence lower bound. Returns the layers, the noises, any linear part and a record.

    `forward(weights, rows, noise)` calls the learners. `settings` is the estimator.
    """
    device = backend.torch_device(settings.device)
    size = min(settings.batch_size, _MOST_REPEATS * n_rows)
    centers = loop.tensors({n: w for n, w in start.items() if "theta" in n}, device)

    def loss(weights: Weights) -> Tensor:
        rows = np.resize(rng.choice(n_rows, min(size, n_rows), replace=False), size)
        noise = _noise(weights)
        squares, observed = forward(weights, rows, noise)
        misfit = 0.5 * (observed * (squares / noise + (2 * math.pi * noise).log())).sum()
        strays = torch.cat([weights[name] - center for name, center in centers.items()])
        divergence = sum(learner.divergence() for learner in learners)
        return n_rows / size * misfit + divergence + 0.5 * strays @ strays / _PRIOR_SPREAD**2

    def natural_steps(pace: float) -> None:
        for learner in learners:
            learner.step(pace * care, n_rows)

    # A minibatch that is a small share of the rows shakes the points and the weights the more.
    care = min(1.0, 3.5 * math.sqrt(size / n_rows))
    kinds = {"theta": 0.02, "noise": 0.02, "linear": 0.01, "points": 0.005 * care}
    rates = {name: kinds[name.rpartition(".")[2]] for name in start}
    outcome = loop.minimise(
        type(settings).__name__,
        loop.Adam(loss, start, rates, device, natural_steps),
        loop.Schedule(settings.max_steps, 100, _TOLERANCE * n_rows, patience=5, cooling=0.4),
    )
    weights = loop.tensors(outcome.weights, device)
    layers, noise = [learner.fitted(weights) for learner in learners], loop.array(_noise(weights))
    return layers, noise, outcome.weights.get("linear"), outcome.diagnostics("variational")


def _noise(weights: Weights) -> Tensor:
    return (2 * weights["noise"]).exp() + _LEAST_NOISE
