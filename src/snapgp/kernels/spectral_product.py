"""The kernel of AHGP."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate
from operator import mul

import numpy as np

from snapgp import backend
from snapgp.backend import Array, namespace
from snapgp.kernels.base import Gram, Kernel, Value, contract, setting, weighted
from snapgp.kernels.declarations import log_diameter, signal_variance
from snapgp.parameters import Data, Parameter, Role

_Mixture = tuple[Array, Array, Array]  # weights, 1 / length-scale², radians: (..., components, 1)


@dataclass(repr=False)
class SpectralMixtureProduct(Kernel):
    """The product over columns of Σ weight exp(-Δ² / 2 lengthscale²) cos(2π frequency Δ).

    The first three fields are flat: `n_components` entries for the first column, then for the
    second, and so on. Each column's weights are divided by their sum.
    """

    weight: Value = None
    lengthscale: Value = None
    frequency: Value = None
    signal_variance: Value = None
    n_components: int = setting(3)

    def declare(self, data: Data) -> list[Parameter]:
        count = self.n_components
        if not isinstance(count, int | np.integer) or count < 1:
            raise ValueError(f"n_components must be a positive whole number, not {count!r}.")
        unit, held = np.repeat(data.scaling.x_scale, count), np.repeat(data.scaling.constant, count)
        # Components that started alike would stay alike, and a zero frequency has no gradient.
        ladder = np.tile(np.linspace(1.0, -1.5, count + 2)[1:-1], len(data.columns))
        center, size = log_diameter(data) + ladder, len(unit)
        slow = 0.05 * np.exp(-center)
        parameters = [
            Parameter("weight", Role.SHAPE, 0.0, 1.5, size, held=held | (count == 1)),
            Parameter("lengthscale", Role.LENGTHSCALE, center, 1.5, size, unit, held=held),
            Parameter("frequency", Role.SHAPE, slow, 1.0, size, 1 / unit, power=0, held=held),
            signal_variance(data, self.signal_variance),
        ]
        for parameter in parameters:
            parameter.value = getattr(self, parameter.name)
        return parameters

    def matrix(self, theta: Array, A: Array, B: Array) -> Array:
        xp, mixtures, strips = namespace(theta), self._mixtures(theta), []
        for rows in _strips(A, B):
            strip = xp.exp(2.0 * theta[..., -1, None, None])
            for mixture, gaps in zip(mixtures, _gaps(A[..., rows, :], B), strict=True):
                strip = strip * _factor(mixture, gaps)
            strips.append(strip)
        return xp.concat(strips, axis=-2)

    def diagonal(self, theta: Array, A: Array) -> Array:
        return self.unpack(theta)[-1][..., 0] + 0.0 * A[..., 0]

    def gram(self, theta: Array, X: Array) -> Gram:
        xp = namespace(theta)
        matrix = backend.add_nugget(self.matrix(theta, X, X))

        def slopes(rows: slice, weight: Array | None) -> Iterator[tuple[Array, ...]]:
            """For each column, `weight` times the derivatives of a strip of K.

            They are in the log weights, log length-scales, frequencies and gaps, and have an axis
            of components before the rows.
            """
            mixtures, gaps = self._mixtures(theta), list(_gaps(X[..., rows, :], X))
            factors = list(map(_factor, mixtures, gaps))
            variance = xp.exp(2.0 * theta[..., -1, None, None])
            first = weighted(variance, None if weight is None else weight[..., rows, :])
            # A factor can be zero, so the product of the others cannot come from a division.
            before = accumulate(factors, mul, initial=first)
            after = list(accumulate(factors[:0:-1], mul, initial=1.0))[::-1]
            columns = zip(mixtures, gaps, factors, before, after, strict=False)
            for mixture, gap, factor, left, right in columns:
                share, precision, speed = (part[..., None] for part in mixture)
                gap, share = gap[..., None, :, :], share * (left * right)[..., None, :, :]
                envelope = share * backend.decay(-0.5 * precision * gap**2)
                even, odd = envelope * xp.cos(speed * gap), envelope * xp.sin(speed * gap)
                pull = even * precision * gap
                in_weight = even - share * factor[..., None, :, :]
                yield in_weight, pull * gap, -2 * math.pi * odd * gap, -pull - odd * speed

        def derivatives(v: Array | None, weight: Array | None) -> Array:
            each, strips = None if v is None else v[..., None, :], []
            for rows in _strips(X, X):
                columns = [
                    [contract(slope, each, None)[..., 0].mT for slope in column[:3]]
                    for column in slopes(rows, weight)
                ]
                strips.append(backend.join([c[part] for part in range(3) for c in columns]))
            return backend.join([xp.concat(strips, axis=-2), 2.0 * contract(matrix, v, weight)])

        def along(tangent: Array, v: Array | None, weight: Array | None) -> Array:
            strips = []
            for rows in _strips(X, X):
                pairs = zip(
                    slopes(rows, weight), _gaps(tangent[..., rows, :], tangent), strict=True
                )
                strips.append(backend.join([contract(s[3].sum(axis=-3), v, t) for s, t in pairs]))
            return xp.concat(strips, axis=-2)

        return Gram(matrix, derivatives, along)

    def _mixtures(self, theta: Array) -> list[_Mixture]:
        xp = namespace(theta)
        table = theta[..., :-1].reshape(*theta.shape[:-1], 3, -1, self.n_components)
        weight = backend.softmax(1.0 * table[..., 0, :, :])
        parts = weight, xp.exp(-2.0 * table[..., 1, :, :]), 2 * math.pi * table[..., 2, :, :]
        return list(zip(*(xp.unstack(part[..., None], axis=-3) for part in parts), strict=True))


def _factor(mixture: _Mixture, gaps: Array) -> Array:
    weight, precision, speed = mixture
    flat = gaps.reshape(*gaps.shape[:-2], 1, -1)
    terms = backend.decay((-0.5 * precision) * flat**2)
    if speed.any():  # AHGP's frequencies are all zero, and cosines cost more than all the rest
        terms = terms * namespace(gaps).cos(speed * flat)
    total = weight.mT @ terms
    return total.reshape(*total.shape[:-2], *gaps.shape[-2:])


def _gaps(A: Array, B: Array) -> Iterator[Array]:
    return (A[..., :, None, d] - B[..., None, :, d] for d in range(A.shape[-1]))


def _strips(A: Array, B: Array) -> list[slice]:
    """Rows of `A`, few enough that the components of their strip stay in the cache."""
    size = max(1, backend.CACHE_ELEMENTS // (4 * B.shape[-2]))
    return [slice(start, start + size) for start in range(0, A.shape[-2], size)]
