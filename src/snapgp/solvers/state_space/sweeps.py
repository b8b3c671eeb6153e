"""Passes over rows that are in order of time, as calls to the compiled recursions."""

from types import ModuleType
from typing import NamedTuple

import numpy as np

from snapgp import backend
from snapgp.solvers.state_space.form import Form


def recursions() -> ModuleType:
    backend.require("numba", "series")
    from snapgp.solvers.state_space import recursions

    return recursions


class Rows(NamedTuple):
    gaps: np.ndarray  # since the row before
    features: np.ndarray
    values: np.ndarray  # (N, columns)
    noise: np.ndarray  # infinite for a row that is only predicted


class Blocks(NamedTuple):
    """Runs of rows, with the state at which a pass enters each: to be saved, or to start from."""

    bounds: np.ndarray
    states: np.ndarray
    save: bool

    @classmethod
    def one(cls, n_rows: int) -> "Blocks":
        return cls(np.array([0, n_rows]), np.empty((1, 0, 0)), True)


class Filtered(NamedTuple):
    """Each row given the earlier ones."""

    rows: Rows
    gains: np.ndarray
    means: np.ndarray
    variances: np.ndarray
    innovations: np.ndarray
    precisions: np.ndarray

    @property
    def sound(self) -> bool:
        """Whether the noise outweighed the rounding errors."""
        return bool((self.variances > -0.5 * self.rows.noise).all())

    def evidence(self) -> tuple[float, float]:
        """Its log, and the misfit."""
        misfit = self.innovations[:, 0] ** 2 @ self.precisions
        constant = len(self.precisions) * np.log(2 * np.pi)
        return 0.5 * (np.log(self.precisions).sum() - misfit - constant), misfit


class Smoothed(NamedTuple):
    """What the later rows add."""

    filtered: Filtered
    shifts: np.ndarray
    falls: np.ndarray
    readings: np.ndarray
    traces: np.ndarray

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Of the function at each row, given all."""
        f = self.filtered
        share = f.variances * f.precisions
        rest = 1.0 / (1.0 + f.variances / f.rows.noise)
        means = f.means + share[:, None] * f.innovations + rest[:, None] * self.shifts
        return means, abs(rest * (f.variances - rest * self.falls))

    def solution(self) -> tuple[np.ndarray, np.ndarray]:
        """K⁻¹y and the diagonal of K⁻¹."""
        precisions = self.filtered.precisions
        alpha = (self.filtered.innovations[:, 0] - self.shifts[:, 0]) * precisions
        return alpha, precisions * (1.0 + precisions * self.falls)


def run_filter(form: Form, rows: Rows, blocks: Blocks, state: np.ndarray) -> Filtered:
    """Leaves `state` at the last row."""
    gaps, features, values, noise = (np.require(part, float, ["C", "W"]) for part in rows)
    coefficients = np.zeros((features.shape[1], state.shape[1]))
    coefficients[:, : form.size] = form.coefficients
    results = np.empty((len(gaps), form.size)), np.empty(values.shape), np.empty(len(gaps))
    recursions().forward(
        *form.motion, gaps, features, *blocks, state, coefficients, values, noise, *results
    )
    with np.errstate(all="ignore"):  # an unsound pass is repeated with jitter
        return Filtered(rows, *results, values - results[1], 1.0 / (results[2] + noise))


def refilter(
    form: Form, filtered: Filtered, rows: slice, values: np.ndarray, state: np.ndarray
) -> np.ndarray:
    """The innovations of other `values` on some `rows`. Their `state` has no covariance."""
    gaps, features, _, noise = (part[rows] for part in filtered.rows)
    means, zeros = np.empty(values.shape), np.zeros((features.shape[1], values.shape[1]))
    arrays = (state, zeros, values, noise, filtered.gains[rows], means, filtered.variances[rows])
    recursions().forward(*form.motion, gaps, features, *Blocks.one(len(gaps)), *arrays)
    return np.subtract(values, means, out=means)


def run_smoother(
    form: Form, filtered: Filtered, blocks: Blocks, traced: bool = False, read: bool = False
) -> Smoothed:
    (gaps, features, *_), gains, _, _, innovations, precisions = filtered
    motion = form.extended_motion if traced else form.motion
    state = np.zeros((len(motion.rates), form.size + innovations.shape[1]))
    readings = np.empty((len(gaps), read * form.size))
    traces = np.zeros((features.shape[1], traced * len(state)))
    results = np.empty(innovations.shape), np.empty(len(gaps)), readings, traces
    recursions().backward(
        *motion, gaps, features, *blocks, state, innovations, precisions, gains, *results
    )
    return Smoothed(filtered, *results)


def push(
    form: Form, rows: Rows, slopes: np.ndarray, later: bool, alpha: np.ndarray, out: np.ndarray
) -> None:
    """Adds one triangle's share of (∂K/∂θₚ) α to each column of `out`."""
    features, *entries = np.nonzero(slopes)
    starts = np.searchsorted(features, np.arange(len(slopes) + 1))
    sparse = starts, np.column_stack(entries), slopes[features, *entries]
    recursions().multiply(*form.extended_motion, *rows[:2], later, *sparse, alpha, out)
