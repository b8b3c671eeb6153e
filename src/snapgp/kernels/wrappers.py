"""Kernels that change what another kernel sees: chosen columns, or warped ones."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy.random import Generator

from snapgp import backend
from snapgp.backend import Array, namespace
from snapgp.kernels.base import Cross, Features, Gram, Kernel, Value, differenced
from snapgp.kernels.composite import Composite
from snapgp.kernels.declarations import per_column
from snapgp.kernels.structure import Factor
from snapgp.parameters import Data, Role


@dataclass(repr=False)
class Wrapper(Kernel):
    kernel: Kernel

    def nodes(self) -> Iterator[Kernel]:
        yield self
        yield from self.kernel.nodes()

    def with_values(self, values: Mapping[str, Array]) -> Kernel:
        return replace(self, kernel=self.kernel.with_values(values))


@dataclass(repr=False)
class On(Wrapper):
    """What `kernel.on(...)` returns."""

    columns: Sequence[int | str]
    index: list[int] = field(default_factory=list, init=False, compare=False)

    def bind(self, data: Data) -> Self:
        names = [column.name for column in data.columns]
        index = []
        for column in self.columns:
            if column not in (names if isinstance(column, str) else range(len(names))):
                raise ValueError(f"The kernel asks for column {column!r}, but X has {names}.")
            index.append(names.index(column) if isinstance(column, str) else int(column))
        if not index:
            raise ValueError("on() needs at least one column.")
        kernel = self.kernel.bind(data.select(index))
        return self._bound(kernel.parameters, kernel=kernel, index=index, even=kernel.even)

    def matrix(self, theta: Array, A: Array, B: Array) -> Array:
        a = A[..., self.index]
        return self.kernel.matrix(theta, a, a if B is A else B[..., self.index])

    def diagonal(self, theta: Array, A: Array) -> Array:
        return self.kernel.diagonal(theta, A[..., self.index])

    def gram(self, theta: Array, X: Array) -> Gram:
        inner = self.kernel.gram(theta, X[..., self.index])

        def along(tangent: Array, v: Array | None, weight: Array | None) -> Array:
            return self._scatter(inner.along(tangent[..., self.index], v, weight), X)

        return inner._replace(along=along)

    def cross(self, theta: Array, A: Array, B: Array) -> Cross:
        return self.kernel.cross(theta, A[..., self.index], B[..., self.index])

    def pullback(self, theta: Array, A: Array, B: Array, weight: Array) -> Array:
        gradient = self.kernel.pullback(theta, A[..., self.index], B[..., self.index], weight)
        return self._scatter(gradient, B)

    def features(self, theta: Array, anchors: Array, n: int, rng: Generator) -> Features:
        inner = self.kernel.features(theta, anchors[:, self.index], n, rng)
        return lambda X: inner(X[:, self.index])

    def products(self, entries: list[int], columns: list[int]) -> list[list[Factor]]:
        return self.kernel.products(entries, [columns[index] for index in self.index])

    def _scatter(self, columns: Array, X: Array) -> Array:
        return columns @ backend.constant(np.eye(X.shape[-1])[self.index], X)

    def show(self, values: bool) -> str:
        kernel = self.kernel.show(values)
        kernel = f"({kernel})" if isinstance(self.kernel, Composite) else kernel
        return f"{kernel}.on({', '.join(map(repr, self.columns))})"


@dataclass(repr=False)
class Warped(Wrapper):
    """`kernel` after a monotone warp of each column.

    The training range, as u from 0 to 1, maps to log(1 + (exp(warp) - 1) u) / warp, which continues
    as a straight line on both sides. Zero is no warp; a positive one stretches the low end, as a
    logarithm does, and a negative one the high end.
    """

    warp: Value = None
    ends: np.ndarray = field(default_factory=lambda: np.zeros(2), init=False, compare=False)

    def bind(self, data: Data) -> Self:
        kernel = self.kernel.bind(data)
        warp = per_column("warp", Role.WARP, data, 0.0, 2.0, power=0, value=self.warp)
        labels = np.array([column.kind == "category" for column in data.columns])
        warp.held = warp.held | labels | bool(self.fixed)
        rows = data.X.reshape(-1, len(labels))
        low, span = rows.min(axis=0), np.ptp(rows, axis=0)
        ends = np.stack([low, np.where(span > 0, span, 1.0)])
        return self._bound([warp, *kernel.parameters], kernel=kernel, ends=ends)

    def matrix(self, theta: Array, A: Array, B: Array) -> Array:
        inner, a = theta[..., A.shape[-1] :], self._warp(theta, A)[0]
        return self.kernel.matrix(inner, a, a if B is A else self._warp(theta, B)[0])

    def diagonal(self, theta: Array, A: Array) -> Array:
        return self.kernel.diagonal(theta[..., A.shape[-1] :], self._warp(theta, A)[0])

    def gram(self, theta: Array, X: Array) -> Gram:
        warped, slope = self._warp(theta, X)
        inner = self.kernel.gram(theta[..., X.shape[-1] :], warped)

        def derivatives(v: Array | None, weight: Array | None) -> Array:
            tangent = (self._warp(theta + 1e-4, X)[0] - self._warp(theta - 1e-4, X)[0]) / 2e-4
            return backend.join([inner.along(tangent, v, weight), inner.derivatives(v, weight)])

        return Gram(inner.matrix, derivatives, lambda t, v, w: inner.along(t * slope, v, w))

    def cross(self, theta: Array, A: Array, B: Array) -> Cross:
        warp, own = theta[..., : A.shape[-1]], theta[..., A.shape[-1] :]
        inner = self.kernel.cross(own, self._warp(theta, A)[0], self._warp(theta, B)[0])

        def derivatives(v: Array | None, weight: Array | None) -> Array:
            warps = differenced(lambda warp: self.matrix(backend.join([warp, own]), A, B), warp)
            return backend.join([warps.derivatives(v, weight), inner.derivatives(v, weight)])

        return Cross(inner.matrix, derivatives)

    def pullback(self, theta: Array, A: Array, B: Array, weight: Array) -> Array:
        warped, slope = self._warp(theta, B)
        inner = theta[..., A.shape[-1] :]
        return slope * self.kernel.pullback(inner, self._warp(theta, A)[0], warped, weight)

    def with_values(self, values: Mapping[str, Array]) -> Kernel:
        warp = values[self.parameters[0].name].tolist()
        return replace(self, kernel=self.kernel.with_values(values), warp=warp)

    def features(self, theta: Array, anchors: Array, n: int, rng: Generator) -> Features:
        warped = self._warp(theta, anchors)[0]
        inner = self.kernel.features(theta[anchors.shape[-1] :], warped, n, rng)
        return lambda X: inner(self._warp(theta, X)[0])

    def _warp(self, theta: Array, X: Array) -> tuple[Array, Array]:
        """The warped rows and the warp's slope at them."""
        xp = namespace(X)
        low, span = backend.constant(self.ends, X)
        warp = theta[..., None, : X.shape[-1]]
        straight = abs(warp) < 1e-12
        warp = xp.where(straight, 1e-12, warp)
        u = (X - low) / span
        inside = xp.clip(u, 0.0, 1.0)
        growth = xp.expm1(warp)
        slope = growth / (warp * (1.0 + growth * inside))
        warped = low + span * (xp.log1p(growth * inside) / warp + slope * (u - inside))
        return xp.where(straight, X, warped), slope
