"""Recipes of the published networks: the evidence for AHGP, and the ELBO for AVIGP."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from snapgp.backend import constant
from snapgp.evaluation.tasks import log_evidence
from snapgp.networks.attention import Weights
from snapgp.networks.hierarchical import Batch
from snapgp.networks.published import PRESETS, RANGES, log_prior
from snapgp.parameters.priors import SmoothedBox
from snapgp.training.loop import Loss, Phase, Recipe
from snapgp.training.published_tasks import MEAN_ROWS, broad_tasks, published_tasks, tasks_of

_STEPS = {"ahgp": 11_000, "ahgp-se-ard": 14_000, "avigp-fv": 14_000, "avigp": 14_000}
_FIXED_LOG_STD = math.log(1e-16) / 2  # of avigp-fv
_REACH = 12.0  # of θ; the evidence has long been flat there, and distances still have digits
_MAX_PULL = 0.1  # of one task on the means, in nats per row
_BOX, _BOX_WEIGHT = SmoothedBox(*RANGES["lengthscale"], 0.5), 0.125


class Size(NamedTuple):
    width: int
    blocks: int  # in each of the two transformers
    batch: int
    learning_rate: float
    dropout: float


SIZES = {"small": Size(48, 2, 16, 2e-3, 0.0), "published": Size(256, 8, 64, 1e-4, 0.1)}


def _smoothed_box(theta: torch.Tensor, columns: np.ndarray) -> torch.Tensor:
    """The thesis' regulariser: a density of the length-scales themselves, at an eighth's weight."""
    logs = theta[..., :-1].clamp(max=_REACH)
    return _BOX_WEIGHT * ((_BOX.terms(logs)[0] - logs) * constant(1.0 * columns, theta)).sum(-1)


PRIORS: dict[str, Callable[[torch.Tensor, np.ndarray], torch.Tensor | float]] = {
    "lognormal": log_prior,
    "box": _smoothed_box,
    "none": lambda theta, columns: 0.0,
}


def recipe(
    name: str,
    steps: int | None = None,
    size: str = "small",
    prior: str | None = None,
    broad: float = 0.6,
) -> Recipe:
    """`broad` is the share of the batches that hold broader tasks than the published ones."""
    preset = PRESETS[name]
    prior = prior or ("lognormal" if preset.variances else "none")
    for option, value, choices in (("size", size, SIZES), ("prior", prior, PRIORS)):
        if value not in choices:
            raise ValueError(f"--{option} must be one of {list(choices)}, not {value!r}.")
    if preset.spectral and prior != "none":
        raise ValueError("The priors are for the squared exponential, which ahgp does not use.")
    width, blocks, n_tasks, learning_rate, dropout = SIZES[size]

    def loss(weights: Weights, rng: np.random.Generator, device: str) -> Loss:
        is_broad = rng.random() < broad
        batch = (broad_tasks if is_broad else published_tasks)(rng, preset, n_tasks)
        objective, monitored = score(name, prior, weights, batch, rng, dropout)
        cost = -objective / constant(1.0 * batch.rows.sum(axis=1), objective)
        # White noise costs 1.4 nats a row. A task that costs far more must not drown the rest.
        value = (cost / (cost.detach() / 3).clamp_min(1.0)).mean()
        return Loss(value, {"broad_" * is_broad + key: v for key, v in monitored.items()})

    phase = Phase("", steps or _STEPS[name], learning_rate, loss, partial(_validate, name, prior))
    settings = {"size": size, "prior": prior, "broad": broad}
    return Recipe(preset.shapes(width, blocks), [phase], settings)


def score(
    name: str,
    prior: str,
    weights: Weights,
    batch: Batch,
    rng: np.random.Generator,
    dropout: float = 0.0,
) -> tuple[torch.Tensor, dict[str, float]]:
    """Each task's objective, and averages for the log."""
    preset = PRESETS[name]
    mean, log_std = preset.predict(weights, batch, partial(torch.nn.functional.dropout, p=dropout))
    if mean.requires_grad:
        mean.register_hook(_limit_each_task)
    theta, entropy, monitored = mean.double()[None], 0.0, {}
    if name == "avigp-fv":
        log_std = torch.full_like(mean, _FIXED_LOG_STD)
    if log_std is not None:
        real = constant(np.pad(batch.columns, [(0, 0), (0, 1)], constant_values=True), mean)
        step = log_std.exp() * constant(rng.standard_normal(mean.shape), theta)
        theta = theta + torch.stack([step, -step] if preset.variances else [step])
        entropy = (real * (log_std + 0.5 * math.log(2 * math.pi * math.e))).sum(-1)
        monitored = {
            "log_lengthscale": mean[:, :-1][real[:, :-1]].mean(),
            "log_lengthscale_sd": log_std[:, :-1][real[:, :-1]].exp().mean(),
            "log_signal": mean[:, -1].mean(),
            "log_signal_sd": log_std[:, -1].exp().mean(),
        }
    evidence = log_evidence(preset.kernel(), theta.clamp(-_REACH, _REACH), batch)
    objective = (evidence + PRIORS[prior](theta, batch.columns)).mean(0) + entropy
    monitored["lml"] = evidence.mean()
    if log_std is not None:
        monitored["elbo"] = objective.mean()
    return objective, {key: value.item() for key, value in monitored.items()}


def _limit_each_task(gradient: torch.Tensor) -> torch.Tensor:
    """Too long a length-scale costs far more than too short a one, so a plain average hedges."""
    excess = gradient.norm(dim=-1, keepdim=True) * (len(gradient) / _MAX_PULL)
    return gradient / excess.clamp_min(1.0)


def _validate(name: str, prior: str, weights: Weights, device: str) -> dict[str, float]:
    """On the same published tasks every time: overall, and the evidence at each width."""
    rng, results = np.random.default_rng(2**40), {}
    for width in (2, 5, 10, 15):
        batch = tasks_of(rng, PRESETS[name], np.full(24, MEAN_ROWS), np.full(24, width))
        results[width] = score(name, prior, weights, batch, rng)[1]
    overall = {key: float(np.mean([r[key] for r in results.values()])) for key in results[2]}
    each = {f"lml_{width}d": result["lml"] for width, result in results.items()}
    return {f"validation_{key}": value for key, value in (overall | each).items()}
