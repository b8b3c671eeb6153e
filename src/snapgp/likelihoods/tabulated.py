"""Predictions of y from a log density alone, by tabulating it over y and f."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

_POINTS = 1200


class Table(NamedTuple):
    f: np.ndarray
    y: np.ndarray
    cumulative: np.ndarray  # (f, y)
    mean: np.ndarray
    variance: np.ndarray

    @classmethod
    def of(cls, log_density: Callable, seen: np.ndarray, guesses: np.ndarray) -> "Table":
        """The support is the first of a few, suggested by the `seen` y, that holds all the mass."""
        reach = 2 * np.ptp(guesses) + 5.0
        f = np.linspace(guesses.min() - reach, guesses.max() + reach, 2 * _POINTS)
        usual = np.searchsorted(f, np.quantile(guesses, [0.25, 0.5, 0.75]))
        for y, widths in _supports(seen):
            with np.errstate(all="ignore"):
                mass = np.nan_to_num(np.exp(log_density(y, f[:, None])), posinf=0.0) * widths
                total = mass.sum(axis=1)
            if (abs(total[usual] - 1.0) < 0.05).all():
                covered = total > 1e-3
                shares = mass[covered] / total[covered, None]
                mean = shares @ y
                variance = (shares * (y - mean[:, None]) ** 2).sum(axis=1)
                return cls(f[covered], y, shares.cumsum(axis=1), mean, variance)
        raise ValueError(
            "The likelihood's density does not add up to 1 over y, so y cannot be predicted from "
            "it. Include its normalising terms, or give it `moments` and `sample` methods."
        )

    def moments(self, f: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.interp(f, self.f, self.mean), np.interp(f, self.f, self.variance)

    def sample(self, f: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        rows = np.rint(np.interp(f, self.f, np.arange(len(self.f)))).astype(int)
        levels, index = rng.random(f.shape), np.zeros(f.shape, dtype=int)
        for bit in reversed(range(len(self.y).bit_length())):  # a binary search in each row
            trial = np.minimum(index + 2**bit, len(self.y) - 1)
            index = np.where(self.cumulative[rows, trial - 1] < levels, trial, index)
        return self.y[index]


def _supports(seen: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray | float]]:
    low, high = seen.min(), seen.max()
    span = (high - low) or abs(high) or 1.0
    if (seen == np.rint(seen)).all() and span < _POINTS:
        if len(np.unique(seen)) == 2 and high == 1:
            yield np.array([low, high]), 1.0
        yield np.arange(0.0 if low >= 0 else low - 3 * span, high + 3 * span + 20), 1.0
    anywhere = np.linspace(low - 2 * span, high + 2 * span, _POINTS)
    yield anywhere, np.gradient(anywhere)
    if low >= 0 and high > 0:
        positive = np.geomspace(seen[seen > 0].min() / 1e3, 1e2 * high, _POINTS)
        yield positive, np.gradient(positive)
        if high <= 1:
            shares = 1.0 / (1.0 + np.exp(-np.linspace(-14, 14, _POINTS)))
            yield shares, np.gradient(shares)
