"""Sites by their natural parameters, in which updates are averaged."""

from typing import NamedTuple

import numpy as np

from snapgp import backend
from snapgp.solvers import Sites

# Where a likelihood is convex in f its site keeps its pull but almost no precision, so every solver
# sees positive variances. Below the lower limit the marginals would lose their digits.
LEAST_PRECISION, MOST_PRECISION = 1e-7, 0.5 / backend.FLOOR


class Natural(NamedTuple):
    """Each is (latent functions, rows)."""

    shift: np.ndarray
    precision: np.ndarray

    @classmethod
    def pulling(cls, at: np.ndarray, slope: np.ndarray, precision: np.ndarray) -> "Natural":
        """Sites whose log has this `slope` at these values."""
        precision = limited(precision)
        return cls(slope + precision * at, precision)

    @property
    def values(self) -> np.ndarray:
        return self.shift / self.precision

    def slope(self, at: np.ndarray) -> np.ndarray:
        return self.shift - self.precision * at

    def each(self) -> list[Sites]:
        return list(map(Sites, self.values, 1.0 / self.precision - backend.FLOOR))


def limited(precision: np.ndarray) -> np.ndarray:
    return np.minimum(np.maximum(precision, LEAST_PRECISION), MOST_PRECISION)
