"""Model units: each column centred with range one, and the target standardised."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas

from snapgp.backend import Array
from snapgp.tables import Column

_ROUNDING = 4 * np.finfo(float).eps  # a smaller relative spread is no spread


class Scaling(NamedTuple):
    x_offset: np.ndarray
    x_scale: np.ndarray
    constant: np.ndarray  # which columns never vary
    y_offset: float = 0.0
    y_scale: float = 1.0

    @classmethod
    def identity(cls, width: int) -> "Scaling":
        return cls(np.zeros(width), np.ones(width), np.zeros(width, dtype=bool))

    @classmethod
    def learn(
        cls, X: np.ndarray, y: np.ndarray, columns: Sequence[Column], center: bool = True
    ) -> "Scaling":
        low, high = np.minimum.reduce(X), np.maximum.reduce(X)
        offset, span = 0.5 * low + 0.5 * high, high - low
        constant = span <= _ROUNDING * abs(offset)
        if constant.any():
            span[constant] = np.where(offset == 0, 1.0, abs(offset))[constant]
        for index, column in enumerate(columns):
            if column.kind == "category":
                offset[index], span[index] = 0.0, 1.0
        location, scale = _location_and_scale(y, center)
        if not 1e-140 < scale < 1e140:
            raise ValueError(f"y has a spread of {scale:.1e}, too extreme to square. Rescale it.")
        return cls(offset, span, constant, location, scale)

    @property
    def y_variance(self) -> float:
        return self.y_scale * self.y_scale

    def inputs(self, X: np.ndarray) -> np.ndarray:
        return (X - self.x_offset) / self.x_scale

    def targets(self, y: Array) -> Array:
        return (y - self.y_offset) / self.y_scale

    def outputs(self, values: Array) -> Array:
        return self.y_offset + self.y_scale * values


class Data(NamedTuple):
    """Training data in model units. `X` and `y` may carry leading batch axes."""

    X: Array
    y: Array
    scaling: Scaling
    columns: Sequence[Column]

    @classmethod
    def unscaled(cls, X: Array, y: Array) -> "Data":
        width = X.shape[-1]
        return cls(X, y, Scaling.identity(width), [Column(index) for index in range(width)])

    def select(self, columns: list[int]) -> "Data":
        offset, scale, constant, *target = self.scaling
        scaling = Scaling(offset[columns], scale[columns], constant[columns], *target)
        return Data(self.X[..., columns], self.y, scaling, [self.columns[i] for i in columns])


def is_constant(y: np.ndarray) -> bool:
    low, high = np.minimum.reduce(y), np.maximum.reduce(y)
    return bool(high - low <= _ROUNDING * abs(high))


def _location_and_scale(y: np.ndarray, center: bool) -> tuple[float, float]:
    if is_constant(y):
        return float(y[0]) if center else 0.0, abs(float(y[0])) or 1.0
    location = float(np.add.reduce(y)) / len(y) if center else 0.0
    return location, blas.dnrm2(y - location) / math.sqrt(len(y))  # cannot overflow
