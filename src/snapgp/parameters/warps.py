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


def _finite(exponent: np.ndarray) -> np.ndarray:
    return np.clip(exponent, -100.0, 100.0)
