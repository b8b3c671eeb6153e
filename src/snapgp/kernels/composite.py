"""Sums and products of kernels."""

import math
import operator
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import chain, product
from typing import Self

import numpy as np
from numpy.random import Generator

from snapgp import backend
from snapgp.backend import Array
from snapgp.kernels.base import Cross, Features, Gram, Kernel, weighted
from snapgp.kernels.stationary import Stationary
from snapgp.kernels.structure import Factor
from snapgp.parameters import Data, Parameter, Role


@dataclass(repr=False)
class Composite(Kernel):
    parts: Sequence[Kernel] = ()

    @classmethod
    def of(cls, *kernels: Kernel) -> Kernel:
        parts: list[Kernel] = []
        for kernel in kernels:
            if not isinstance(kernel, Kernel):
                raise TypeError(f"A kernel combines only with kernels, not with {kernel!r}.")
            parts += kernel.parts if isinstance(kernel, cls) else [kernel]
        return cls(parts) if len(parts) > 1 else parts[0]

    def nodes(self) -> Iterator[Kernel]:
        yield self
        for part in self.parts:
            yield from part.nodes()

    def with_values(self, values: Mapping[str, Array]) -> Kernel:
        return replace(self, parts=[part.with_values(values) for part in self.parts])

    def split(self, theta: Array) -> Iterator[tuple[Kernel, Array]]:
        end = 0
        for part in self.parts:
            yield part, theta[..., end : (end := end + part.size)]

    def _features(self, theta: Array, anchors: Array, n: int, rng: Generator) -> list[Features]:
        return [k.features(t, anchors, n, rng) for k, t in self.split(theta)]

    def _products(self, entries: list[int], columns: list[int]) -> list[list[list[Factor]]]:
        return [k.products(own.tolist(), columns) for k, own in self.split(np.array(entries))]

    def _of_bound(self, parts: list[Kernel]) -> Self:
        even = all(part.even for part in parts)
        return self._bound([p for part in parts for p in part.parameters], parts=parts, even=even)


@dataclass(repr=False)
class Sum(Composite):
    def bind(self, data: Data) -> Self:
        parts = [part.bind(data) for part in self.parts]
        for signal in (p for part in parts for p in _signals(part)):
            # A term may explain a small share of the variance, or none.
            signal.center, signal.spread = signal.center - 0.5 * math.log(2 * len(parts)), 2.0
        for rank, part in enumerate(part for part in parts if isinstance(part, Stationary)):
            # Terms that start alike stay alike, so each later one is shorter and weaker.
            for parameter in part.parameters[:2]:
                parameter.center -= 0.7 * rank
        return self._of_bound(parts)

    def matrix(self, theta: Array, A: Array, B: Array) -> Array:
        return reduce(operator.add, (k.matrix(t, A, B) for k, t in self.split(theta)))

    def diagonal(self, theta: Array, A: Array) -> Array:
        return sum(k.diagonal(t, A) for k, t in self.split(theta))

    def gram(self, theta: Array, X: Array) -> Gram:
        grams = [k.gram(t, X) for k, t in self.split(theta)]
        return Gram(
            *_added(grams),
            lambda tangent, v, weight: sum(g.along(tangent, v, weight) for g in grams),
        )

    def cross(self, theta: Array, A: Array, B: Array) -> Cross:
        return _added([k.cross(t, A, B) for k, t in self.split(theta)])

    def pullback(self, theta: Array, A: Array, B: Array, weight: Array) -> Array:
        return sum(k.pullback(t, A, B, weight) for k, t in self.split(theta))

    def features(self, theta: Array, anchors: Array, n: int, rng: Generator) -> Features:
        parts = self._features(theta, anchors, n, rng)
        return lambda X: reduce(operator.add, (part(X) for part in parts))

    def products(self, entries: list[int], columns: list[int]) -> list[list[Factor]]:
        return list(chain(*self._products(entries, columns)))

    def show(self, values: bool) -> str:
        return " + ".join(part.show(values) for part in self.parts)


@dataclass(repr=False)
class Product(Composite):
    """One factor carries the variance: the first that was given one, or else the first."""

    def bind(self, data: Data) -> Self:
        unitless = data._replace(scaling=data.scaling._replace(y_scale=1.0))
        parts = [part.bind(unitless) for part in self.parts]
        given = [any(p.value is not None for p in _signals(part)) for part in parts]
        lead = given.index(True) if any(given) else 0
        for index, part in enumerate(parts):
            signals = _signals(part)
            for signal in signals:
                if index == lead:
                    signal.unit = signal.unit * data.scaling.y_variance
                elif len(signals) == 1 and not signal.size:
                    signal.role, signal.held, signal.center = Role.SHAPE, True, 0.0
                else:
                    signal.role = Role.SHAPE
        return self._of_bound(parts)

    def matrix(self, theta: Array, A: Array, B: Array) -> Array:
        return reduce(operator.mul, (k.matrix(t, A, B) for k, t in self.split(theta)))

    def diagonal(self, theta: Array, A: Array) -> Array:
        return reduce(operator.mul, (k.diagonal(t, A) for k, t in self.split(theta)))

    def gram(self, theta: Array, X: Array) -> Gram:
        grams = [k.gram(t, X) for k, t in self.split(theta)]

        def along(tangent: Array, v: Array | None, weight: Array | None) -> Array:
            weights = _cofactors([gram.matrix for gram in grams], weight)
            return sum(gram.along(tangent, v, w) for gram, w in zip(grams, weights, strict=True))

        return Gram(*_multiplied(grams), along)

    def cross(self, theta: Array, A: Array, B: Array) -> Cross:
        return _multiplied([k.cross(t, A, B) for k, t in self.split(theta)])

    def pullback(self, theta: Array, A: Array, B: Array, weight: Array) -> Array:
        parts = list(self.split(theta))
        weights = _cofactors([k.matrix(t, A, B) for k, t in parts], weight)
        return sum(k.pullback(t, A, B, w) for (k, t), w in zip(parts, weights, strict=True))

    def features(self, theta: Array, anchors: Array, n: int, rng: Generator) -> Features:
        parts = self._features(theta, anchors, n, rng)
        return lambda X: reduce(operator.mul, (part(X) for part in parts))

    def products(self, entries: list[int], columns: list[int]) -> list[list[Factor]]:
        return [list(chain(*terms)) for terms in product(*self._products(entries, columns))]

    def show(self, values: bool) -> str:
        texts = [
            f"({k.show(values)})" if isinstance(k, Sum) else k.show(values) for k in self.parts
        ]
        return " * ".join(texts)


def _added(parts: Sequence[Gram | Cross]) -> Cross:
    return Cross(
        reduce(operator.add, (part.matrix for part in parts)),
        lambda v, weight: backend.join([part.derivatives(v, weight) for part in parts]),
    )


def _multiplied(parts: Sequence[Gram | Cross]) -> Cross:
    matrices = [part.matrix for part in parts]

    def derivatives(v: Array | None, weight: Array | None) -> Array:
        pairs = zip(parts, _cofactors(matrices, weight), strict=True)
        return backend.join([part.derivatives(v, w) for part, w in pairs])

    return Cross(reduce(operator.mul, matrices), derivatives)


def _signals(kernel: Kernel) -> list[Parameter]:
    return [parameter for parameter in kernel.parameters if parameter.role == Role.SIGNAL]


def _cofactors(matrices: list[Array], weight: Array | None) -> Iterator[Array]:
    """For each matrix, the product of `weight` and all the others."""
    for index in range(len(matrices)):
        yield weighted(reduce(operator.mul, matrices[:index] + matrices[index + 1 :]), weight)
