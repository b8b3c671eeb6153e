"""Kernels exp(-Σ distance), with a separate distance along each column."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from snapgp import backend
from snapgp.backend import Array, namespace
from snapgp.kernels.base import Features, Gram, Kernel, Value, contract, weighted
from snapgp.kernels.stationary import Matern12, fourier_features
from snapgp.kernels.structure import Modes
from snapgp.parameters import Data, Parameter


@dataclass(repr=False)
class Separable(Kernel):
    """exp(-Σ distance / lengthscale^exponent)."""

    lengthscale: Value = None
    signal_variance: Value = None

    even = True
    separable = True
    exponent = 1.0

    @abstractmethod
    def distance(self, step: Array) -> Array:
        """Of the differences along one column, which it may overwrite."""

    @abstractmethod
    def slope(self, step: Array) -> Array:
        """The derivative of `distance`."""

    def matrix(self, theta: Array, A: Array, B: Array) -> Array:
        rates = self._rates(theta)
        total = 2.0 * theta[..., -1, None, None] - rates[..., :1] * self.distance(_steps(A, B, 0))
        for d in range(1, A.shape[-1]):
            total -= rates[..., d, None] * self.distance(_steps(A, B, d))
        return backend.decay(total)

    def diagonal(self, theta: Array, A: Array) -> Array:
        return self.unpack(theta)[1][..., 0] + 0.0 * A[..., 0]

    def gram(self, theta: Array, X: Array) -> Gram:
        rates, columns = self._rates(theta), range(X.shape[-1])
        matrix = backend.add_nugget(self.matrix(theta, X, X))

        def derivatives(v: Array | None, weight: Array | None) -> Array:
            G = weighted(matrix, weight)
            G = G if v is None else G * v[..., None, :]
            sums = backend.join(
                [contract(G, None, self.distance(_steps(X, X, d))) for d in columns]
            )
            return backend.join([self.exponent * rates * sums, 2.0 * contract(G, None, None)])

        def along(tangent: Array, v: Array | None, weight: Array | None) -> Array:
            G = weighted(matrix, weight)
            G, sums = G if v is None else G * v[..., None, :], []
            for d in columns:
                pull, t = G * self.slope(_steps(X, X, d)), tangent[..., d, None]
                sums.append(pull @ t - t * contract(pull, None, None))
            return rates * backend.join(sums)

        return Gram(matrix, derivatives, along)

    def pullback(self, theta: Array, A: Array, B: Array, weight: Array) -> Array:
        G = weight * self.matrix(theta, A, B)
        sums = [(G * self.slope(_steps(A, B, d))).sum(axis=-2) for d in range(A.shape[-1])]
        return self._rates(theta) * backend.stack(sums)

    def _rates(self, theta: Array) -> Array:
        return namespace(theta).exp(-self.exponent * theta[..., None, :-1])


@dataclass(repr=False)
class Exponential(Separable):
    """A product of Matérn 1/2 kernels: rough along the axes, like an ensemble of trees."""

    roughness = 1.0
    stationary = True

    def declare(self, data: Data) -> list[Parameter]:
        lengthscale, variance = super().declare(data)
        lengthscale.center *= 2  # these distances add up, where Euclidean ones add in squares
        return [lengthscale, variance]

    def distance(self, step: Array) -> Array:
        return backend.absolute(step)

    def features(self, theta: Array, anchors: Array, n: int, rng: Generator) -> Features:
        frequencies = self._rates(theta) * rng.standard_cauchy((n, anchors.shape[-1]))
        return fourier_features(frequencies, np.exp(theta[-1]), rng)

    def slope(self, step: Array) -> Array:
        return namespace(step).sign(step)

    def modes(self, theta: np.ndarray) -> Modes:
        return Matern12().modes(theta)

    def log_spectrum(self, theta: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
        return Matern12().log_spectrum(theta, frequencies)


@dataclass(repr=False)
class Categorical(Separable):
    """exp(-Σ [x ≠ x′] / lengthscale²): all levels of a column are equally far apart."""

    reads = "any"
    exponent = 2.0

    def declare(self, data: Data) -> list[Parameter]:
        lengthscale, variance = super().declare(data)
        lengthscale.unit, lengthscale.center = 1.0, lengthscale.center + 0.7
        return [lengthscale, variance]

    def distance(self, step: Array) -> Array:
        return namespace(step).sign(abs(step))

    def slope(self, step: Array) -> Array:
        return 0.0 * step


def _steps(A: Array, B: Array, column: int) -> Array:
    return backend.differences(A[..., column], B[..., column])
