"""A kernel as a sum of terms: each is a covariance in time, times one that ignores the lag."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from snapgp import backend
from snapgp.kernels import Kernel
from snapgp.kernels.structure import (
    Factor,
    Modes,
    columns_of,
    diagonal_of,
    entries_of,
    matrix_of,
    sum_of_products,
)
from snapgp.solvers.lowrank import inducing_factor
from snapgp.solvers.structured import row_products

MAX_STATIONS = 500
_STEADY = Modes.decaying(0.0, np.ones(1))
_NEGLIGIBLE = 1e-9  # a mode's share of its factor's variance


class Static(NamedTuple):
    """A product of factors, by its values at a few rows from which the rest are interpolated.

    Those rows span a kernel of finite rank, or else are the distinct training rows: the stations.
    """

    factors: Sequence[Factor]
    anchors: np.ndarray
    finite: bool

    def matrix(self, theta: np.ndarray, A: np.ndarray, B: np.ndarray) -> np.ndarray:
        return matrix_of(self.factors, theta, A, B)

    def weights(self, theta: np.ndarray, X: np.ndarray) -> np.ndarray:
        """Of the anchors, for each row. At training rows they do not depend on θ."""
        weights = self.matches(X).astype(float)
        between = ~weights.any(axis=1)
        if between.any():
            theta = 0.0 * theta if self.finite else theta
            covariance = self.matrix(theta, self.anchors, self.anchors)
            factor = inducing_factor(covariance, 0.0 if self.finite else 1e-10)
            whitened = backend.solve_lower(factor, self.matrix(theta, self.anchors, X[between]).T)
            weights[between] = backend.solve_upper(factor, whitened)
        return weights

    def matches(self, X: np.ndarray) -> np.ndarray:
        same = (X[:, [column]] == self.anchors[:, column] for column in columns_of(self.factors))
        return reduce(np.logical_and, same)


class Term(NamedTuple):
    temporal: Sequence[Factor]
    statics: Sequence[Static]

    @property
    def entries(self) -> list[int]:
        return entries_of([*self.temporal, *(f for s in self.statics for f in s.factors)])

    def modes(self, theta: np.ndarray, like: np.ndarray) -> Modes:
        """Those that matter at the θ `like`."""
        each = []
        for factor in self.temporal:
            sizes = abs(_modes(factor, like).polynomials[:, 0])
            each.append(_modes(factor, theta).take(sizes > _NEGLIGIBLE * sizes.sum()))
        return reduce(Modes.times, each) if each else _STEADY

    def covariance(self, theta: np.ndarray) -> np.ndarray:
        """Between the static anchors."""
        matrices = (s.matrix(theta, s.anchors, s.anchors) for s in self.statics)
        return reduce(np.kron, matrices, np.ones((1, 1)))

    def unexplained(self, theta: np.ndarray, X: np.ndarray, joint: bool) -> np.ndarray:
        """The static variances, or covariances, that new stations do not share with the old."""
        if all(static.finite for static in self.statics):
            return np.zeros(())
        factors = [factor for static in self.statics for factor in static.factors]
        weights = row_products([static.weights(theta, X) for static in self.statics])
        shared = weights @ self.covariance(theta)
        if joint:
            return matrix_of(factors, theta, X, X) - shared @ weights.T
        return diagonal_of(factors, theta, X) - np.vecdot(shared, weights)


class Terms(NamedTuple):
    time: int  # the column
    correlated: Sequence[Term]
    white: Sequence[Sequence[Factor]]

    @classmethod
    def of(cls, kernel: Kernel, X: np.ndarray, time: int) -> "Terms":
        products = sum_of_products(kernel, X.shape[1])
        white = [p for p in products if any(factor.kernel.white for factor in p)]
        terms = [_term(p, X, time) for p in products if not any(f.kernel.white for f in p)]
        return cls(time, terms, white)

    def knows(self, X: np.ndarray) -> bool:
        """Whether these rows are all at known stations."""
        statics = (static for term in self.correlated for static in term.statics)
        return all(static.finite or static.matches(X).any(axis=1).all() for static in statics)

    def white_variances(self, theta: np.ndarray, X: np.ndarray) -> np.ndarray:
        return np.asarray(sum(diagonal_of(p, theta, X) for p in self.white))


def _term(factors: list[Factor], X: np.ndarray, time: int) -> Term:
    temporal, statics, spatial = [], [], []
    for factor in factors:
        if (anchors := factor.span(X.shape[1])) is not None:
            statics.append(Static([factor], anchors, True))
        elif time not in factor.columns:
            spatial.append(factor)
        elif factor.columns == [time] and factor.kernel.modes(np.zeros(factor.kernel.size)):
            temporal.append(factor)
        else:
            raise ValueError(
                f"solver='state-space' needs each factor that reads the time to be a Matérn, SE, "
                f"periodic or cosine kernel on that column alone, not {factor.kernel.show(False)} "
                f"on {len(factor.columns)} column(s). Choose columns with .on(...)."
            )
    if spatial:
        statics.append(Static(spatial, _stations(X, columns_of(spatial)), False))
    return Term(temporal, statics)


def _stations(X: np.ndarray, columns: list[int]) -> np.ndarray:
    for rows in (X[: 4 * MAX_STATIONS], X):  # the first refuses scattered rows quickly
        first = np.unique(rows[:, columns], axis=0, return_index=True)[1]
        if len(first) > MAX_STATIONS:
            raise ValueError(
                f"solver='state-space' needs the columns other than time to take at most "
                f"{MAX_STATIONS} distinct values together."
            )
    return X[first]


def _modes(factor: Factor, theta: np.ndarray) -> Modes:
    modes = factor.kernel.modes(factor.own(theta))
    assert modes is not None
    return modes
