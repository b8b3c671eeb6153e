"""Gaussian noise on values of which some are known only as a bound."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from snapgp.likelihoods.base import Additive, log_normal, setting
from snapgp.likelihoods.classes import exceeds
from snapgp.likelihoods.quadrature import Terms


@dataclass
class Censored(Additive):
    """A value at or beyond `lower` or `upper` means "somewhere beyond that limit".

    `fit(censored=...)` marks single rows: 1 for "at least y", -1 for "at most y". Predictions are
    of the value before censoring.
    """

    lower: float = setting(-math.inf)
    upper: float = setting(math.inf)
    noise_variance: Any = None

    reads = "censored"

    def __post_init__(self) -> None:
        if not self.lower < self.upper:
            raise ValueError(f"lower must be below upper, not {self.lower} and {self.upper}.")

    def log_density(self, y: np.ndarray, f: np.ndarray) -> np.ndarray:
        side, error = self._sides(y), f - self.guess(y)[0]
        beyond = special.log_ndtr(side * error / np.sqrt(self.noise_variance))
        return np.where(side, beyond, log_normal(error, self.noise_variance))

    def tilted(self, y: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> Terms:
        side, error = self._sides(y), mean - self.guess(y)[0]
        total = variance + self.noise_variance
        seen = (log_normal(error, total), -error / total, 1 / total)
        pairs = zip(exceeds(side, error, total), seen, strict=True)
        return Terms(*(np.where(side, beyond, exact) for beyond, exact in pairs))

    def guess(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return super().guess(np.clip(y, self.lower, self.upper))

    def sample(self, f: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return f + np.sqrt(self.noise_variance) * rng.standard_normal(f.shape)

    def _sides(self, y: np.ndarray) -> np.ndarray:
        return np.where(y <= self.lower, -1.0, np.where(y >= self.upper, 1.0, self.per_row))
