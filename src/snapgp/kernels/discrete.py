"""Kernels that compare rows by identity rather than by distance."""

from dataclasses import dataclass

from snapgp import backend
from snapgp.backend import Array
from snapgp.kernels.base import Gram, Kernel, Value, contract, weighted
from snapgp.parameters import Data, Parameter


@dataclass(repr=False)
class Categorical(Kernel):
    """exp(-Σ [x ≠ x′] / lengthscale²): all levels of a column are equally far apart."""

    lengthscale: Value = None
    signal_variance: Value = None

    reads = "any"

    def declare(self, data: Data) -> list[Parameter]:
        lengthscale, variance = super().declare(data)
        lengthscale.unit, lengthscale.center = 1.0, lengthscale.center + 0.7
        return [lengthscale, variance]

    def matrix(self, theta: Array, A: Array, B: Array) -> Array:
        lengthscale, variance = self.unpack(theta)
        distance = sum(_mismatch(lengthscale, A, B, d) for d in range(A.shape[-1]))
        return variance * backend.decay(-distance)

    def gram(self, theta: Array, X: Array) -> Gram:
        lengthscale, _ = self.unpack(theta)
        matrix = backend.add_nugget(self.matrix(theta, X, X))

        def derivatives(v: Array | None, weight: Array | None) -> Array:
            G = weighted(matrix, weight)
            columns = [contract(G, v, _mismatch(lengthscale, X, X, d)) for d in range(X.shape[-1])]
            return 2.0 * backend.join([*columns, contract(G, v, None)])

        return Gram(matrix, derivatives, lambda t, v, weight: 0.0 * t * matrix[..., :1])

    def pullback(self, theta: Array, A: Array, B: Array, weight: Array) -> Array:
        return 0.0 * B * weight[..., 0, :, None]


def _mismatch(lengthscale: Array, A: Array, B: Array, d: int) -> Array:
    return (A[..., :, None, d] != B[..., None, :, d]) * lengthscale[..., d, None] ** -2
