"""A network whose units are kernels."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Self

import numpy as np

from snapgp import backend
from snapgp.backend import Array, namespace
from snapgp.deep.kernels.base import Learnt
from snapgp.deep.loop import Weights
from snapgp.kernels import SE, Kernel, Linear, Periodic, RationalQuadratic
from snapgp.kernels.base import Cross, Gram, Value, check_count, contract, setting, weighted
from snapgp.kernels.composite import Composite
from snapgp.parameters import Data, Role
from snapgp.storage.codec import register_deep

_RATE = 0.1


@register_deep
@dataclass(repr=False)
class NeuralKernelNetwork(Learnt, Composite):
    """Layers that mix kernels with positive weights and multiply the mixtures in pairs.

    `parts` are the first kernels, and `widths` says how many products each layer makes.
    """

    parts: Sequence[Kernel] = field(
        default_factory=lambda: [Linear(), SE(), RationalQuadratic(), Periodic()],
        metadata={"setting": True},
    )
    widths: Sequence[int] = setting((4, 2))
    signal_variance: Value = None

    overfits = False

    def bind(self, data: Data) -> Self:
        if not self.parts or not all(isinstance(part, Kernel) for part in self.parts):
            raise TypeError(f"parts must be a list of kernels, not {self.parts!r}.")
        unitless = data._replace(scaling=data.scaling._replace(y_scale=1.0))
        parts = [part.bind(unitless) for part in self.parts]
        inner = [parameter for part in parts for parameter in part.parameters]
        for p in (p for p in inner if p.role == Role.SIGNAL):  # the weights do their work
            p.role, p.center, p.held = Role.SHAPE, 0.0, p.held if p.size else True
        own = super().bind(data.select([])).parameters
        return self._holding(self.weights or self._first_weights(), [*inner, *own], parts=parts)

    def rates(self) -> dict[str, float]:
        return dict.fromkeys(self.weights or {}, _RATE)

    def matrix(self, theta: Array, A: Array, B: Array) -> Array:
        return self._forward(theta, [k.matrix(t, A, B) for k, t in self.split(theta)])[0]

    def diagonal(self, theta: Array, A: Array) -> Array:
        diagonals = [k.diagonal(t, A)[..., None] for k, t in self.split(theta)]
        return self._forward(theta, diagonals)[0][..., 0]

    def gram(self, theta: Array, X: Array) -> Gram:
        rows, copies = X.shape[-2], 4 * (len(self.parts) + sum(self.widths))
        advice = "Use solver='inducing'."
        backend.check_memory(rows**2, f"A kernel network on {rows:,} rows", advice, copies)
        cross = self._chained(theta, [k.gram(t, X) for k, t in self.split(theta)])
        return Gram(*cross, lambda *parts: Kernel.gram(self, theta, X).along(*parts))

    def cross(self, theta: Array, A: Array, B: Array) -> Cross:
        return self._chained(theta, [k.cross(t, A, B) for k, t in self.split(theta)])

    def with_values(self, values: Mapping[str, Array]) -> Kernel:
        parts = [part.with_values(values) for part in self.parts]
        return replace(self, parts=parts, signal_variance=float(values[self.parameters[-1].name]))

    def _forward(self, theta: Array, matrices: list[Array]) -> tuple[Array, Callable[[], Array]]:
        """The output, and a function that gives its slope in each of `matrices`."""
        xp, H = namespace(theta), namespace(theta).stack(matrices)
        shape, H, tape = H.shape, H.reshape(len(H), -1), []
        weights, variance = self.weights_like(theta), xp.exp(2.0 * theta[..., -1:, None])
        *layers, last = (xp.exp(weights[str(level)]) for level in range(len(weights)))
        for W in layers:  # the last column of each weighs a constant
            tape.append(pair := (W[:, :-1] @ H + W[:, -1:]).reshape(2, len(W) // 2, -1))
            H = pair[0] * pair[1]

        @cache
        def slopes() -> Array:
            G = last[:, :-1].mT + 0.0 * H
            for W, (left, right) in zip(layers[::-1], tape[::-1], strict=True):
                G = W[:, :-1].mT @ xp.concat([G * right, G * left])
            return variance * G.reshape(shape)

        return variance * (last[:, :-1] @ H + last[:, -1:]).reshape(shape[1:]), slopes

    def _chained(self, theta: Array, parts: Sequence[Gram | Cross]) -> Cross:
        matrix, slopes = self._forward(theta, [part.matrix for part in parts])

        def derivatives(v: Array | None, weight: Array | None) -> Array:
            pairs = zip(parts, slopes(), strict=True)
            columns = [part.derivatives(v, weighted(slope, weight)) for part, slope in pairs]
            return backend.join([*columns, 2.0 * contract(matrix, v, weight)])

        return Cross(matrix, derivatives)

    def _first_weights(self) -> Weights:
        """Logarithms of random shares, so that units differ and each starts near variance one."""
        rng, widths = np.random.default_rng(0), [check_count("widths", w) for w in self.widths]
        shapes = zip([2 * width for width in widths] + [1], [len(self.parts), *widths], strict=True)
        draws = (rng.dirichlet(np.ones(inputs + 1), outputs) for outputs, inputs in shapes)
        return {str(level): np.log(shares) for level, shares in enumerate(draws)}
