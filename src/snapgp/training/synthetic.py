"""Random inputs and targets, broader than any GP prior. Shapes are (tasks, rows, ...)."""

import numpy as np

from snapgp import backend, kernels
from snapgp.backend import Array
from snapgp.parameters import Data

Shape = tuple[int, int, int]


def log_uniform(rng: np.random.Generator, low: float, high: float, size: tuple = ()) -> Array:
    return np.exp(rng.uniform(np.log(low), np.log(high), size))


def unit_range(X: np.ndarray) -> np.ndarray:
    low, high = X.min(axis=1, keepdims=True), X.max(axis=1, keepdims=True)
    return (X - (low + high) / 2) / np.maximum(high - low, 1e-12)


def standardise(y: np.ndarray) -> np.ndarray:
    return (y - y.mean(axis=1, keepdims=True)) / np.maximum(y.std(axis=1, keepdims=True), 1e-12)


def draw_gaussian(rng: np.random.Generator, covariance: np.ndarray) -> np.ndarray:
    factor, _ = backend.cholesky(lambda: backend.add_diagonal(covariance.copy(), backend.FLOOR))
    return backend.matvec(factor, rng.standard_normal(covariance.shape[:-1]))


def inputs(rng: np.random.Generator, shape: Shape) -> tuple[np.ndarray, np.ndarray]:
    """Inputs in model units, and the causes that a target may depend on."""
    tasks, rows, width = shape
    family = rng.choice(
        ["uniform", "mixed", "clustered", "repeated", "manifold"], p=[0.3, 0.35, 0.1, 0.12, 0.13]
    )
    if family == "uniform":
        X = rng.random(shape)
    elif family == "clustered":
        spread = log_uniform(rng, 1e-4, 0.3, (tasks, rows, 1)) * rng.standard_normal(shape)
        X = _repeat(rng, rng.random(shape), int(rng.integers(1, 6))) + spread
        X = np.where(rng.random((tasks, rows, 1)) < 0.4, rng.random(shape), X)
    elif family == "manifold":
        causes = rng.random((tasks, rows, min(width, int(rng.integers(1, 5))))) - 0.5
        strengths = log_uniform(rng, 0.005, 1.0, (tasks, 1, causes.shape[-1]))
        strengths[..., 0] = 1.0
        return unit_range(_network(rng, 2 * causes * strengths, width)), causes
    else:
        X = _mixed_columns(rng, shape)
        if family == "repeated":  # a few designs, each measured at many settings of the rest
            designs = _repeat(rng, X, int(log_uniform(rng, 3, rows + 3)))
            X = np.where(rng.random((tasks, 1, width)) < 0.75, designs, X)
    X = unit_range(X)
    return X, X


def targets(rng: np.random.Generator, causes: np.ndarray) -> np.ndarray:
    """Standardised values of a random function, without noise."""
    tasks, _, width = causes.shape
    relevance = log_uniform(rng, 0.01, 1.0, (tasks, 1, width)) ** rng.uniform(0, 1.5, (tasks, 1, 1))
    relevance *= np.where(rng.random((tasks, 1, width)) < rng.uniform(0, 0.7), 1e-6, 1.0)
    relevance *= log_uniform(rng, 0.7, 10, (tasks, 1, 1)) / np.linalg.norm(
        relevance, axis=-1, keepdims=True
    )
    z = causes * relevance
    family = rng.integers(4)
    if family == 0:
        y = _network(rng, z, 1)[..., 0]
    elif family == 1:
        terms = np.sin(
            z * rng.uniform(0.5, 2, (tasks, 1, width)) + rng.uniform(0, 6.3, (tasks, 1, width))
        )
        y = (terms * relevance**0.5).sum(axis=-1)
    else:
        y = _gp(rng, z)
    y = standardise(y)
    if rng.random() < 0.3:  # a second, finer scale
        finer = _gp(rng, causes * log_uniform(rng, 0.3, 15, (tasks, 1, width)))
        y = y + log_uniform(rng, 0.01, 0.7, (tasks, 1)) * finer
    if rng.random() < 0.3:
        y = np.exp(rng.uniform(-1.2, 1.2, (tasks, 1)) * np.clip(y, -3, 3))
    return standardise(y)


def noise(rng: np.random.Generator, X: np.ndarray) -> np.ndarray:
    tasks, rows, _ = X.shape
    level = np.where(
        rng.random((tasks, 1)) < 0.65,
        log_uniform(rng, 0.03, 1.5, (tasks, 1)),
        log_uniform(rng, 1e-5, 0.03, (tasks, 1)) * (rng.random((tasks, 1)) < 0.7),
    )
    family = rng.random()
    if family < 0.2:
        return level * rng.standard_t(3, (tasks, rows))
    if family < 0.4:
        level = level * np.exp(0.6 * standardise(_network(rng, 3 * X, 1)[..., 0]).clip(-3, 3))
    return level * rng.standard_normal((tasks, rows))


def _mixed_columns(rng: np.random.Generator, shape: Shape) -> np.ndarray:
    """Correlated columns, some of them skewed and some discrete."""
    tasks, rows, width = shape
    rank = rng.integers(1, width + 1)
    shared = rng.standard_normal((tasks, rows, rank)) @ rng.standard_normal((tasks, rank, width))
    X = standardise(
        shared / rank**0.5 + log_uniform(rng, 0.05, 3, (tasks, 1, 1)) * rng.standard_normal(shape)
    )
    kind = rng.random((tasks, 1, width))
    X = np.where(kind < 0.3, np.exp(X * rng.uniform(0.3, 1.5, kind.shape)), X)
    X = np.where(kind > 0.7, np.tanh(X), X)
    steps = rng.integers(1, 12, kind.shape)
    discrete = rng.random(kind.shape) < rng.random((tasks, 1, 1)) ** 2
    return np.where(discrete, np.rint((unit_range(X) + 0.5) * steps), X)


def _repeat(rng: np.random.Generator, X: np.ndarray, n_distinct: int) -> np.ndarray:
    return X[:, rng.integers(min(n_distinct, X.shape[1]), size=X.shape[1])]


def _network(rng: np.random.Generator, z: np.ndarray, n_outputs: int) -> np.ndarray:
    tasks, width = len(z), 12
    for _ in range(rng.integers(1, 3)):
        z = z @ rng.standard_normal((tasks, z.shape[-1], width)) + rng.normal(
            0, 0.7, (tasks, 1, width)
        )
        z = 0.4 * (np.tanh(z) if rng.random() < 0.7 else np.maximum(z, 0))
    return z @ rng.standard_normal((tasks, width, n_outputs))


def _gp(rng: np.random.Generator, z: np.ndarray) -> np.ndarray:
    family = (kernels.SE, kernels.Matern52, kernels.Matern32)[rng.integers(3)]
    kernel = family().bind(Data.unscaled(z, None))
    return draw_gaussian(rng, kernel.matrix(np.zeros(kernel.size), z, z))
