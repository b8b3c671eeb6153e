"""Counts whose mean is exp(f) times each row's exposure."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from snapgp.likelihoods.base import Likelihood, Pair, refuse
from snapgp.likelihoods.quadrature import Terms
from snapgp.tables import Sample


@dataclass
class Poisson(Likelihood):
    rule = "variational"
    reads = "exposure"
    per_row = np.ones(())

    def log_density(self, y: np.ndarray, f: np.ndarray) -> np.ndarray:
        return y * (f + np.log(self.per_row)) - self._rate(f) - special.gammaln(y + 1)

    def expected(self, y: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> Terms:
        rate = self._rate(mean + variance / 2)
        return Terms(self.log_density(y, mean) + self._rate(mean) - rate, y - rate, rate)

    def guess(self, y: np.ndarray) -> Pair:
        return np.log((y + 0.5) / self.per_row), 1 / (y + 0.5) + self._excess

    def moments(self, f: np.ndarray) -> Pair:
        rate = self._rate(f)
        return rate, rate + self._excess * rate**2

    def predict(self, mean: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, ...]:
        rate = self._rate(mean + variance / 2)
        spread = rate**2 * np.expm1(np.minimum(variance, 200.0))
        return rate, spread, rate + self._excess * (rate**2 + spread)

    def sample(self, f: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return 1.0 * rng.poisson(np.minimum(self._rate(f), 1e18))

    def check(self, sample: Sample) -> None:
        refuse(sample, (sample.y < 0) | (sample.y != np.rint(sample.y)), "is not a count")

    def _rate(self, f: np.ndarray) -> np.ndarray:
        return self.per_row * np.exp(np.minimum(f, 100.0))

    @property
    def _excess(self) -> float:
        """The variance beyond the mean, over the mean squared."""
        return 0.0


@dataclass
class NegativeBinomial(Poisson):
    """Counts of variance mean + mean² / `concentration`."""

    concentration: float | None = None

    rule = "ep"
    expected = Likelihood.expected

    def log_density(self, y: np.ndarray, f: np.ndarray) -> np.ndarray:
        r = 1 / self._excess
        odds = f + np.log(self.per_row / r)
        ways = -special.betaln(r, y + 1) - np.log(y + r)
        return ways + y * odds - (y + r) * np.logaddexp(0.0, odds)

    def sample(self, f: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        gains = rng.gamma(1 / self._excess, self._excess, f.shape)
        return super().sample(f + np.log(gains + 1e-300), rng)

    @property
    def _excess(self) -> float:
        return 1 / vars(self)["concentration"]
