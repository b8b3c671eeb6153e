"""Batches of synthetic tasks for the default networks: one model and size, many data sets."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from snapgp import backend, kernels, means, priors
from snapgp.backend import Array
from snapgp.gp import Model
from snapgp.kernels import Kernel
from snapgp.kernels.binding import bind_to_table
from snapgp.likelihoods import Gaussian
from snapgp.networks.reading import MAX_PARAMETERS, MAX_ROWS
from snapgp.parameters import Data, Prior, Role, Space
from snapgp.solvers import Dense
from snapgp.training import synthetic
from snapgp.training.synthetic import log_uniform


class Tasks(NamedTuple):
    model: Model  # on PyTorch, with a leading axis of tasks
    start: torch.Tensor
    truth: torch.Tensor | None  # if the data came from the model: an exact draw from the posterior


def simulate(
    rng: np.random.Generator, device: str, max_rows: int = MAX_ROWS, from_prior: float = 0.1
) -> Tasks:
    """`from_prior` is the share of batches whose data follow the model exactly."""
    rows = int(
        min(
            log_uniform(rng, 3, max_rows) if rng.random() < 0.4 else log_uniform(rng, 14, 200),
            max_rows,
        )
    )
    rows = max(rows, 3)
    wide = rng.random() < 0.35
    width = int(log_uniform(rng, 1, MAX_PARAMETERS - 1) if wide else log_uniform(rng, 2, 18))
    kernel = _stationary(rng)
    if rng.random() < 0.3:
        kernel, width = _expression(rng, min(width, 16), rows)
    group = int(np.clip(100_000 // rows**2, 1, 8))
    groups = [synthetic.inputs(rng, (group, rows, width)) for _ in range(4)]
    data = Data.unscaled(np.concatenate([X for X, _ in groups]), None)

    mean = means.as_mean(str(rng.choice(["constant", "zero", "linear"], p=[0.9, 0.07, 0.03])))
    model = Model.of(bind_to_table(kernel, data), mean, _likelihood(rng, rows), Dense(), data)
    space = model.space
    theta = space.center + space.spread * rng.standard_normal((4 * group, space.size))
    start, truth = np.tile(space.start, (len(theta), 1)), None
    periodic = space.roles == Role.PERIOD
    if periodic.any():  # the spectrum would have put the start within a fraction of a cycle
        cycles = np.where(space.center < 0, np.exp(-space.center), 1.0)
        theta = np.where(
            periodic, space.center + 0.1 * (theta - space.center) / space.spread / cycles, theta
        )
        y = synthetic.standardise(_from_model(rng, model, theta))
    elif rng.random() < from_prior:
        y, truth = _from_model(rng, model, theta), theta
    else:
        y = np.concatenate([synthetic.targets(rng, causes) for _, causes in groups])
        known = model.likelihood.variance
        y = y + (
            synthetic.noise(rng, data.X)
            if known is None
            else known**0.5 * rng.standard_normal(y.shape)
        )
        y = synthetic.standardise(y)
    if truth is None and not periodic.any() and rng.random() < 0.25:
        model.space = space = Space(space.parameters, _priors(rng, space))
        start = np.tile(space.start, (len(theta), 1))
    elsewhere = (rng.random((len(start), 1)) < 0.2) & ~periodic  # users' and second starts
    start = start + elsewhere * rng.normal(0, 1, start.shape) * np.minimum(
        space.spread, 1.5
    ) * rng.uniform(0.3, 1.3)

    like = torch.zeros((), dtype=torch.float64, device=device)

    def tensor(values: Array) -> Array:
        return None if values is None else backend.constant(values, like)

    likelihood = Gaussian(tensor(model.likelihood.variance))
    model = replace(model, X=tensor(data.X), y=tensor(y), likelihood=likelihood)
    return Tasks(model, tensor(start), tensor(truth))


def _from_model(rng: np.random.Generator, model: Model, theta: np.ndarray) -> np.ndarray:
    full, size, X = model.space.expand(theta), model.kernel.size, model.X
    covariance = model.kernel.matrix(full[:, :size], X, X) + model.mean.covariance(X, X)
    noise = model.likelihood.variances(full[:, size:])[0]
    return synthetic.draw_gaussian(rng, backend.add_diagonal(covariance, noise))


def _stationary(rng: np.random.Generator) -> Kernel:
    families: list[type[Kernel]] = [
        kernels.Matern52,
        kernels.SE,
        kernels.Matern32,
        kernels.Matern12,
    ]
    return families[rng.choice(4, p=[0.55, 0.22, 0.15, 0.08])]()


def _expression(rng: np.random.Generator, width: int, rows: int) -> tuple[Kernel, int]:
    """A random composition, and the number of columns that it is for."""
    first, second = _stationary(rng), _stationary(rng)
    if rng.random() < 0.25:
        period = float(1 / log_uniform(rng, 2, max(3, rows / 5)))
        wave = kernels.Periodic(period) if rng.random() < 0.7 else kernels.Cosine(1 / period)
        others = [first, kernels.Linear(), kernels.RationalQuadratic(), kernels.Matern32()]
        terms = [term for term in others if rng.random() < 0.4]
        return kernels.Sum.of(wave * second if rng.random() < 0.6 else wave, *terms), 1
    column = int(rng.integers(width))
    options = [
        first + second,
        first + kernels.Matern32(),
        kernels.Warped(first),
        kernels.Warped(first),
        kernels.Warped(first + second),
        first + kernels.Linear(),
        kernels.RationalQuadratic(),
        first * kernels.Linear().on(column) + second,
        first * kernels.Categorical().on(column),
        first * second,
        kernels.Polynomial() if rng.random() < 0.5 else kernels.Linear(),
    ]
    if rows <= 100 and width <= 8:
        options += [kernels.Additive(first), first + kernels.Additive(second)]
    return options[rng.integers(len(options))], width


def _likelihood(rng: np.random.Generator, rows: int) -> Gaussian:
    level = log_uniform(rng, 1e-3, 0.5) ** 2
    options = [None, np.asarray(level), np.asarray(0.0), level * log_uniform(rng, 0.1, 10, (rows,))]
    return Gaussian(options[rng.choice(4, p=[0.88, 0.05, 0.04, 0.03])])


def _priors(rng: np.random.Generator, space: Space) -> dict[str, Prior]:
    chosen = {}
    for p in space.parameters:
        if p.power and rng.random() < 0.65:
            scale = float(np.exp(p.power * (np.mean(p.center) + 0.6 * p.spread * rng.normal())))
            shape, width = float(log_uniform(rng, 0.8, 25)), float(log_uniform(rng, 1.5, 30))
            options = [
                priors.LogNormal(np.log(scale), p.power * float(log_uniform(rng, 0.15, 3))),
                priors.Gamma(shape, shape / scale),
                priors.InverseGamma(shape, shape * scale),
                priors.HalfNormal(scale),
                priors.HalfCauchy(scale),
                priors.SmoothedBox(
                    scale / width, scale * width, scale * float(log_uniform(rng, 0.05, 1))
                ),
            ]
            chosen[p.name] = options[rng.integers(len(options))]
    return chosen
