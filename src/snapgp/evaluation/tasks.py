"""The thesis' synthetic tasks, and the evidence of hyperparameters on them."""

import math

import numpy as np

from snapgp import backend
from snapgp.backend import Array, constant
from snapgp.kernels import SE, Kernel
from snapgp.means import Zero
from snapgp.networks.hierarchical import Batch
from snapgp.networks.published import NOISE_VARIANCE, RANGES
from snapgp.parameters import Data
from snapgp.solvers import Dense, Sites

_PADDING_VARIANCE = 1e30  # a row this noisy says nothing of the others


def theta_at(levels: np.ndarray) -> np.ndarray:
    """Quantiles (..., D + 1) of the generating distributions: log length-scales, log signal sd."""
    low, high = np.log(RANGES["lengthscale"])
    least, most = np.log(RANGES["signal_variance"]) / 2
    return backend.join(
        [low + (high - low) * levels[..., :-1], least + (most - least) * levels[..., -1:]]
    )


def draw(rng: np.random.Generator, kernel: Kernel, theta: np.ndarray, X: np.ndarray) -> np.ndarray:
    """Noisy values of a function from each task's GP."""
    bound = kernel.bind(Data.unscaled(X, None))
    factor = np.linalg.cholesky(backend.add_diagonal(bound.matrix(theta, X, X), NOISE_VARIANCE))
    return backend.matvec(factor, rng.standard_normal(X.shape[:-1]))


def thesis_tasks(
    rng: np.random.Generator, n_tasks: int, n_rows: int, n_columns: int
) -> tuple[Batch, np.ndarray]:
    """Tasks of one size, and the θ that generated each."""
    X = rng.uniform(-1, 1, (n_tasks, n_rows, n_columns))
    theta = theta_at(rng.random((n_tasks, n_columns + 1)))
    return Batch.full(X, draw(rng, SE(), theta, X)), theta


def log_evidence(kernel: Kernel, theta: Array, batch: Batch) -> Array:
    """Of each task's real rows and columns, at θ (..., tasks, P)."""
    X, y = constant(batch.X * batch.columns[:, None], theta), constant(batch.y, theta)
    sites = Sites(y, constant(np.where(batch.rows, NOISE_VARIANCE, _PADDING_VARIANCE), theta))
    posterior, _ = Dense().prepare(kernel.bind(Data.unscaled(X, y)), Zero(), theta, X)(sites)
    padding = 0.5 * math.log(2 * math.pi * _PADDING_VARIANCE) * (~batch.rows).sum(axis=1)
    return posterior.log_evidence + constant(padding, theta)
