"""The algebra of f(x) = φ(x)·w, with M features φ and standard normal weights w.

It runs on NumPy and under PyTorch autodiff. Rows enter only through sums, so they can be streamed.
"""

import math
import operator
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from snapgp import backend
from snapgp.backend import Array, namespace
from snapgp.solvers.single import SinglePosterior

_JITTER = 1e-12  # of the inducing points' variances; the bound holds with any
_BLOCK_ELEMENTS = 2**17
_LEAST_BLOCK = 1024  # rows; with fewer, products with an M x M matrix wait for memory


class Statistics(NamedTuple):
    """Sums over rows with features Φ, values y and noise covariance V."""

    gram: Array  # ΦᵀV⁻¹Φ
    pull: Array  # ΦᵀV⁻¹y, as (..., M)
    squares: Array  # yᵀV⁻¹y
    log_volume: Array  # log det 2πV

    @classmethod
    def of(cls, features: Array, values: Array, variances: Array) -> "Statistics":
        """`features` is (N, M) and `variances` (N,); `values` is (N,), or (outputs, N)."""
        xp = namespace(features)
        scale = variances**-0.5
        features, values = features * scale[:, None], values * scale
        log_volume = xp.log(2 * math.pi * variances).sum()
        return cls(
            backend.outer_sum(features), values @ features, xp.vecdot(values, values), log_volume
        )


def total(parts: Iterable[Any]) -> Any:
    """Of named tuples, field by field."""
    return reduce(lambda a, b: a._make(map(operator.add, a, b)), parts)


class Weights(NamedTuple):
    """A normal distribution of w. Leading axes are independent functions."""

    mean: Array  # (..., M)
    root: Array  # lower triangular (..., M, M); the covariance is rootᵀ root

    def marginals(self, features: Array) -> tuple[Array, Array]:
        """The mean and variance of φ·w, as (..., N), for `features` (N, M)."""
        spread = backend.multiply_lower(self.root, features)
        return self.mean @ features.mT, backend.squared_norms(spread)

    def divergence(self) -> Array:
        """The Kullback-Leibler divergence from the prior."""
        log_volume = namespace(self.root).log(abs(backend.diagonal(self.root)))
        return (0.5 * (self.mean**2 + (self.root**2).sum(axis=-1) - 1.0) - log_volume).sum(axis=-1)


def collapse(statistics: Statistics) -> tuple[Weights, Array, Array]:
    """The weights' posterior, the log evidence and the misfit, for each output.

    Less Σ `unexplained` / 2V, the evidence is the collapsed variational bound.
    """
    gram, pull, squares, log_volume = statistics
    xp, size = namespace(gram), gram.shape[-1]
    factor, _ = backend.cholesky(lambda: backend.with_diagonal(gram, backend.diagonal(gram) + 1.0))
    whitened = backend.solve_lower(factor, 1.0 * pull.reshape(-1, size))
    misfit = squares - xp.vecdot(whitened, whitened).reshape(pull.shape[:-1])
    mean = backend.solve_upper(factor, whitened).reshape(pull.shape)
    log_evidence = -0.5 * (misfit + log_volume) - xp.log(backend.diagonal(factor)).sum()
    return Weights(mean, backend.invert_lower(factor)), log_evidence, misfit


def inducing_factor(covariance: Array, jitter: float = _JITTER) -> Array:
    """The Cholesky factor of the inducing points' `covariance`, for `project`."""
    variances = (1.0 + jitter) * backend.diagonal(covariance) + 1e-30
    return backend.cholesky(lambda: backend.with_diagonal(covariance, variances))[0]


def project(factor: Array, cross: Array) -> Array:
    """Features (N, M), from covariances (M, N) with the inducing points. May overwrite those."""
    return backend.solve_lower(factor, cross.mT)


def unexplained(variances: Array, features: Array) -> Array:
    """What `features` leave of each row's prior variance."""
    return backend.relu(variances - backend.squared_norms(features))


def blocks(n_rows: int, width: int) -> Iterator[slice]:
    size = max(_LEAST_BLOCK, _BLOCK_ELEMENTS // width)
    return (slice(start, start + size) for start in range(0, n_rows, size))


@dataclass(frozen=True, eq=False)
class LowRankPosterior(SinglePosterior):
    """It holds nothing for each row but the data."""

    features: Callable[[Array], Array]  # rows to (rows, M), with the mean's basis among them
    weights: Weights

    def remainder(self, X: Array, features: Array) -> Array:
        """The variance at each row that is independent of the weights."""
        return 0.0

    def mean(self, X: Array) -> Array:
        return self._stream(X, lambda _, features: (features @ self.weights.mean,))[0]

    def marginals(self, X: Array) -> tuple[Array, Array]:
        mean, variance, remainder = self._stream(X, self._parts)
        return mean, variance + remainder

    def joint(self, X: Array) -> tuple[Array, Array]:
        features = self.features(X)
        spread = backend.multiply_lower(self.weights.root, features)
        return features @ self.weights.mean, spread @ spread.mT

    def sample_paths(
        self, n_samples: int, anchors: Array, n_features: int, rng: np.random.Generator
    ) -> Callable[[Array], Array]:
        mean, root = self.weights
        samples = mean + backend.constant(rng.standard_normal((n_samples, len(mean))), mean) @ root
        return lambda X: self.features(X) @ samples.mT

    def _parts(self, X: Array, features: Array) -> tuple[Array, Array, Array]:
        mean, variance = self.weights.marginals(features)
        return mean, variance, self.remainder(X, features) + 0.0 * mean

    def _stream(self, X: Array, compute: Callable[[Array, Array], tuple]) -> list[Array]:
        pieces = (X[rows] for rows in blocks(len(X), len(self.weights.mean)))
        results = [compute(rows, self.features(rows)) for rows in pieces]
        return [namespace(X).concat(parts) for parts in zip(*results, strict=True)]
