"""Monotone maps of the target, under which a GP may fit it better."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Warp:
    """The base class is the identity."""

    def forward(self, y: np.ndarray) -> np.ndarray:
        return y

    def inverse(self, z: np.ndarray) -> np.ndarray:
        return z

    def log_slope(self, y: np.ndarray) -> np.ndarray:
        return np.zeros_like(y)

    def mean(self, mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
        """The mean of y, given the moments of a normal z."""
        return mean

    def covariance(self, first: tuple, second: tuple, covariance: np.ndarray) -> np.ndarray:
        """Of two values of y, given the mean and variance of each z, and their covariance."""
        return covariance

    def slopes(
        self, mean: np.ndarray, variance: np.ndarray, d_mean: np.ndarray, d_variance: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """How the mean and variance of y change, given how those of z do."""
        return d_mean, d_variance


@dataclass(frozen=True)
class SoftLog(Warp):
    """z = asinh((y - pivot) / softness): a logarithm away from the pivot, but defined for all y."""

    pivot: float
    softness: float

    def forward(self, y: np.ndarray) -> np.ndarray:
        return np.arcsinh((y - self.pivot) / self.softness)

    def inverse(self, z: np.ndarray) -> np.ndarray:
        return self.pivot + self.softness * np.sinh(_finite(z))

    def log_slope(self, y: np.ndarray) -> np.ndarray:
        return -np.log(np.hypot(y - self.pivot, self.softness))

    def mean(self, mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
        return self.pivot + self.softness * np.sinh(_finite(mean)) * np.exp(_finite(variance) / 2)

    def covariance(self, first: tuple, second: tuple, covariance: np.ndarray) -> np.ndarray:
        (a, a_variance), (b, b_variance) = map(_finite, first), map(_finite, second)
        covariance = _finite(covariance)
        even = np.sinh(a) * np.sinh(b) * 2 * np.sinh(covariance / 2) ** 2
        odd = np.cosh(a) * np.cosh(b) * np.sinh(covariance)
        return self.softness**2 * np.exp((a_variance + b_variance) / 2) * (even + odd)

    def slopes(
        self, mean: np.ndarray, variance: np.ndarray, d_mean: np.ndarray, d_variance: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        mean, growth = _finite(mean), np.exp(_finite(variance))
        first = growth**0.5 * (np.cosh(mean) * d_mean + 0.5 * np.sinh(mean) * d_variance)
        through_mean = np.sinh(2 * mean) * (growth - 1) * d_mean
        through_variance = (np.cosh(2 * mean) * growth - np.sinh(mean) ** 2) * d_variance
        return self.softness * first, self.softness**2 * growth * (through_mean + through_variance)


def _finite(exponent: np.ndarray) -> np.ndarray:
    return np.clip(exponent, -100.0, 100.0)
