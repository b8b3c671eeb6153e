"""Kernels for functions that repeat."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy import special

from snapgp import backend
from snapgp.backend import Array, namespace
from snapgp.kernels.base import Features, Gram, Kernel, Value, contract, weighted
from snapgp.kernels.stationary import fourier_features, spread
from snapgp.kernels.structure import Modes
from snapgp.parameters import Data, Parameter

_HARMONICS = np.arange(65)  # all but 1e-9 of the variance, down to a length-scale of 0.1


@dataclass(repr=False)
class Periodic(Kernel):
    """exp(-2 Σ sin²(π Δ / period) / lengthscale²), whose length-scales have no units.

    It is the squared exponential after each column is wrapped round a circle, so it is valid for
    any number of columns.
    """

    period: Value = None
    lengthscale: Value = None
    signal_variance: Value = None

    stationary = True
    separable = True

    def declare(self, data: Data) -> list[Parameter]:
        period, lengthscale, variance = super().declare(data)
        lengthscale.unit, lengthscale.spread = 1.0, 1.0
        return [period, lengthscale, variance]

    def matrix(self, theta: Array, A: Array, B: Array) -> Array:
        return self._of_circles(theta, self._circles(theta, A), self._circles(theta, B))

    def diagonal(self, theta: Array, A: Array) -> Array:
        return self.unpack(theta)[-1][..., 0] + 0.0 * A[..., 0]

    def gram(self, theta: Array, X: Array) -> Gram:
        xp = namespace(X)
        width = X.shape[-1]
        z = self._circles(theta, X)
        matrix = backend.add_nugget(self._of_circles(theta, z, z))
        speed = 2 * math.pi / self.unpack(theta)[0]

        def move(G: Array, tangent: Array, v: Array | None) -> Array:
            columns = spread(G, z, tangent, v)
            return -(columns[..., :width] + columns[..., width:])

        def turn(G: Array, angle: Array, v: Array | None) -> Array:
            return move(G, xp.concat([-angle * z[..., width:], angle * z[..., :width]], axis=-1), v)

        def derivatives(v: Array | None, weight: Array | None) -> Array:
            G = weighted(matrix, weight)
            columns = [turn(G, -speed * X, v), -move(G, z, v), 2.0 * contract(G, v, None)]
            return xp.concat(columns, axis=-1)

        def along(tangent: Array, v: Array | None, weight: Array | None) -> Array:
            return turn(weighted(matrix, weight), speed * tangent, v)

        return Gram(matrix, derivatives, along)

    def features(self, theta: Array, anchors: Array, n: int, rng: Generator) -> Features:
        frequencies = rng.standard_normal((n, 2 * anchors.shape[-1]))
        waves = fourier_features(frequencies, np.exp(theta[-1]), rng)
        return lambda X: waves(self._circles(theta, X))

    def modes(self, theta: np.ndarray) -> Modes:
        period, lengthscale, std = np.exp(theta)
        waves = _HARMONICS > 0
        shares = (1 + waves) * special.ive(_HARMONICS, max(lengthscale, 1e-3) ** -2)
        rates = 2j * math.pi / period * _HARMONICS
        return Modes(rates, std**2 * shares[:, None], waves, exact=shares.sum() > 1 - 1e-8)

    def _circles(self, theta: Array, X: Array) -> Array:
        xp = namespace(X)
        period, lengthscale, _ = self.unpack(theta)
        angle = X * (2 * math.pi / period)
        return xp.concat([xp.cos(angle) / lengthscale, xp.sin(angle) / lengthscale], axis=-1)

    def _of_circles(self, theta: Array, a: Array, b: Array) -> Array:
        exponent = backend.squared_distances(a, b)
        exponent *= -0.5
        exponent += 2.0 * theta[..., -1, None, None]
        return backend.decay(exponent)


@dataclass(repr=False)
class Cosine(Kernel):
    """cos(2π Σ frequency Δ): one plane wave of unknown amplitude and phase."""

    frequency: Value = None
    signal_variance: Value = None

    stationary = True

    def matrix(self, theta: Array, A: Array, B: Array) -> Array:
        return self._wave(theta, A) @ self._wave(theta, B).mT

    def gram(self, theta: Array, X: Array) -> Gram:
        xp = namespace(X)
        wave = self._wave(theta, X)
        matrix = backend.add_nugget(wave @ wave.mT)

        def shift(cycles: Array, v: Array | None, weight: Array | None) -> Array:
            turned = xp.concat([-wave[..., 1:], wave[..., :1]], axis=-1)
            slope = weighted((2 * math.pi * turned) @ wave.mT, weight)
            moved = slope @ (cycles if v is None else cycles * v[..., None])
            return cycles * contract(slope, v, None) - moved

        def derivatives(v: Array | None, weight: Array | None) -> Array:
            return xp.concat([shift(X, v, weight), 2.0 * contract(matrix, v, weight)], axis=-1)

        return Gram(matrix, derivatives, lambda t, v, w: shift(t * theta[..., None, :-1], v, w))

    def modes(self, theta: np.ndarray) -> Modes:
        return Modes(2j * math.pi * theta[:1], np.exp(2.0 * theta[1:, None]), np.array([True]))

    def _wave(self, theta: Array, X: Array) -> Array:
        xp = namespace(X)
        frequency, variance = self.unpack(theta)
        angle = 2 * math.pi * X @ frequency.mT
        return xp.sqrt(variance) * xp.concat([xp.cos(angle), xp.sin(angle)], axis=-1)
