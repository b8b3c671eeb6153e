"""Rows as the layers read them, and the amortized shallow fit that the layers start from."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from snapgp import backend
from snapgp.estimators.functions import infer
from snapgp.kernels import Kernel
from snapgp.parameters import Scaling
from snapgp.solvers.points import choose_rows
from snapgp.storage.codec import register_deep
from snapgp.tables import BadValueError, Column

_SHALLOW_ROWS = 500


@register_deep
class Reader(NamedTuple):
    """Categories become one column for each level, and every column gets the same spread.

    That spread is a uniform column's in model units, which the default priors suit.
    """

    columns: Sequence[Column]
    scaling: Scaling

    @classmethod
    def learn(cls, X: np.ndarray, columns: Sequence[Column]) -> "Reader":
        X = _one_hot(X, columns)
        scaling = Scaling.learn(X, np.zeros(1), ())
        unit = scaling.inputs(X)
        offset = scaling.x_offset + scaling.x_scale * unit.mean(axis=0)
        scale = scaling.x_scale * np.where(scaling.constant, 1.0, 12**0.5 * unit.std(axis=0))
        return cls(columns, scaling._replace(x_offset=offset, x_scale=scale))

    def __call__(self, X: np.ndarray) -> np.ndarray:
        return self.scaling.inputs(_one_hot(X, self.columns))


def inducing_points(kernel: Kernel, theta: np.ndarray, X: np.ndarray, most: int) -> np.ndarray:
    size = min(most, len(X))
    backend.check_memory(size**2, f"A layer of {size:,} inducing points", "Ask for fewer.", 40)
    return X[choose_rows(kernel, theta, X, most)]


def units_of(Y: np.ndarray) -> np.ndarray:
    """The mean and the spread of each column, without its NaNs, as (2, columns)."""
    return np.array([Scaling.learn(np.zeros((1, 1)), y[~np.isnan(y)], ())[3:] for y in Y.T]).T


def shallow_theta(
    kernel: str, X: np.ndarray, y: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The log length-scales, signal sd and noise sd of a plain GP on some of the rows."""
    rows = rng.permutation(np.flatnonzero(~np.isnan(y)))[:_SHALLOW_ROWS]
    mode = infer(X[rows], y[rows], kernel, "map", mean="zero", normalize=False).mode
    variances = [mode["signal_variance"], mode["noise_variance"]]
    return np.r_[np.log(mode["lengthscale"]), 0.5 * np.log(variances)]


def _one_hot(X: np.ndarray, columns: Sequence[Column]) -> np.ndarray:
    parts = []
    for column, values in zip(columns, X.T, strict=True):
        if column.kind == "category":
            if (unseen := values >= len(column.levels)).any():
                problem = "A level that was not in the training rows"
                raise BadValueError(problem, unseen.argmax(), f"column {column.name!r}")
            values = 1.0 * (values[:, None] == np.arange(len(column.levels)))
        parts.append(values)
    return np.column_stack(parts)
