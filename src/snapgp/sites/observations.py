"""A likelihood joined to its observations, as a function of latent values in model units."""

from typing import Any, NamedTuple

import numpy as np

from snapgp.likelihoods import Likelihood
from snapgp.likelihoods.quadrature import Terms

_CHUNK = 2**14  # rows x latent functions that quadrature takes at once


class Observations(NamedTuple):
    """The likelihood sees `offset + scale * f`. Both are (latent functions, rows)."""

    likelihood: Likelihood
    y: np.ndarray
    offset: np.ndarray
    scale: np.ndarray

    def take(self, rows: Any) -> "Observations":
        parts = (part[..., rows] for part in (self.y, self.offset, self.scale))
        return Observations(self.likelihood.take(rows), *parts)

    def log_density(self, f: np.ndarray) -> np.ndarray:
        return self.likelihood.log_density(self.y, self.offset + self.scale * f)

    def guess(self) -> tuple[np.ndarray, np.ndarray]:
        mean, variance = self.likelihood.guess(self.y)
        return (mean - self.offset) / self.scale, variance / self.scale**2

    def average(self, kind: str, mean: np.ndarray, variance: np.ndarray) -> Terms:
        """`kind` is "expected" or "tilted"."""
        size = max(_CHUNK // len(mean), 1)
        if len(self.y) > size:
            chunks = (slice(start, start + size) for start in range(0, len(self.y), size))
            parts = [self.take(c).average(kind, mean[:, c], variance[:, c]) for c in chunks]
            return Terms(*map(np.hstack, zip(*parts, strict=True)))
        normal = self.offset + self.scale * mean, self.scale**2 * variance
        value, slope, curvature = getattr(self.likelihood, kind)(self.y, *normal)
        return Terms(value, slope * self.scale, curvature * self.scale**2)
