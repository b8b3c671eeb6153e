"""Hyperparameters from one forward pass of a published network."""

import math

import numpy as np

from snapgp import means
from snapgp.gp import Component, Model, Setup
from snapgp.inference.diagnostics import Diagnostics
from snapgp.inference.draws import antithetic
from snapgp.inference.options import Options, generator
from snapgp.inference.solver_choice import draws_for
from snapgp.kernels.binding import as_kernel
from snapgp.networks import published
from snapgp.networks.hierarchical import Batch
from snapgp.networks.published import INPUT_SD, NOISE_VARIANCE, Preset
from snapgp.networks.weights import Network
from snapgp.solvers import Dense
from snapgp.tables import Sample, Schema

PRESETS: tuple[str, ...] = tuple(published.PRESETS)


def fit(
    network: Network, sample: Sample, schema: Schema, options: Options, diagnostics: Diagnostics
) -> Component:
    name = network.manifest["preset"]
    if name not in PRESETS:
        raise ValueError(f"These weights are for an unknown preset, {name!r}.")
    preset = published.PRESETS[name]
    _check(name, schema, options)
    setup = _setup(preset, sample, schema, options)
    model, n_rows = setup.model(sample, schema.columns), len(sample.y)
    n_draws = draws_for(options.n_draws, n_rows) if preset.variances else 1
    setup.solver.check_size(n_rows, model.kernel, n_draws)

    if options.kernel == Options().kernel:
        diagnostics.notes.append(f"{name} uses its own kernel, {type(setup.kernel).__name__}.")
    varying = ~setup.scaling.constant
    if abs(model.y).max() > 1e-14 and varying.any():
        mode, std = _predict(preset, network, model, varying)
    else:
        diagnostics.notes.append(
            "y or all of X is constant, so the hyperparameters keep their starting values."
        )
        mode, std = model.space.start, 0.0 * model.space.start
    noise = antithetic(n_draws, len(mode), generator(options.random_state))
    draws = model.space.confine(mode + std * noise)

    at_mode = model.evaluate(mode)
    prior = published.log_prior(model.space.expand(mode), varying) if preset.variances else 0.0
    diagnostics.record(
        setup, sample.y, at_mode._replace(value=at_mode.posterior.log_evidence + prior)
    )
    posteriors = model.condition(draws)[0] if preset.variances else [at_mode.posterior]
    return Component(setup, model, mode, draws, posteriors)


def _predict(
    preset: Preset, network: Network, model: Model, varying: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The mean and standard deviation of the free entries of θ."""
    batch = Batch.full(model.X[None], model.y[None])._replace(columns=varying[None])
    mean, log_std = preset.predict(network.weights, batch)
    free = slice(None) if model.space.free is None else model.space.free
    std = 0.0 * mean if log_std is None else np.exp(log_std)
    return model.space.confine(mean[0, free]), std[0, free]


def _setup(preset: Preset, sample: Sample, schema: Schema, options: Options) -> Setup:
    """The network's units: columns with a standard deviation of 0.1, and y standardised."""
    setup = options._replace(solver="dense").setup(preset.kernel(), sample, schema)
    scaling = setup.scaling
    if options.normalize:
        sd = np.where(scaling.constant, INPUT_SD, scaling.inputs(sample.X).std(axis=0))
        scaling = scaling._replace(x_scale=scaling.x_scale * (sd / INPUT_SD))
    else:
        scaling = scaling._replace(constant=np.ptp(sample.X, axis=0) == 0)
    noise, asked = NOISE_VARIANCE * scaling.y_variance, options.noise_variance
    if sample.noise_variance is not None or not (asked is None or math.isclose(asked, noise)):
        raise ValueError(
            f"The published networks fix the noise variance, here at {noise:.6g}. "
            "Leave noise_variance out, or use inference='bayes'."
        )
    return setup._replace(scaling=scaling, noise_variance=noise)


def _check(name: str, schema: Schema, options: Options) -> None:
    """The default kernel stands for no choice, since one cannot tell whether it was written."""
    own = published.PRESETS[name].kernel()
    labels = [column.name for column in schema.columns if column.kind == "category"]
    chosen = own if options.kernel == Options().kernel else options.kernel
    if chosen == "auto" or repr(as_kernel(chosen)) != repr(own):
        problem = f"kernel={options.kernel!r}: its kernel is {own!r}"
    elif options.likelihood != "gaussian" or options.monotonic:
        problem = "another likelihood or monotonic=: it was trained on Gaussian noise"
    elif options.solver not in ("auto", "dense", Dense()):
        problem = f"solver={options.solver!r}: it was trained on the exact evidence"
    elif options.priors:
        problem = "priors: it cannot change the one that it was trained with"
    elif isinstance(means.as_mean(options.mean), means.Linear):
        problem = "a linear mean: it would read the trend as signal"
    elif labels:
        problem = f"categorical columns such as {labels[0]!r}"
    else:
        return
    raise ValueError(f"The network {name} does not take {problem}. Use inference='bayes'.")
