"""The basis functions of one product of factors, and their prior variances."""

from collections.abc import Sequence
from functools import cache, reduce
from typing import NamedTuple

import numpy as np

from snapgp.kernels.structure import Factor, columns_of, diagonal_of, matrix_of
from snapgp.solvers.structured import row_products

MAX_COLUMNS = 3
_RUNG = np.log(1.5)  # the box follows θ rounded to this, so that nearby θ share their functions
_DISTANCES = 2.0 ** np.arange(-50, 50, 0.25)
_LEAST_MARGIN = 0.1  # of a column's range
# Correlations between the data and the box's wall. A wide box is truer to the kernel, but takes
# more functions for the same detail; it narrows until the spectrum is covered down to `_ENOUGH`.
_WALLS = (0.01, 0.1, 0.3)
_ENOUGH, _NEGLIGIBLE = np.log(1e-6), np.log(1e-10)  # of the spectrum's peak


class Box(NamedTuple):
    """The lowest eigenfunctions of the Laplacian. They are zero on the walls and beyond."""

    factors: Sequence[Factor]
    low: np.ndarray
    width: np.ndarray
    orders: np.ndarray  # (functions, columns)

    @classmethod
    def around(
        cls, ends: np.ndarray, factors: Sequence[Factor], theta: np.ndarray, most: int
    ) -> "Box":
        """`ends` are the lowest and the highest value of each column."""
        theta, columns = _RUNG * np.round(theta / _RUNG), columns_of(factors)
        axes = np.eye(ends.shape[1])[columns]
        rays = np.array(
            [matrix_of(factors, theta, 0 * axes[:1], np.outer(_DISTANCES, a))[0] for a in axes]
        )
        (low, high), variance = ends[:, columns], diagonal_of(factors, theta, axes[:1])
        for wall in _WALLS:
            reach = _DISTANCES[(rays > wall * variance).sum(axis=1).clip(max=len(_DISTANCES) - 1)]
            margin = np.maximum(reach, _LEAST_MARGIN * (high - low))
            box = cls(
                factors, low - margin, high - low + 2 * margin, _candidates(len(columns), most)
            )
            levels = box.log_variances(theta)
            levels = np.round(
                levels - levels.max(), 9
            )  # ties then fall the same way at any variance
            best = np.argsort(-levels, kind="stable")[:most]
            if levels[best[-1]] < _ENOUGH:
                break
        return box._replace(orders=box.orders[best[levels[best] > _NEGLIGIBLE]])

    def functions(self, X: np.ndarray) -> np.ndarray:
        angles = np.pi * np.clip((X[:, columns_of(self.factors)] - self.low) / self.width, 0, 1)
        product = 1.0
        for angle, orders in zip(angles.T, self.orders.T, strict=True):
            product *= np.sin(np.outer(np.arange(orders.max() + 1), angle))[orders]
        return np.transpose(product)

    def log_variances(self, theta: np.ndarray) -> np.ndarray:
        frequencies, columns = np.pi * self.orders / self.width, columns_of(self.factors)
        total = np.full(len(frequencies), np.log(2 / self.width).sum())
        for factor in self.factors:
            own = frequencies[:, np.searchsorted(columns, factor.columns)]
            total += factor.kernel.log_spectrum(factor.own(theta), own)
        return total


class Plane(NamedTuple):
    """A factor of finite rank whose functions have independent weights: levels and slopes."""

    factors: Sequence[Factor]
    anchors: np.ndarray
    size: int  # of θ

    def functions(self, X: np.ndarray) -> np.ndarray:
        return matrix_of(self.factors, np.zeros(self.size), X, self.anchors)

    def log_variances(self, theta: np.ndarray) -> np.ndarray:
        return np.log(diagonal_of(self.factors, theta, self.anchors))

    @property
    def independent(self) -> bool:
        return np.array_equal(self.functions(self.anchors), np.eye(len(self.anchors)))


class Term(NamedTuple):
    """A product of planes and at most one box, which comes last."""

    parts: Sequence[Plane | Box]

    def functions(self, X: np.ndarray) -> np.ndarray:
        return row_products([part.functions(X) for part in self.parts])

    def log_variances(self, theta: np.ndarray) -> np.ndarray:
        return reduce(np.add.outer, (part.log_variances(theta) for part in self.parts)).ravel()

    def remainder(self, theta: np.ndarray, X: np.ndarray, nearest: np.ndarray) -> np.ndarray:
        """The variance that the box loses on the way to `X` from the `nearest` rows in range."""
        box, factors = self.parts[-1], [factor for part in self.parts for factor in part.factors]
        if not isinstance(box, Box):
            return np.zeros(len(X))
        levels = box.log_variances(theta)
        there, within = (
            box.functions(A) ** 2 @ np.exp(levels - levels.max()) for A in (X, nearest)
        )
        return diagonal_of(factors, theta, X) * np.maximum(1.0 - there / within, 0.0)


@cache
def _candidates(n_columns: int, most: int) -> np.ndarray:
    """Spectra fall along each column, so no order can be among the `most` if more lie below it."""
    orders = np.ones((1, 0), dtype=int)
    for _ in range(n_columns):
        counts = most // orders.prod(axis=1)
        last = np.concatenate([np.arange(1, count + 1) for count in counts])
        orders = np.c_[np.repeat(orders, counts, axis=0), last]
    return orders
