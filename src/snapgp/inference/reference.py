"""Classical approximations of the posterior, to compare the amortized one with."""

import numpy as np

from snapgp import backend
from snapgp.gp import Model
from snapgp.inference.amortized import Peak
from snapgp.inference.diagnostics import Diagnostics
from snapgp.networks.posterior import SkewedNormal

_ADVI_PAIRS = 32


def laplace(model: Model, peak: Peak) -> SkewedNormal:
    """The Gaussian with the log posterior's Hessian, from differences of its analytic gradient."""
    mode = peak.evaluation.theta
    root, _ = backend.cholesky(peak.reading.covariance.copy)
    steps = 0.02 * root.T
    _, gradients = model.value_and_gradient(np.concatenate([mode - steps, mode + steps]))
    hessian = (gradients[: len(mode)] - gradients[len(mode) :]) @ root / 0.04
    curvatures, axes = np.linalg.eigh(0.5 * (hessian + hessian.T))
    axes = root @ axes / np.sqrt(np.maximum(curvatures, 0.01))  # a flat direction stays finite
    return SkewedNormal.gaussian(mode, backend.cholesky(lambda: axes @ axes.T)[0])


def advi(
    model: Model, peak: Peak, rng: np.random.Generator, diagnostics: Diagnostics
) -> SkewedNormal:
    """The mean-field Gaussian that maximises the ELBO.

    The reparameterisation noise is drawn once, so L-BFGS can do it with no step size to tune.
    """
    from scipy.optimize import minimize

    mode = peak.evaluation.theta
    size = len(mode)
    noise = rng.standard_normal((max(_ADVI_PAIRS, size), size))
    noise = backend.solve_lower(np.linalg.cholesky(noise.T @ noise / len(noise)), noise)
    noise = np.concatenate([noise, -noise])
    root, _ = backend.cholesky(peak.reading.covariance.copy)
    first_std = (peak.reading.information.diagonal() + peak.reading.prior_curvature) ** -0.5

    def unpack(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return mode + root @ x[:size], first_std * np.exp(x[size:])

    def negative_elbo(x: np.ndarray) -> tuple[float, np.ndarray]:
        mean, std = unpack(x)
        values, gradients = model.value_and_gradient(model.space.confine(mean + std * noise))
        ascent = [gradients.mean(axis=0) @ root, std * (gradients * noise).mean(axis=0) + 1]
        return -values.mean() - x[size:].sum(), -np.concatenate(ascent)

    bounds = [(None, None)] * size + [(-10, 10)] * size
    options = {"gtol": 0.01, "maxfun": 200}
    result = minimize(negative_elbo, np.zeros(2 * size), jac=True, bounds=bounds, options=options)
    diagnostics.converged = result.status != 1
    mean, std = unpack(result.x)
    return SkewedNormal.gaussian(mean, np.diag(std))
