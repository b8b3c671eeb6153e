"""Gaussian noise: inferred, fixed, or known for each row."""

from dataclasses import dataclass

import numpy as np

from snapgp.backend import Array, namespace
from snapgp.likelihoods.base import noise_parameter
from snapgp.parameters import Data, Parameter


@dataclass(frozen=True, eq=False)
class Gaussian:
    """`variance` is in model units: None to infer it, a number, or one number per row."""

    variance: Array = None

    def on(self, data: Data, variance: Array) -> "Gaussian":
        return Gaussian(variance)

    def declare(self, data: Data) -> list[Parameter]:
        if self.variance is not None:
            return []
        return [noise_parameter(data)]

    def variances(self, theta: Array) -> tuple[Array, Array | None]:
        """The noise variance of the rows (..., N or 1), and its derivative in θ (..., 1, 1)."""
        if self.variance is not None:
            return self.variance, None
        variance = namespace(theta).exp(2.0 * theta)
        return variance, 2.0 * variance[..., None]

    def new_rows(self, theta: np.ndarray) -> np.ndarray:
        """The noise variance (draws, 1) of a new row: the median, if each row has its own."""
        if self.variance is None:
            return np.exp(2.0 * theta[:, :1])
        return np.full((len(theta), 1), np.median(self.variance))

    def take(self, rows: Array) -> "Gaussian":
        return Gaussian(self.variance[..., rows]) if getattr(self.variance, "ndim", 0) else self
