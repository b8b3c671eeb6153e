"""What exact posteriors share, however they solve with the covariance K of the observations."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from snapgp import backend
from snapgp.backend import Array
from snapgp.kernels.base import STEP, steps
from snapgp.means import Mean
from snapgp.solvers.lowrank import blocks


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


def prior_paths(
    posterior: Any,
    mean: Mean,
    n_samples: int,
    anchors: np.ndarray,
    n_features: int,
    rng: np.random.Generator,
) -> Callable[[np.ndarray], np.ndarray]:
    """Samples of the prior, as a function from rows to (rows, n_samples)."""
    features = posterior.kernel.features(posterior.theta, anchors, n_features, rng)
    weights = rng.standard_normal((n_features, n_samples)) / math.sqrt(n_features)
    coefficients = rng.standard_normal((mean.basis(anchors).shape[1], n_samples))

    def paths(X: np.ndarray) -> np.ndarray:
        parts = [features(X[rows]) @ weights for rows in blocks(len(X), n_features)]
        return np.concatenate(parts) + mean.basis(X) @ coefficients

    return paths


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
    rows, (values, variances, _, stencil) = posterior.X, posterior.sites
    paths = prior_paths(posterior, posterior.prior_mean, n_samples, anchors, n_features, rng)

    def prior(X: Array) -> Array:
        return gain**0.5 * paths(X)

    noise = np.sqrt(gain * variances) * rng.standard_normal((n_samples, len(values)))
    alphas = solve(values - stencil.observe(prior(rows)).T - noise)
    return lambda X: prior(X) + (alphas @ stencil.observe(prior_covariance(posterior, rows, X))).T
