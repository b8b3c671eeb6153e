"""Another likelihood on values, and then the signs of derivatives."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import special

from snapgp.likelihoods.base import Likelihood, Pair
from snapgp.likelihoods.classes import Bernoulli, exceeds
from snapgp.likelihoods.quadrature import Terms

SOFTNESS = 0.02  # the slope, in model units, by which a derivative may have the wrong sign


@dataclass
class WithSigns(Likelihood):
    """From row `n_values` on, y is 1 or -1 and f is a derivative in units of `SOFTNESS`."""

    values: Likelihood
    n_values: int

    def __post_init__(self) -> None:
        vars(self).update(wary=self.values.wary, additive=self.values.additive)

    def log_density(self, y: np.ndarray, f: np.ndarray) -> np.ndarray:
        n = self.n_values
        parts = self.values.log_density(y[:n], f[..., :n]), special.log_ndtr(y[n:] * f[..., n:])
        return np.concatenate(parts, axis=-1)

    def expected(self, y: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> Terms:
        n = self.n_values
        signs = Bernoulli().expected(1.0 * (y[n:] > 0), mean[:, n:], variance[:, n:])
        return Terms(*_joined(self.values.expected(y[:n], mean[:, :n], variance[:, :n]), signs))

    def tilted(self, y: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> Terms:
        n = self.n_values
        signs = exceeds(y[n:], mean[:, n:], 1.0 + variance[:, n:])
        return Terms(*_joined(self.values.tilted(y[:n], mean[:, :n], variance[:, :n]), signs))

    def guess(self, y: np.ndarray) -> Pair:
        n = self.n_values
        return _joined(self.values.guess(y[:n]), (y[n:] / SOFTNESS, y[n:] ** 2 * 1e3 / SOFTNESS**2))

    def at(self, values: Mapping[str, Any]) -> Self:
        return replace(self, values=self.values.at(values))


def _joined(first: tuple, second: tuple) -> Any:
    return tuple(np.concatenate(pair, axis=-1) for pair in zip(first, second, strict=True))
