"""A kernel whose length-scales change across the inputs."""

from dataclasses import dataclass

from snapgp import backend
from snapgp.backend import Array, namespace
from snapgp.kernels.base import Gram, Kernel, Value, contract, weighted
from snapgp.kernels.declarations import per_column
from snapgp.parameters import Data, Parameter, Role


@dataclass(repr=False)
class Gibbs(Kernel):
    """A squared exponential with local length-scales `lengthscale * exp(growth * tanh(u))`.

    Here u runs from -0.5 to 0.5 across a column's training range.
    """

    lengthscale: Value = None
    growth: Value = None
    signal_variance: Value = None

    def declare(self, data: Data) -> list[Parameter]:
        lengthscale, _, variance = super().declare(data)
        growth = per_column("growth", Role.WARP, data, 0.0, 2.0, power=0, value=self.growth)
        return [lengthscale, growth, variance]

    def matrix(self, theta: Array, A: Array, B: Array) -> Array:
        xp = namespace(theta)
        a, b = self._squares(theta, A), self._squares(theta, B)
        exponent = 2.0 * theta[..., -1, None, None]
        for d in range(A.shape[-1]):
            first, second = a[..., :, None, d], b[..., None, :, d]
            total, step = first + second, A[..., :, None, d] - B[..., None, :, d]
            exponent = exponent + 0.25 * xp.log(4 * first * second / total**2) - step**2 / total
        return backend.decay(exponent)

    def gram(self, theta: Array, X: Array) -> Gram:
        gram, squares = super().gram(theta, X), self._squares(theta, X)

        def derivatives(v: Array | None, weight: Array | None) -> Array:
            G, overall, growth = weighted(gram.matrix, weight), [], []
            for d in range(X.shape[-1]):
                own, x = squares[..., :, None, d], X[..., :, None, d]
                total = own + own.mT
                slope = 0.5 + own / total * (2 * (x - x.mT) ** 2 / total - 1)  # in the row's own
                tilted = slope * namespace(x).tanh(x)
                overall.append(contract(G, v, slope + slope.mT))
                growth.append(contract(G, v, tilted + tilted.mT))
            return backend.join([*overall, *growth, 2.0 * contract(G, v, None)])

        return gram._replace(derivatives=derivatives)

    def _squares(self, theta: Array, X: Array) -> Array:
        xp = namespace(theta)
        lengthscale, growth, _ = self.unpack(theta)
        return lengthscale**2 * xp.exp(2.0 * growth * xp.tanh(X))
