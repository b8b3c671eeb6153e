"""Kernels of the dot product between rows. Their origin is the middle of the training inputs."""

from dataclasses import dataclass

import numpy as np

from snapgp import backend
from snapgp.backend import Array, namespace
from snapgp.kernels.base import (
    Gram,
    Kernel,
    Value,
    check_count,
    contract,
    setting,
    weighted,
)
from snapgp.kernels.declarations import log_diameter, per_column
from snapgp.parameters import Data, Parameter, Role


@dataclass(repr=False)
class Linear(Kernel):
    """Σ slope_variance x x′: a plane with an independent slope along each column."""

    slope_variance: Value = None

    def declare(self, data: Data) -> list[Parameter]:
        unit = data.scaling.y_variance / data.scaling.x_scale**2
        center = 0.7 - log_diameter(data)
        options = {"unit": unit, "power": 2, "value": self.slope_variance}
        return [per_column("slope_variance", Role.SIGNAL, data, center, 1.5, **options)]

    def matrix(self, theta: Array, A: Array, B: Array) -> Array:
        return (A * self.unpack(theta)[0]) @ B.mT

    def gram(self, theta: Array, X: Array) -> Gram:
        z = X * self.unpack(theta)[0]

        def along(tangent: Array, v: Array | None, weight: Array | None) -> Array:
            return product_rule(weight, z, tangent, v)

        matrix = backend.add_nugget(z @ X.mT)
        return Gram(matrix, lambda v, weight: along(X, v, weight), along)

    def pullback(self, theta: Array, A: Array, B: Array, weight: Array) -> Array:
        return weight.mT @ (A * self.unpack(theta)[0]) + 0.0 * B

    def span(self, width: int) -> np.ndarray:
        return np.eye(width)


@dataclass(repr=False)
class Polynomial(Kernel):
    """(1 + Σ x x′ / lengthscale²)^degree."""

    degree: int = setting(2)
    lengthscale: Value = None
    signal_variance: Value = None

    def __post_init__(self) -> None:
        check_count("degree", self.degree)

    def matrix(self, theta: Array, A: Array, B: Array) -> Array:
        lengthscale, variance = self.unpack(theta)
        return variance * (1.0 + (A / lengthscale**2) @ B.mT) ** self.degree

    def gram(self, theta: Array, X: Array) -> Gram:
        lengthscale, variance = self.unpack(theta)
        z = X / lengthscale**2
        base = 1.0 + z @ X.mT
        lower_power = variance * base ** (self.degree - 1)
        matrix = backend.add_nugget(lower_power * base)

        def along(tangent: Array, v: Array | None, weight: Array | None) -> Array:
            return self.degree * product_rule(weighted(lower_power, weight), z, tangent, v)

        def derivatives(v: Array | None, weight: Array | None) -> Array:
            return backend.join([-along(X, v, weight), 2.0 * contract(matrix, v, weight)])

        return Gram(matrix, derivatives, along)

    def span(self, width: int) -> np.ndarray | None:
        return np.linspace(-1.0, 1.0, self.degree + 1)[:, None] if width == 1 else None


def product_rule(G: Array | None, z: Array, t: Array, v: Array | None) -> Array:
    """Σⱼ Gᵢⱼ (tᵢzⱼ + zᵢtⱼ) vⱼ for each column; None stands for ones."""
    xp = namespace(z)
    width = z.shape[-1]
    basis = backend.join([z, t])
    basis = basis if v is None else basis * v[..., None]
    sums = xp.sum(basis, axis=-2, keepdims=True) if G is None else G @ basis
    return t * sums[..., :width] + z * sums[..., width:]
