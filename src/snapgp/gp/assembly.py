"""Building a model with a non-Gaussian likelihood."""

from typing import TYPE_CHECKING

import numpy as np

from snapgp import backend
from snapgp.gp.latent import Latent, LatentModel
from snapgp.gp.monotonic import constrained
from snapgp.kernels import Matern52
from snapgp.kernels.binding import bind_to_table
from snapgp.likelihoods import Gaussian, Heteroscedastic, Likelihood
from snapgp.parameters import Data, Role, Scaling, Space
from snapgp.sites import RULES, Observations
from snapgp.tables import Sample

if TYPE_CHECKING:
    from snapgp.gp.setup import Setup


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
    parts = (
        kernel,
        setup.mean,
        Gaussian(0.0),
        latents[0].solver,
        space,
        data.X,
        data.y,
        data.columns,
    )
    model = LatentModel(*parts, observed=observed, latents=latents, rule=RULES[setup.rule])
    return constrained(model, setup.monotonic, data) if setup.monotonic else model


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
