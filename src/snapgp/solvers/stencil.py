"""Observed derivatives, as central differences of the function.

A difference is linear in the function, so the covariance stays exactly positive semi-definite and
any kernel serves without second derivatives of its own.
"""

from typing import NamedTuple

import numpy as np

_STEP = 1e-3  # of a column's range: the relative error is about (step / length-scale)²


class Stencil(NamedTuple):
    """Each observation is a weighted sum of the function at consecutive points."""

    owners: np.ndarray  # the observation that each point belongs to
    weights: np.ndarray

    @classmethod
    def of(cls, X: np.ndarray, at: np.ndarray, columns: np.ndarray) -> tuple["Stencil", np.ndarray]:
        """For the values at `X`, then derivatives `at` rows along `columns`; also the points."""
        signs = np.tile([1.0, -1.0], len(at))
        shifted = np.repeat(at, 2, axis=0)
        shifted[np.arange(len(signs)), np.repeat(columns, 2)] += _STEP * signs
        owners = np.r_[np.arange(len(X)), len(X) + np.arange(len(signs)) // 2]
        return cls(owners, np.r_[np.ones(len(X)), signs / (2 * _STEP)]), np.r_[X, shifted]

    def observe(self, matrix: np.ndarray) -> np.ndarray:
        """From (..., points, K) to (..., observations, K)."""
        starts = np.flatnonzero(np.diff(self.owners, prepend=-1))
        return np.add.reduceat(self.weights[:, None] * matrix, starts, axis=-2)

    def spread(self, matrix: np.ndarray) -> np.ndarray:
        """The transpose of `observe`."""
        return self.weights[:, None] * matrix[..., self.owners, :]


class Direct(NamedTuple):
    """Each observation is the function's value at one point."""

    def observe(self, matrix: np.ndarray) -> np.ndarray:
        return matrix

    def spread(self, matrix: np.ndarray) -> np.ndarray:
        return matrix
