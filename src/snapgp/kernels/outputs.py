"""Kernels between outputs, for rows in which a categorical column says which output it is."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any, Self

import numpy as np
from numpy.random import Generator

from snapgp import backend
from snapgp.backend import Array, namespace
from snapgp.kernels.base import (
    STEP,
    Cross,
    Features,
    Gram,
    Kernel,
    Value,
    check_count,
    setting,
    steps,
)
from snapgp.kernels.composite import Product
from snapgp.kernels.recipes import Recipe
from snapgp.kernels.separable import Categorical
from snapgp.kernels.similarity import White
from snapgp.kernels.wrappers import On
from snapgp.parameters import Data, Parameter, Role
from snapgp.tables import Column

_DISTINCT_FROM = 200  # rows


@dataclass(repr=False)
class Coregion(Kernel):
    """A learnt covariance between the levels of one categorical column: LDLᵀ + diag(own).

    Taken in `order`, each of the first `rank` levels starts a factor, whose `signal_variance` is in
    D, and the later levels regress on it with the `loadings` in L. The evidence is nearly quadratic
    in these, as it is not in correlations. Below full rank, each level may have variance of its
    `own` too. `units` has the variance that one unit of y stands for at each level.
    """

    signal_variance: Value = None
    loadings: Value = None
    own_variance: Value = None
    rank: int | None = setting(None)
    own: bool = setting(True)
    order: Any = setting(None)  # noqa: RUF009
    units: Any = setting(None)  # noqa: RUF009
    layout: Any = field(default=None, init=False, compare=False)

    reads = "any"

    def declare(self, data: Data) -> list[Parameter]:
        if [column.kind for column in data.columns] != ["category"]:
            raise ValueError("Coregion reads one categorical column. Choose it with .on(...).")
        levels = [Column(level) for level in data.columns[0].levels]
        units = data.scaling.y_variance * np.broadcast_to(self._units(), len(levels))
        heads, rows, factors = self._places(len(levels))

        def variances(name: str, chosen: np.ndarray, center: float) -> Parameter:
            rest: Any = {"value": getattr(self, name), "columns": [levels[i] for i in chosen]}
            return Parameter(name, Role.SIGNAL, center, 1.5, len(chosen), units[chosen], 2, **rest)

        ratios = np.sqrt(units[rows] / units[heads[factors]])
        parameters = [
            variances("signal_variance", heads, 0.0),
            Parameter("loadings", Role.SHAPE, 0.0, 1.0, len(rows), ratios, 0, self.loadings),
            variances("own_variance", np.arange(len(levels)), -1.0),
        ]
        return parameters[: 1 if not len(rows) else 2 + (self.own and len(heads) < len(levels))]

    def bind(self, data: Data) -> Self:
        bound, size = super().bind(data), len(data.columns[0].levels)
        heads, rows, factors = self._places(size)
        placement = np.zeros((len(rows), size, len(heads)))
        placement[np.arange(len(rows)), rows, factors] = 1.0
        bound.layout = np.eye(size)[:, heads], placement.reshape(len(rows), size * len(heads))
        return bound

    def near(self, covariance: np.ndarray) -> "Coregion":
        """With values that give this covariance, as far as the rank allows."""
        order = np.argsort(-covariance.diagonal() / self._units(), kind="stable")
        ordered = replace(self, order=order.tolist())
        heads, rows, factors = ordered._places(len(order))
        root = np.linalg.cholesky(covariance[np.ix_(order, order)])[order.argsort(), : len(heads)]
        std = root[heads, np.arange(len(heads))]
        own = covariance.diagonal() - 0.9 * (root**2).sum(axis=1)
        loadings = root[rows, factors] / std[factors]
        return replace(ordered, signal_variance=std**2, loadings=loadings, own_variance=own)

    def root(self, theta: Array) -> Array:
        """R as (..., levels, factors), where the covariance is RRᵀ."""
        ones, placement = (backend.constant(part, theta) for part in self.layout)
        xp, rank, end = namespace(theta), ones.shape[1], ones.shape[1] + len(placement)
        loadings = (theta[..., rank:end] @ placement).reshape(*theta.shape[:-1], *ones.shape)
        shared = (ones + loadings) * xp.exp(theta[..., None, :rank])
        if end == self.size:
            return shared
        own = backend.constant(np.eye(len(ones)), theta) * xp.exp(theta[..., None, end:])
        return xp.concat([shared, own], axis=-1)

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
        xp, size = namespace(A), len(self.layout[0])
        if A.max() > size - 0.5:
            raise ValueError("Coregion cannot predict at a level that it was not fitted on.")
        return backend.constant(np.eye(size), A)[xp.astype(A[..., 0].round(), xp.int64)]

    def _places(self, size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The level that starts each factor, and the level and the factor of each loading."""
        order = np.arange(size) if self.order is None else np.asarray(self.order)
        rank = size if self.rank is None else min(check_count("rank", self.rank), size)
        rows, factors = np.tril_indices(size, -1, rank)
        return order[:rank], order[rows], factors

    def _units(self) -> np.ndarray:
        return np.asarray(1.0 if self.units is None else self.units)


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
            lambda *given: whole().derivatives(*given),
            lambda *given: whole().along(*given),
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
    """A sum of `kernels` on the inputs, each times one `between` the last column's levels."""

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
