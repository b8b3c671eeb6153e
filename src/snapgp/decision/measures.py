"""What an integral is taken over, and the integrals of the squared exponential kernel over it.

Both are probability measures in coordinates of order one, in which the kernel is separable.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import special, stats

_GAUSSIAN_WIDTH = 6.0  # standard deviations per unit


class Box(NamedTuple):
    low: np.ndarray
    high: np.ndarray

    @property
    def mass(self) -> float:
        return float(np.prod(self.high - self.low))

    def points(self, unit: np.ndarray) -> np.ndarray:
        return self.low + unit * (self.high - self.low)

    def spread(self, uniform: np.ndarray) -> np.ndarray:
        return uniform

    def log_density(self, unit: np.ndarray) -> np.ndarray:
        return np.where(((unit >= 0) & (unit <= 1)).all(axis=-1), 0.0, -np.inf)

    def kernel_mean(self, lengthscales: np.ndarray, unit: np.ndarray) -> np.ndarray:
        ends = special.erf(np.array([1 - unit, unit]) / (2**0.5 * lengthscales))
        return ((np.pi / 2) ** 0.5 * lengthscales * ends.sum(axis=0)).prod(axis=-1)

    def kernel_total(self, lengthscales: np.ndarray) -> float:
        a = 1 / (2**0.5 * lengthscales)
        return float((np.pi**0.5 * special.erf(a) / a + np.expm1(-a * a) / (a * a)).prod())


class Gaussian(NamedTuple):
    mean: np.ndarray
    root: np.ndarray  # of the covariance

    @property
    def mass(self) -> float:
        return 1.0

    def points(self, unit: np.ndarray) -> np.ndarray:
        return self.mean + _GAUSSIAN_WIDTH * (unit - 0.5) @ self.root.T

    def spread(self, uniform: np.ndarray) -> np.ndarray:
        """Somewhat wider than the measure, since the best nodes reach into its tails."""
        return 0.5 + 1.5 * special.ndtri(0.001 + 0.998 * uniform) / _GAUSSIAN_WIDTH

    def log_density(self, unit: np.ndarray) -> np.ndarray:
        return stats.norm.logpdf(unit, 0.5, 1 / _GAUSSIAN_WIDTH).sum(axis=-1)

    def kernel_mean(self, lengthscales: np.ndarray, unit: np.ndarray) -> np.ndarray:
        total = lengthscales**2 + _GAUSSIAN_WIDTH**-2
        return (lengthscales / total**0.5 * np.exp(-0.5 * (unit - 0.5) ** 2 / total)).prod(axis=-1)

    def kernel_total(self, lengthscales: np.ndarray) -> float:
        return float((lengthscales / (lengthscales**2 + 2 * _GAUSSIAN_WIDTH**-2) ** 0.5).prod())


Measure = Box | Gaussian


def as_measure(bounds: Any, gaussian: Any) -> Measure:
    if (bounds is None) == (gaussian is None):
        raise ValueError("Give either bounds or gaussian=(mean, covariance).")
    if gaussian is None:
        limits = np.array(bounds, dtype=float)
        if (
            limits.shape[1:] != (2,)
            or not np.isfinite(limits).all()
            or (np.diff(limits) <= 0).any()
        ):
            raise ValueError(
                f"bounds must be a list of finite (low, high) with low < high: {bounds}."
            )
        return Box(*limits.T)
    mean, covariance = (
        np.atleast_1d(gaussian[0]).astype(float),
        np.asarray(gaussian[1], dtype=float),
    )
    covariance = covariance if covariance.ndim == 2 else covariance * np.eye(len(mean))
    if covariance.shape != 2 * mean.shape or not np.linalg.eigvalsh(covariance).min() > 0:
        raise ValueError("gaussian needs a mean, and a positive definite covariance of its size.")
    return Gaussian(mean, np.linalg.cholesky(covariance))
