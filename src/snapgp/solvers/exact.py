"""What exact posteriors share, however they solve with the covariance K of the observations."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from snapgp import backend
from snapgp.backend import Array
from snapgp.kernels.base import STEP, steps


def prior_covariance(posterior: Any, A: Array, B: Array) -> Array:
    matrix = posterior.kernel.matrix(posterior.theta, A, B)
    return backend.add_into(matrix, posterior.prior_mean.covariance(A, B))


def prior_variance(posterior: Any, X: Array) -> Array:
    return posterior.kernel.diagonal(posterior.theta, X) + posterior.prior_mean.variance(X)


def input_gradient(posterior: Any, X: Array, weight: Array, d_variance: Array) -> Array:
    """Of Σ weight ∘ k(training rows, X) + Σ d_variance k(x, x), in each row of `X`."""
    kernel, mean = posterior.kernel, posterior.prior_mean
    gradient = kernel.pullback(posterior.theta, posterior.X, X, weight)
    if kernel.even and mean.even:
        return gradient
    rises = [prior_variance(posterior, X + h) - prior_variance(posterior, X - h) for h in steps(X)]
    gradient += d_variance * backend.stack(rises) / (2 * STEP)
    return gradient + mean.pullback(posterior.X, weight)


def corrected_paths(
    posterior: Any,
    solve: Callable[[Array], Array],
    n_samples: int,
    anchors: Array,
    n_features: int,
    rng: np.random.Generator,
    gain: Array = 1.0,
) -> Callable[[Array], Array]:
    """Paths of the prior, corrected by what they got wrong about the data (Matheron's rule).

    `solve` applies K⁻¹ to rows, and `gain` multiplies the whole covariance.
    """
    rows, mean, (values, variances, _, stencil) = posterior.X, posterior.prior_mean, posterior.sites
    features = posterior.kernel.features(posterior.theta, anchors, n_features, rng)
    weights = rng.standard_normal((n_features, n_samples)) / math.sqrt(n_features)
    coefficients = rng.standard_normal((mean.basis(rows).shape[1], n_samples))

    def prior(X: Array) -> Array:
        return gain**0.5 * (features(X) @ weights + mean.basis(X) @ coefficients)

    noise = np.sqrt(gain * variances) * rng.standard_normal((n_samples, len(values)))
    alphas = solve(values - stencil.observe(prior(rows)).T - noise)
    return lambda X: prior(X) + (alphas @ stencil.observe(prior_covariance(posterior, rows, X))).T
