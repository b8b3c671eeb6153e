"""The rows of one output."""

from typing import NamedTuple

import numpy as np

from snapgp.backend.growing import appended


class Sample(NamedTuple):
    """The complete rows of one output, in the user's units."""

    X: np.ndarray
    y: np.ndarray
    noise_variance: np.ndarray | None  # known for each row
    rows: np.ndarray  # their positions in what the user passed
    n_dropped: int = 0
    gradients: np.ndarray | None = None  # of y in X, and NaN where not observed
    per_row: np.ndarray | None = None  # what the likelihood needs beside y: exposure or censoring

    def take(self, keep: np.ndarray | slice) -> "Sample":
        return Sample._make(part[keep] if isinstance(part, np.ndarray) else part for part in self)

    def copies(self, noise_variance: float | None) -> np.ndarray | None:
        """For each row, the first row that it copies; None if every row should count.

        If rows with equal inputs never differ in y, they are copies or the function has no noise.
        Either way one says it all, and counting the rest would drive the inferred noise to zero.
        """
        if self.noise_variance is not None:
            exact = self.take(self.noise_variance == 0)
            exact._replace(noise_variance=None).copies(0.0)  # raises if they conflict
            return None
        first = None if noise_variance else _first_occurrences(self.X)
        if first is None:
            return None
        conflicts = np.flatnonzero(self.y != self.y[first])
        if len(conflicts) and noise_variance == 0:
            pair = [first[conflicts[0]], conflicts[0]]
            raise ValueError(
                "Rows {} and {} have the same inputs but different targets ({} and {}), which zero "
                "noise rules out. Let the noise be inferred.".format(
                    *self.rows[pair], *self.y[pair]
                )
            )
        return None if len(conflicts) or self.gradients is not None else first

    def distinct(self, copies: np.ndarray | None) -> "Sample":
        return self if copies is None else self.take(copies == np.arange(len(copies)))

    def extended(self, more: "Sample") -> "Sample":
        noise = self.noise_variance
        if noise is not None:
            own = more.noise_variance
            noise = appended(noise, np.full(len(more.y), np.median(noise)) if own is None else own)
        elif more.noise_variance is not None:
            raise ValueError("The model was fitted without a noise_variance for each row.")
        rows = appended(self.rows, more.rows + len(self.y) + self.n_dropped)
        X, y = appended(self.X, more.X), appended(self.y, more.y)
        gradients = None
        if self.gradients is not None or more.gradients is not None:
            parts = (np.nan * s.X if s.gradients is None else s.gradients for s in (self, more))
            gradients = np.concatenate(list(parts))
        per_row = None if self.per_row is None else np.r_[self.per_row, more.per_row]
        return Sample(X, y, noise, rows, self.n_dropped + more.n_dropped, gradients, per_row)


def _first_occurrences(X: np.ndarray) -> np.ndarray | None:
    """For each row, the first row that equals it; None if all differ."""
    digests = np.add.reduce(X * np.sqrt(np.arange(2.0, X.shape[1] + 2)), axis=1)
    digests.sort()
    if (digests[1:] != digests[:-1]).all():
        return None
    order = np.lexsort(X.T)  # stable, so each run of equal rows starts with the first
    starts = np.r_[True, (X[order[1:]] != X[order[:-1]]).any(axis=1)]
    first = np.empty_like(order)
    first[order] = order[starts][np.cumsum(starts) - 1]
    return None if starts.all() else first
