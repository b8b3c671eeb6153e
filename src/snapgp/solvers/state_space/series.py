"""Filtered rows that can grow, and predictions among them.

The state is kept only at the start of each block of rows. A prediction filters and smooths its own
block again, with itself as an unobserved row, so its cost does not depend on the series' length.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from snapgp.backend.growing import appended
from snapgp.solvers.state_space.form import Form
from snapgp.solvers.state_space.sweeps import (
    Blocks,
    Filtered,
    Rows,
    Smoothed,
    refilter,
    run_filter,
    run_smoother,
)

_LONGEST = 1e20  # a gap that outlasts any decay, and whose powers are finite


@dataclass(frozen=True, eq=False)
class Series:
    form: Form
    X: np.ndarray
    times: np.ndarray
    values: np.ndarray  # (N, columns)
    noise: np.ndarray
    states: np.ndarray  # at the start of each block
    state: np.ndarray  # at the last row

    @classmethod
    def empty(cls, form: Form, n_columns: int = 1) -> "Series":
        none, state = np.empty(0), np.zeros((form.size, form.size + n_columns))
        return cls(form, none, none, none, none, none, state)

    @property
    def stride(self) -> int:
        """The rows in a block: enough that the states take less memory than the features."""
        return max(16, 2 * self.form.size)

    def extended(
        self, X: np.ndarray, values: np.ndarray, noise: np.ndarray
    ) -> tuple["Series", Filtered]:
        times = np.ascontiguousarray(X[:, self.form.terms.time])
        gaps = np.diff(times, prepend=self.times[-1] if len(self.times) else times[0])
        starts = np.arange(-len(self.times) % self.stride, len(X), self.stride)
        state, states = self.state.copy(), np.empty((len(starts) + 1, *self.state.shape))
        blocks = Blocks(np.r_[0, starts, len(X)], states, True)
        rows = Rows(gaps, self.form.features(X), values, noise)
        filtered = run_filter(self.form, rows, blocks, state)
        old = (self.X, self.times, self.values, self.noise, self.states)
        a, b, c, d, e = map(appended, old, (X, times, values, noise, states[1:]))
        return Series(self.form, a, b, c, d, e, state), filtered

    def smooth(self) -> Smoothed:
        """All rows. It keeps the states, which predictions among the rows will need."""
        gaps = np.diff(self.times, prepend=self.times[0])
        rows = Rows(gaps, self.form.features(self.X), self.values, self.noise)
        filtered = run_filter(self.form, rows, Blocks.one(len(self.X)), 0.0 * self.state)
        bounds = np.r_[0 : len(self.X) : self.stride, len(self.X)]
        blocks = Blocks(bounds, np.empty(self.states.shape), True)
        smoothed = run_smoother(self.form, filtered, blocks)
        vars(self)["_later_states"] = blocks.states
        return smoothed

    def marginals(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Means (M, columns) and variances."""
        rows, earlier, later, places = self._among(X, between=False)
        filtered = run_filter(self.form, rows, earlier, self.state.copy())
        smoothed = run_smoother(self.form, filtered, later)
        means = filtered.means[places] + smoothed.shifts[places]
        return means, abs(filtered.variances[places] - smoothed.falls[places])

    def covariance(self, X: np.ndarray) -> np.ndarray:
        """The filter carries each row's covariance with the state forward, as it does a mean."""
        rows, earlier, later, places = self._among(X, between=True)
        filtered, size = run_filter(self.form, rows, earlier, self.state.copy()), self.form.size
        order = places.argsort()
        places = places[order]
        carried = filtered.gains[places]
        readers = -run_smoother(self.form, filtered, later, read=True).readings[places]
        readers[:, : rows.features.shape[1]] += rows.features[places]

        lower = np.zeros((len(X), len(X)))
        for q, (start, stop) in enumerate(pairwise([0, *(places + 1)])):
            carrier, zeros = np.eye(size), np.zeros((stop - start, size))
            refilter(self.form, filtered, slice(start, stop), zeros, carrier)
            carried[:q] = carried[:q] @ carrier.T
            lower[q, : q + 1] = carried[: q + 1] @ readers[q]
        ranks = order.argsort()
        return (lower + np.tril(lower, -1).T)[np.ix_(ranks, ranks)]

    @cached_property
    def _later_states(self) -> np.ndarray:
        self.smooth()
        return self._later_states

    def _among(self, X: np.ndarray, between: bool) -> tuple[Rows, Blocks, Blocks, np.ndarray]:
        """The blocks that hold these rows, and perhaps those `between`, with the rows put in."""
        n_rows, n_blocks, stride = len(self.X), len(self.states), self.stride
        order = X[:, self.form.terms.time].argsort(kind="stable")
        following = np.searchsorted(self.times, X[order, self.form.terms.time], "right")
        owners = np.where(following < n_rows, following // stride, n_blocks)  # forecasts come last
        blocks = np.arange(owners[0], owners[-1] + 1) if between else np.unique(owners)
        old = (stride * blocks[:, None] + np.arange(stride)).ravel()
        old = old[old < n_rows]
        slots = np.searchsorted(old, following)
        merged = np.insert(self.X[old], slots, X[order], axis=0)
        times = merged[:, self.form.terms.time]
        starts = np.searchsorted(old, stride * blocks) + np.searchsorted(owners, blocks)
        gaps = np.diff(times, prepend=0.0)
        gaps[starts] = times[starts] - self.times[np.minimum(stride * blocks, n_rows) - 1]
        rows = Rows(
            np.minimum(gaps, _LONGEST),
            self.form.features(merged),
            np.insert(self.values[old], slots, 0.0, axis=0),
            np.insert(self.noise[old], slots, np.inf),
        )

        inner = blocks[blocks < n_blocks]
        earlier, later = np.zeros((2, len(blocks), *self.state.shape))
        earlier[len(inner) :] = self.state
        if len(inner):
            earlier[: len(inner)], later[: len(inner)] = (
                self.states[inner],
                self._later_states[inner],
            )
        bounds, places = np.r_[starts, len(merged)], np.empty_like(order)
        places[order] = slots + np.arange(len(X))
        return rows, Blocks(bounds, earlier, False), Blocks(bounds, later, False), places
