"""Kernels of the distance between rows, with one length-scale per column."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.random import Generator
from scipy import special

from snapgp import backend
from snapgp.backend import Array, namespace
from snapgp.kernels.base import Cross, Features, Gram, Kernel, Value, contract, weighted
from snapgp.kernels.structure import Modes

# Of a rational spectrum fitted to the squared exponential; the covariances agree within 1.2e-5.
_SE_POLES = np.array([1.92368 + 0.51376j, 1.88667 + 1.5766j, 1.79895 + 2.78688j])
_SE_ZERO = 5.04403


@dataclass(repr=False)
class Stationary(Kernel):
    lengthscale: Value = None
    signal_variance: Value = None

    even = True
    stationary = True
    stretch = 1.0  # `profile` takes the square of this many times the scaled distance

    @abstractmethod
    def profile(self, r2: Array, log_variance: Array, shape: Array) -> tuple[Array, Array]:
        """The covariance k and the slope -2 dk/dr², which may be one array. May overwrite `r2`.

        `shape` holds the entries of θ that follow the signal variance.
        """

    def shape_derivatives(self, r2: Array, matrix: Array, shape: Array) -> list[Array]:
        return []

    def spectral_width(self, tail: np.ndarray, shape: np.ndarray) -> np.ndarray:
        """The spectrum mixes centred normals; a share `tail` of them is wider than this."""
        nu = self.stretch**2 / 2  # of a Matérn kernel
        return (nu / special.gammaincinv(nu, tail)) ** 0.5

    def matrix(self, theta: Array, A: Array, B: Array) -> Array:
        rate = self._rate(theta, A)
        return self._evaluate(theta, (A - A[..., :1, :]) * rate, (B - A[..., :1, :]) * rate)[0]

    def diagonal(self, theta: Array, A: Array) -> Array:
        xp = namespace(theta)
        return xp.exp(2.0 * theta[..., A.shape[-1], None]) + xp.zeros_like(A[..., 0])

    def gram(self, theta: Array, X: Array) -> Gram:
        rate = self._rate(theta, X)
        z = (X - X[..., :1, :]) * rate
        matrix, slope = self._evaluate(theta, z, z)

        def along(tangent: Array, v: Array | None, weight: Array | None) -> Array:
            return -spread(weighted(slope, weight), z, tangent * rate, v)

        return Gram(*self._cross(theta, z, z, backend.add_nugget(matrix), slope), along)

    def cross(self, theta: Array, A: Array, B: Array) -> Cross:
        rate = self._rate(theta, A)
        a, b = (A - A[..., :1, :]) * rate, (B - A[..., :1, :]) * rate
        return self._cross(theta, a, b, *self._evaluate(theta, a, b))

    def pullback(self, theta: Array, A: Array, B: Array, weight: Array) -> Array:
        rate = self._rate(theta, A)
        a, b = (A - A[..., :1, :]) * rate, (B - A[..., :1, :]) * rate
        pull = (self._evaluate(theta, a, b)[1] * weight).mT
        return (pull @ a - pull.sum(axis=-1)[..., None] * b) * rate

    def features(self, theta: Array, anchors: Array, n: int, rng: Generator) -> Features:
        # Between data points a posterior lives in the spectrum's tail, so that is oversampled.
        width, u = anchors.shape[-1], (rng.permutation(n) + 0.5) / n
        rate = np.exp(-theta[:width]) * self.spectral_width(u**4, theta[width + 1 :])[:, None]
        amplitudes = np.exp(theta[width]) * np.sqrt(4 * u**3)
        return fourier_features(rate * rng.standard_normal((n, width)), amplitudes, rng)

    def _cross(self, theta: Array, a: Array, b: Array, matrix: Array, slope: Array) -> Cross:
        shape = theta[..., None, a.shape[-1] + 1 :]

        def derivatives(v: Array | None, weight: Array | None) -> Array:
            columns = [
                spread(weighted(slope, weight), b, b, v, a),
                2.0 * contract(matrix, v, weight),
            ]
            if shape.shape[-1]:
                changes = self.shape_derivatives(backend.squared_distances(a, b), matrix, shape)
                columns += [contract(change, v, weight) for change in changes]
            return namespace(a).concat(columns, axis=-1)

        return Cross(matrix, derivatives)

    def _rate(self, theta: Array, X: Array) -> Array:
        return self.stretch * namespace(theta).exp(-theta[..., None, : X.shape[-1]])

    def _evaluate(self, theta: Array, a: Array, b: Array) -> tuple[Array, Array]:
        width = a.shape[-1]
        r2 = backend.squared_distances(a, b, exact=self.roughness == 1)
        log_variance = 2.0 * theta[..., width, None, None]
        return self.profile(r2, log_variance, theta[..., None, width + 1 :])


def fourier_features(frequencies: np.ndarray, std: Array, rng: Generator) -> Features:
    phases = rng.uniform(0, 2 * np.pi, len(frequencies))
    return lambda X: 2**0.5 * std * np.cos(X @ frequencies.T + phases)


def spread(G: Array, z: Array, t: Array, v: Array | None, left: Array = None) -> Array:
    """Σⱼ Gᵢⱼ (zᵢ - zⱼ)(tᵢ - tⱼ) vⱼ for each column: expanded, it is one product with G.

    If `t` is `z`, the rows i may be those of another matrix, `left`.
    """
    xp = namespace(z)
    width = z.shape[-1]
    both = z * t
    basis = xp.concat([z[..., :1] ** 0, both, z, *([] if t is z else [t])], axis=-1)
    sums = ((basis if v is None else basis * v[..., None]).mT @ G.mT).mT
    if left is not None and left is not z:
        z, t, both = left, left, left * left
    z_sums = sums[..., width + 1 : 2 * width + 1]
    cross = 2.0 * z * z_sums if t is z else t * z_sums + z * sums[..., 2 * width + 1 :]
    return both * sums[..., :1] + sums[..., 1 : width + 1] - cross


@dataclass(repr=False)
class SE(Stationary):
    """The squared exponential, exp(-r²/2): infinitely smooth functions."""

    separable = True

    def profile(self, r2: Array, log_variance: Array, shape: Array) -> tuple[Array, Array]:
        r2 *= -0.5
        r2 += log_variance
        value = backend.decay(r2)
        return value, value

    def spectral_width(self, tail: np.ndarray, shape: np.ndarray) -> np.ndarray:
        return np.ones_like(tail)

    def modes(self, theta: np.ndarray) -> Modes:
        poles, every = _SE_POLES[:, None], np.r_[_SE_POLES, _SE_POLES.conj()]
        others = np.where(every == poles, 1.0, every - poles) * (every + poles)
        residues = (poles**2 + _SE_ZERO**2) ** 2 / others.prod(axis=1, keepdims=True)
        residues *= np.exp(2.0 * theta[1]) / residues.real.sum()
        return Modes(_SE_POLES * np.exp(-theta[0]), residues, np.ones(3, bool), exact=False)

    def log_spectrum(self, theta: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
        squares = frequencies**2 @ np.exp(2.0 * theta[:-1])
        width = len(theta) - 1
        return 2.0 * theta[-1] + theta[:-1].sum() + 0.5 * (width * math.log(2 * math.pi) - squares)


class Matern(Stationary):
    """polynomial(r) exp(-r), where r is `stretch` times the scaled distance."""

    polynomial: ClassVar[tuple[float, ...]]

    def modes(self, theta: np.ndarray) -> Modes:
        rate = self.stretch * np.exp(-theta[0])
        powers = rate ** np.arange(len(self.polynomial))
        return Modes.decaying(rate, np.exp(2.0 * theta[1]) * powers * self.polynomial)

    def log_spectrum(self, theta: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
        nu, half = self.stretch**2 / 2, (len(theta) - 1) / 2
        squares = frequencies**2 @ np.exp(2.0 * theta[:-1]) / (2 * nu)
        constant = half * math.log(2 * math.pi / nu) + math.lgamma(nu + half) - math.lgamma(nu)
        return 2.0 * theta[-1] + theta[:-1].sum() + constant - (nu + half) * np.log1p(squares)


@dataclass(repr=False)
class Matern12(Matern):
    """exp(-r): continuous but nowhere differentiable functions."""

    roughness = 1.0
    polynomial = (1.0,)

    def profile(self, r2: Array, log_variance: Array, shape: Array) -> tuple[Array, Array]:
        xp = namespace(r2)
        r = xp.sqrt(r2)
        value = backend.decay(log_variance - r)
        return value, value * r / (r2 + 1e-18)  # the slope 1/r is cut off where rows coincide


@dataclass(repr=False)
class Matern32(Matern):
    """Functions that are differentiable once."""

    roughness = 0.6
    stretch = 3**0.5
    polynomial = (1.0, 1.0)

    def profile(self, r2: Array, log_variance: Array, shape: Array) -> tuple[Array, Array]:
        r = namespace(r2).sqrt(r2)
        slope = backend.decay(log_variance - r)
        value = r * slope
        value += slope
        return value, slope


@dataclass(repr=False)
class Matern52(Matern):
    """Functions that are differentiable twice."""

    roughness = 0.4
    stretch = 5**0.5
    polynomial = (1.0, 1.0, 1 / 3)

    def profile(self, r2: Array, log_variance: Array, shape: Array) -> tuple[Array, Array]:
        r = namespace(r2).sqrt(r2)
        third = backend.decay((log_variance - 1.0986122886681098) - r)  # less log(3)
        slope = r * third
        slope += third
        r2 *= third
        r2 += 3.0 * slope
        return r2, slope


@dataclass(repr=False)
class RationalQuadratic(Stationary):
    """(1 + r²/2α)^-α: a mixture of squared exponentials over many length-scales."""

    alpha: Value = None

    roughness = 0.2

    def profile(self, r2: Array, log_variance: Array, shape: Array) -> tuple[Array, Array]:
        xp = namespace(r2)
        alpha = xp.exp(shape)
        r2 *= 0.5 / alpha
        value = backend.decay(log_variance - alpha * xp.log1p(r2))
        return value, value / (1.0 + r2)

    def shape_derivatives(self, r2: Array, matrix: Array, shape: Array) -> list[Array]:
        xp = namespace(r2)
        alpha = xp.exp(shape)
        r2 *= 0.5 / alpha
        return [matrix * alpha * (r2 / (1.0 + r2) - xp.log1p(r2))]

    def spectral_width(self, tail: np.ndarray, shape: np.ndarray) -> np.ndarray:
        return (special.gammainccinv(np.exp(shape), tail) / np.exp(shape)) ** 0.5
