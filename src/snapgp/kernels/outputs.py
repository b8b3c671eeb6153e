"""Kernels between outputs, for rows in which a categorical column says which output it is."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Self

import numpy as np
from numpy.random import Generator

from snapgp import backend
from snapgp.backend import Array, namespace
from snapgp.kernels.base import STEP, Cross, Features, Gram, Kernel, Value, setting, steps
from snapgp.kernels.composite import Product
from snapgp.kernels.recipes import Recipe
from snapgp.kernels.separable import Categorical
from snapgp.kernels.similarity import White
from snapgp.kernels.wrappers import On
from snapgp.parameters import Data, Parameter, Role
from snapgp.tables import Column

_DISTINCT_FROM = 200  # rows


@dataclass(repr=False)
class BetweenLevels(Kernel):
    """A learnt table of covariances between the levels of one categorical column.

    `units` has the variance that one unit of y stands for at each level, if levels were scaled.
    """

    signal_variance: Value = None
    loadings: Value = None
    units: Value = field(default=None, kw_only=True, metadata={"setting": True})
    levels: Sequence[Column] = field(default=(), init=False, compare=False)

    reads = "any"

    @abstractmethod
    def root(self, theta: Array) -> Array:
        """R as (..., levels, factors), where the table is RRᵀ."""

    def bind(self, data: Data) -> Self:
        if [column.kind for column in data.columns] != ["category"]:
            name = type(self).__name__
            raise ValueError(f"{name} reads one categorical column. Choose it with .on(...).")
        known = self._bound((), levels=[Column(level) for level in data.columns[0].levels])
        return super(BetweenLevels, known).bind(data)

    def matrix(self, theta: Array, A: Array, B: Array) -> Array:
        root = self.root(theta)
        return (self._indicators(A) @ root) @ (self._indicators(B) @ root).mT

    def diagonal(self, theta: Array, A: Array) -> Array:
        return ((self._indicators(A) @ self.root(theta)) ** 2).sum(axis=-1)

    def gram(self, theta: Array, X: Array) -> Gram:
        matrix, derivatives = self.cross(theta, X, X)
        return Gram(backend.add_nugget(matrix), derivatives, lambda tangent, *_: 0.0 * tangent)

    def cross(self, theta: Array, A: Array, B: Array) -> Cross:
        def derivatives(v: Array | None, weight: Array | None) -> Array:
            a, b = self._indicators(A), self._indicators(B)
            b = b if v is None else b * v[..., None]
            sums = b.sum(axis=-2)[..., None, :] if weight is None else weight @ b
            up, down = (self.root(theta[..., None, :] + h) for h in (steps(theta), -steps(theta)))
            changes = (up @ up.mT - down @ down.mT) / (2 * STEP)
            return namespace(a).vecdot(a[..., None, :, :] @ changes, sums[..., None, :, :]).mT

        return Cross(self.matrix(theta, A, B), derivatives)

    def pullback(self, theta: Array, A: Array, B: Array, weight: Array) -> Array:
        return 0.0 * weight[..., :1, :].mT

    def features(self, theta: Array, anchors: Array, n: int, rng: Generator) -> Features:
        root = self.root(theta)
        values = root @ rng.choice([-1.0, 1.0], (root.shape[1], n))
        return lambda X: self._indicators(X) @ values

    def _indicators(self, A: Array) -> Array:
        if A.max() > len(self.levels) - 0.5:
            known = [level.name for level in self.levels]
            raise ValueError(f"{type(self).__name__} knows only the levels {known}.")
        return backend.constant(np.eye(len(self.levels)), A)[
            namespace(A).astype(A[..., 0].round(), namespace(A).int64)
        ]

    def _units(self) -> np.ndarray:
        return np.ones(len(self.levels)) if self.units is None else np.asarray(self.units)


@dataclass(repr=False)
class Coregion(BetweenLevels):
    """A variance for each level, and any correlations between them.

    With `rank`, the levels share only that many factors, and the rest of each is its own.
    `loadings` are partial correlations, as their inverse hyperbolic tangents.
    """

    rank: int | None = setting(None)

    def declare(self, data: Data) -> list[Parameter]:
        unit, size = data.scaling.y_variance * self._units(), len(self.levels)
        own = {"power": 2, "value": self.signal_variance, "columns": self.levels}
        variance = Parameter("signal_variance", Role.SIGNAL, 0.0, 1.5, size, unit, **own)
        count = len(self._placement(size))
        center = 0.0 if self.rank is None else 0.3  # a factor with no loadings has no gradient
        loadings = Parameter("loadings", Role.SHAPE, center, 1.0, count, 1.0, 0, self.loadings)
        return [variance, loadings] if count else [variance]

    def root(self, theta: Array) -> Array:
        xp, size = namespace(theta), len(self.levels)
        placement = self._placement(size)
        angles = theta[..., size:] @ backend.constant(placement.reshape(-1, size * size), theta)
        angles = angles.reshape(*theta.shape[:-1], size, size)
        # Each factor takes its share of what those before it left of a level's variance.
        lost = xp.log(xp.cosh(angles))
        shared = xp.tanh(angles) * xp.exp(lost - xp.cumulative_sum(lost, axis=-1))
        own = xp.exp(-lost.sum(axis=-1))[..., None] * backend.constant(np.eye(size), theta)
        root = shared + own if self.rank is None else backend.join([shared, own])
        return xp.exp(theta[..., :size, None]) * root

    def near(self, correlation: np.ndarray) -> "Coregion":
        """With loadings that give this correlation, as far as its rank allows."""
        root = np.linalg.cholesky(correlation)
        left = np.sqrt(np.cumsum(root[:, ::-1] ** 2, axis=1)[:, ::-1] + 1e-12)
        angles = np.arctanh(np.clip(root / left, -0.95, 0.95))
        return replace(self, loadings=self._placement(len(root)) @ angles.ravel())

    def _placement(self, size: int) -> np.ndarray:
        """For each loading, a flat matrix (levels, factors) with a one where it belongs."""
        places = np.tri(size, k=-1 if self.rank is None else 0, dtype=bool)
        places[:, self.rank or size :] = False
        return (np.flatnonzero(places)[:, None] == np.arange(size * size)) * 1.0


@dataclass(repr=False)
class Factor(BetweenLevels):
    """One function, which each level multiplies by its own loading."""

    def declare(self, data: Data) -> list[Parameter]:
        variance, size = super().declare(data)[0], len(self.levels)
        variance.spread = 0.5
        own = {"unit": self._units() ** 0.5, "value": self.loadings, "columns": self.levels}
        loadings = Parameter("loadings", Role.SHAPE, 0.0, 1.0, size, power=0, **own)
        loadings.candidates = 0.2 + 0.6 * np.eye(size) if self.loadings is None else None
        return [variance, loadings]

    def root(self, theta: Array) -> Array:
        return (namespace(theta).exp(theta[..., :1]) * theta[..., 1:])[..., None]


@dataclass(repr=False)
class OnDistinct(On):
    """Evaluated once for each distinct input, which P outputs repeat up to P times."""

    def matrix(self, theta: Array, A: Array, B: Array) -> Array:
        if (repeats := self._repeats(A)) is None:
            return super().matrix(theta, A, B)
        distinct, places = repeats
        return super().matrix(theta, distinct, B)[..., places, :]

    def gram(self, theta: Array, X: Array) -> Gram:
        if (repeats := self._repeats(X)) is None:
            return super().gram(theta, X)
        distinct, places = repeats
        whole = cache(partial(super().gram, theta, X))  # draws need no derivatives
        matrix = namespace(X).take(super().gram(theta, distinct).matrix, places, axis=-1)
        return Gram(
            matrix[..., places, :],
            lambda v, weight: whole().derivatives(v, weight),
            lambda tangent, v, weight: whole().along(tangent, v, weight),
        )

    def _repeats(self, A: Array) -> tuple[Array, Array] | None:
        """The distinct rows and each row's place among them, if that saves time."""
        if A.ndim > 2 or len(A) < _DISTINCT_FROM or any(isinstance(k, White) for k in self.nodes()):
            return None
        rows = np.ascontiguousarray(backend.to_numpy(A[:, self.index]))
        _, first, places = np.unique(rows.view(f"V{rows[0].nbytes}")[:, 0], True, True)
        return (A[first], backend.constant(places, A)) if len(first) < 0.7 * len(A) else None


@dataclass(repr=False)
class Coregionalised(Recipe):
    """A sum of `kernels` on the inputs, each times its kernel `between` the last column's levels."""

    kernels: Sequence[Kernel]
    between: Sequence[Kernel]

    reads = "category"

    def nodes(self) -> Iterator[Kernel]:
        yield self
        yield from (node for kernel in self.kernels for node in kernel.nodes())

    def terms(self, data: Data) -> list[Kernel]:
        *inputs, output = range(len(data.columns))
        labels = [index for index in inputs if data.columns[index].kind == "category"]
        numbers = [index for index in inputs if index not in labels]
        terms: list[Kernel] = []
        for kernel, between in zip(self.kernels, self.between, strict=True):
            factors = [(kernel, numbers), (Categorical(), labels)]
            if any(isinstance(node, On | Categorical) for node in kernel.nodes()):
                factors = [(kernel, inputs)]
            chosen = [OnDistinct(factor, columns) for factor, columns in factors if columns]
            terms.append(Product([between.on(output), *chosen]))
        return terms
