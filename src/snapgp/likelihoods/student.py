"""Heavy-tailed noise, under which a few wild values count for little."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from snapgp.likelihoods.base import Additive, setting
from snapgp.likelihoods.quadrature import Terms


@dataclass
class StudentT(Additive):
    """With `dof` degrees of freedom it withstands about one wild row in `dof` + 1."""

    noise_variance: Any = None
    dof: float = setting(4.0)

    rule = "variational"
    wary = True

    def __post_init__(self) -> None:
        if not 2 < self.dof < math.inf:
            raise ValueError(f"dof must be above 2, for a finite variance, not {self.dof!r}.")

    def log_density(self, y: np.ndarray, f: np.ndarray) -> np.ndarray:
        return self._at_distance(np.hypot(y - f, self._width))

    def expected(self, y: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> Terms:
        """Jensen's bound in the squared error. Unlike the expectation, it is never convex."""
        distance = np.hypot(y - mean, np.sqrt(self._width**2 + variance))
        pull = (self.dof + 1) / distance
        return Terms(self._at_distance(distance), pull * ((y - mean) / distance), pull / distance)

    def typical(self, guesses: np.ndarray) -> np.ndarray:
        return guesses[~far_out(guesses)]

    def sample(self, f: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return f + self._width / math.sqrt(self.dof) * rng.standard_t(self.dof, f.shape)

    def _at_distance(self, distance: np.ndarray) -> np.ndarray:
        normaliser = np.log(self._width) + special.betaln(self.dof / 2, 0.5)
        return -(self.dof + 1) * np.log(distance / self._width) - normaliser

    @property
    def _width(self) -> np.ndarray:
        return np.sqrt(self.noise_variance * (self.dof - 2))


def far_out(y: np.ndarray) -> np.ndarray:
    """Which values lie many times further from the median than three quarters of the others."""
    distances = abs(y - np.median(y))
    apart = distances[distances > 0]
    if len(apart) < 3:
        return np.zeros(len(y), dtype=bool)
    return distances > 8 * np.quantile(apart, 0.75, method="lower")
