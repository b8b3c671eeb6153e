"""The network that turns one reading near the mode into a posterior over θ."""

import math
from typing import NamedTuple

import numpy as np

from snapgp import backend
from snapgp.backend import Array, namespace
from snapgp.networks.attention import Shapes, Weights
from snapgp.networks.reading import Reading, encode, encoder_shapes

_RANK = 3  # of the correlations that are added to those of the curvature


class SkewedNormal(NamedTuple):
    """Correlated standard normals, each bent by a sinh-arcsinh map, then scaled and shifted.

    A length-scale is typically held firmly from below and only by the prior from above, which no
    Gaussian describes.
    """

    median: Array
    scale: Array
    skew: Array
    tail: Array
    factor: Array  # the Cholesky factor of the normals' covariance
    offset: Array = 0.0  # their mean

    @classmethod
    def gaussian(cls, mean: np.ndarray, factor: np.ndarray) -> "SkewedNormal":
        return cls(mean, 1.0 + 0 * mean, 0 * mean, 1.0 + 0 * mean, factor)

    def draw(self, noise: Array) -> tuple[Array, Array]:
        """Standard normal `noise` (..., P) as draws of θ, and their log densities."""
        xp = namespace(noise)
        normal = self.normals(noise)
        angle = self.tail * xp.asinh(normal) + self.skew
        theta = self.median + self.scale * (xp.sinh(angle) - xp.sinh(self.skew))
        return theta, self._log_density(noise, normal, angle)

    def log_density(self, theta: Array) -> Array:
        return self._log_density(*self._invert(theta))

    def noise_of(self, theta: Array) -> Array:
        return self._invert(theta)[0]

    def normals(self, noise: Array) -> Array:
        return self.offset + (noise[..., None, :] @ self.factor.mT)[..., 0, :]

    def weight_gradient(self, noise: Array, gradient: Array) -> Array:
        """The gradient of log(p / q) in the noise, given that of log p in θ."""
        xp = namespace(noise)
        normal = self.normals(noise)
        angle, root = self.tail * xp.asinh(normal) + self.skew, xp.sqrt(1.0 + normal * normal)
        push = self.tail * (self.scale * xp.cosh(angle) * gradient + xp.tanh(angle)) - normal / root
        return noise + ((push / root)[..., None, :] @ self.factor)[..., 0, :]

    def _invert(self, theta: Array) -> tuple[Array, Array, Array]:
        xp = namespace(theta)
        angle = xp.asinh((theta - self.median) / self.scale + xp.sinh(self.skew))
        normal = xp.sinh((angle - self.skew) / self.tail)
        return backend.matvec(backend.inverse(self.factor), normal - self.offset), normal, angle

    def _log_density(self, noise: Array, normal: Array, angle: Array) -> Array:
        xp = namespace(noise)
        stretch = self.scale * self.tail * xp.cosh(angle) / xp.sqrt(1.0 + normal * normal)
        volume = xp.log(stretch * backend.diagonal(self.factor) * math.sqrt(2 * math.pi))
        return -(0.5 * noise * noise + volume).sum(axis=-1)


def posterior_shapes(width: int, n_blocks: int) -> Shapes:
    return encoder_shapes("posterior", width, n_blocks, 8 + _RANK)


def approximate(weights: Weights, reading: Reading, context: Array, mode: Array) -> SkewedNormal:
    """With zero outputs this is the Laplace approximation."""
    xp = namespace(mode)
    std = abs(backend.diagonal(reading.covariance)) ** 0.5
    offset = mode - reading.theta
    extra = (3.0 * offset, 3.0 * offset / std, 0.0 * reading.value)
    outputs, _ = encode(weights, "posterior", reading, context, extra)

    factors = xp.exp(outputs[..., :5])
    information = reading.information * factors[..., :, 0, None] * factors[..., None, :, 0]
    diagonal = backend.diagonal(information)
    diagonal = (
        diagonal * (1 + 1e-9 + 1e-3 * factors[..., 1]) + factors[..., 2] * reading.prior_curvature
    )
    covariance = backend.inverse(backend.with_diagonal(information, diagonal))
    loadings = (outputs[..., 8:] + 0.05) * (backend.diagonal(covariance) ** 0.5)[..., None]
    covariance = covariance + loadings @ loadings.mT
    std = backend.diagonal(covariance) ** 0.5
    factor, _ = backend.cholesky(lambda: covariance / std[..., :, None] / std[..., None, :])

    skew, tail = 1.5 * xp.tanh(outputs[..., 5] / 1.5), xp.exp(0.6 * xp.tanh(outputs[..., 6]))
    median = mode + (factors[..., 4] - 1.0) * offset + outputs[..., 7] * std
    return SkewedNormal(median, factors[..., 3] * std / (tail * xp.cosh(skew)), skew, tail, factor)
