"""Building a model with a non-Gaussian likelihood, or with signs on its derivatives."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from snapgp import backend
from snapgp.gp.latent import Latent, LatentModel
from snapgp.kernels import Matern52
from snapgp.kernels.binding import bind_to_table
from snapgp.likelihoods import Gaussian, Heteroscedastic, Likelihood
from snapgp.likelihoods.monotone import SOFTNESS, WithSigns
from snapgp.parameters import Data, Role, Scaling, Space
from snapgp.sites import RULES, Observations
from snapgp.solvers import Direct, Stencil
from snapgp.tables import Sample

if TYPE_CHECKING:
    from snapgp.gp.setup import Setup

_LINE_POINTS, _BOX_POINTS = 40, 96  # where a derivative's sign is imposed


def latent_model(setup: "Setup", likelihood: Likelihood, sample: Sample, data: Data) -> LatentModel:
    """`data` holds a guess at the first latent function in place of y."""
    if sample.gradients is not None or sample.noise_variance is not None:
        raise ValueError(
            "Gradients and a noise_variance for each row need Gaussian noise and no monotonic=."
        )
    if setup.noise_variance is not None:
        if not hasattr(likelihood, "noise_variance"):
            raise ValueError(f"{type(likelihood).__name__} has no noise_variance to fix.")
        noise = max(setup.noise_variance, backend.FLOOR * setup.scaling.y_variance)
        likelihood = likelihood.at({"noise_variance": noise, "fixed": ["noise_variance"]})
    kernel = bind_to_table(setup.kernel, data)
    latents = [Latent(kernel, setup.solver.bind(kernel, setup.mean, data.X), slice(0, kernel.size))]
    parameters = list(kernel.parameters)
    if isinstance(likelihood, Heteroscedastic):
        latents.append(_noise_level(setup, data, kernel.size))
        parameters += latents[1].kernel.parameters
    else:
        latents *= likelihood.n_latent
    if setup.rule == "laplace" and len(latents) > 1:
        raise ValueError(
            f"Laplace's method would have to couple the latent functions of "
            f"{type(likelihood).__name__}. Use approximation='variational' or 'ep'."
        )
    space = Space([*parameters, *likelihood.declare(data)], setup.priors)

    offset, scale = (
        part + np.zeros((len(latents), len(data.y))) for part in likelihood.units(setup.scaling)
    )
    offset[0] += setup.mean.given(sample.X)
    observed = Observations(likelihood.on(sample), sample.y, offset, scale)
    X, y = data.X, data.y
    stencil: Stencil | Direct = Direct()
    if setup.monotonic:
        if len(latents) > 1:
            raise ValueError(f"monotonic= cannot be used with {type(likelihood).__name__}.")
        at, columns, signs = _constraints(setup.monotonic, data)
        stencil, X = Stencil.of(X, at, columns)
        y = np.r_[y, signs]
        observed = Observations(
            WithSigns(observed.likelihood, len(sample.y)),
            np.r_[sample.y, signs],
            np.c_[offset, [0.0 * signs]],
            np.c_[scale, [abs(signs) / SOFTNESS]],
        )
    parts = (
        kernel,
        setup.mean,
        Gaussian(0.0),
        latents[0].solver,
        space,
        X,
        y,
        data.columns,
        stencil,
    )
    return LatentModel(*parts, observed=observed, latents=latents, rule=RULES[setup.rule])


def _noise_level(setup: "Setup", data: Data, first: int) -> Latent:
    unit = Scaling(*data.scaling[:3], 0.0, float(Heteroscedastic().units(data.scaling)[1][1, 0]))
    kernel = bind_to_table(Matern52(), data._replace(scaling=unit))
    for p in kernel.parameters:
        p.name = f"log_noise.{p.name}"
        if p.role == Role.SIGNAL:
            p.center, p.spread = -1.0, 1.0
        elif p.role == Role.LENGTHSCALE:
            p.center, p.spread = p.center - 0.3, 1.0
    solver = setup.solver.bind(kernel, setup.mean, data.X)
    return Latent(kernel, solver, slice(first, first + kernel.size))


def _constraints(monotonic: Mapping[str | int, int], data: Data) -> tuple[np.ndarray, ...]:
    """Points in and just around the training box, a column for each, and the sign along it."""
    names, X = [column.name for column in data.columns], data.X
    labels = np.array([column.kind == "category" for column in data.columns])
    unit = np.linspace(0, 1, _LINE_POINTS)[:, None]
    if len(names) > 1:
        from scipy.stats import qmc

        unit = qmc.Halton(len(names), rng=0).random(_BOX_POINTS)
    points = X.min(axis=0) + np.ptp(X, axis=0) * (1.2 * unit - 0.1)
    if len(names) > 1:  # the box is mostly empty, so half of the points go to training rows
        rows = X[np.resize(np.random.default_rng(0).permutation(len(X)), len(points))]
        points = np.where(
            labels | (np.arange(len(points))[:, None] < min(len(X), len(points) / 2)), rows, points
        )
    columns = []
    for name, sign in monotonic.items():
        if name not in (names if isinstance(name, str) else range(len(names))):
            raise ValueError(f"monotonic names column {name!r}, but X has {names}.")
        columns.append(names.index(name) if isinstance(name, str) else name)
        if sign not in (1, -1) or labels[columns[-1]]:
            raise ValueError(
                f"monotonic needs a numeric column and 1 or -1, not {name!r}: {sign!r}."
            )
    signs = np.repeat(np.array(list(monotonic.values()), dtype=float), len(points))
    return np.tile(points, (len(columns), 1)), np.repeat(columns, len(points)), signs
