"""Mean functions. Their coefficients are integrated out, so they add to the covariance."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from snapgp.backend import Array, namespace

_SLOPE_VARIANCE = 9.0  # in model units: a slope that explains all of y is about 3.5


@dataclass(frozen=True)
class Mean:
    """The base class is the zero mean."""

    centers_y = False
    even = True  # the same prior at every row

    def given(self, X: np.ndarray) -> np.ndarray:
        """The part that is known, with `X` and the result in the user's units."""
        return np.zeros(len(X))

    def basis(self, A: np.ndarray) -> np.ndarray:
        """Functions with standard normal coefficients, of which the methods below are shortcuts."""
        return A[:, :0]

    def covariance(self, A: Array, B: Array) -> Array:
        return 0.0

    def variance(self, A: Array) -> Array:
        return 0.0

    def pullback(self, A: Array, weight: Array) -> Array:
        """As `Kernel.pullback`."""
        return 0.0


@dataclass(frozen=True)
class Zero(Mean):
    """Far from the data, predictions return to zero in the user's units."""


@dataclass(frozen=True)
class Constant(Mean):
    """An unknown level, a priori normal with the mean and variance of y."""

    centers_y = True

    def basis(self, A: np.ndarray) -> np.ndarray:
        return np.ones((len(A), 1))

    def covariance(self, A: Array, B: Array) -> Array:
        return 1.0

    def variance(self, A: Array) -> Array:
        return 1.0


@dataclass(frozen=True)
class Linear(Mean):
    """An unknown level, and an unknown slope along each column."""

    centers_y = True
    even = False

    def basis(self, A: np.ndarray) -> np.ndarray:
        return np.c_[np.ones(len(A)), _SLOPE_VARIANCE**0.5 * A]

    def covariance(self, A: Array, B: Array) -> Array:
        return 1.0 + (_SLOPE_VARIANCE * A) @ B.mT

    def variance(self, A: Array) -> Array:
        return 1.0 + _SLOPE_VARIANCE * namespace(A).vecdot(A, A)

    def pullback(self, A: Array, weight: Array) -> Array:
        return _SLOPE_VARIANCE * weight.mT @ A


@dataclass(frozen=True)
class Levels(Mean):
    """An unknown level for each of `count` outputs, which the last column numbers."""

    count: int

    centers_y = True

    def basis(self, A: np.ndarray) -> np.ndarray:
        return 1.0 * (A[:, -1:].round() == np.arange(self.count))

    def covariance(self, A: Array, B: Array) -> Array:
        return A[..., :, None, -1].round() == B[..., None, :, -1].round()

    def variance(self, A: Array) -> Array:
        return 1.0


@dataclass(frozen=True)
class Given(Mean):
    """A known `function` from a float matrix of rows to one value each."""

    function: Callable[[np.ndarray], np.ndarray]

    def given(self, X: np.ndarray) -> np.ndarray:
        values = np.asarray(self.function(X.copy()), dtype=float)
        if values.size not in (1, len(X)) or not np.isfinite(values).all():
            raise ValueError(f"The mean function must give {len(X)} finite values, one per row.")
        return np.broadcast_to(values.ravel(), len(X))


_NAMED = {"zero": Zero(), "constant": Constant(), "linear": Linear()}


def as_mean(mean: str | Mean | Callable[[np.ndarray], np.ndarray]) -> Mean:
    if isinstance(mean, Mean):
        return mean
    if callable(mean):
        return Given(mean)
    if isinstance(mean, str) and mean in _NAMED:
        return _NAMED[mean]
    raise ValueError(f"mean must be one of {list(_NAMED)} or a function, not {mean!r}.")
