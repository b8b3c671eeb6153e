"""A grid's axes. Each is a group of columns, on which it holds and applies covariance matrices."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import fft

from snapgp.kernels.structure import Factor, matrix_of

MAX_POINTS = 2500
_OFF_LATTICE = 1e-6  # of a step


class Points(NamedTuple):
    """Any distinct rows, with a dense matrix."""

    columns: list[int]
    rows: np.ndarray

    @property
    def size(self) -> int:
        return len(self.rows)

    def table(self, factors: Sequence[Factor], theta: np.ndarray) -> np.ndarray:
        return matrix_of(factors, theta, self.rows, self.rows)

    def apply(self, table: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        return vectors @ table


class Lattice(NamedTuple):
    """Even steps along each column. A stationary matrix is Toeplitz, so it is a convolution."""

    columns: list[int]
    shape: tuple[int, ...]
    steps: np.ndarray  # a row for each column, as wide as the table

    @property
    def size(self) -> int:
        return int(np.prod(self.shape, dtype=float))

    @property
    def padded(self) -> list[int]:
        return [fft.next_fast_len(2 * size - 1, real=True) for size in self.shape]

    def table(self, factors: Sequence[Factor], theta: np.ndarray) -> np.ndarray:
        counts = np.meshgrid(*(fft.fftfreq(size, 1 / size) for size in self.padded), indexing="ij")
        lags = np.stack(counts, axis=-1).reshape(-1, len(self.shape)) @ self.steps
        return fft.rfftn(matrix_of(factors, theta, lags[:1], lags).reshape(self.padded)).real

    def apply(self, table: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        spectra = fft.rfftn(vectors.reshape(-1, *self.shape), self.padded)
        spectra *= table
        convolved = fft.irfftn(spectra, self.padded, overwrite_x=True)
        return convolved[:, *map(slice, self.shape)].reshape(vectors.shape)


def find_axis(
    X: np.ndarray, columns: list[int], stationary: bool
) -> tuple[Points | Lattice, np.ndarray] | None:
    """The axis that these columns form, if any, and each row's place on it."""
    places, first, values = np.zeros(len(X), dtype=int), np.zeros(1, dtype=int), []
    for column in columns:
        distinct, codes = np.unique(X[:, column], return_inverse=True)
        values.append(distinct)
        if len(first) <= MAX_POINTS:
            _, first, places, _ = np.unique_all(places * len(distinct) + codes)
        if len(distinct) > MAX_POINTS and not _step(distinct):
            return None
    if len(first) <= MAX_POINTS:
        return Points(columns, X[first]), places
    steps = np.array([_step(distinct) for distinct in values])
    if not (stationary and steps.all()):
        return None
    counts = np.rint((X[:, columns] - [distinct[0] for distinct in values]) / steps)
    shape = counts.max(axis=0) + 1
    if shape.prod() > 2**40:
        return None
    shape = tuple(shape.astype(int).tolist())
    lattice = Lattice(columns, shape, steps[:, None] * np.eye(X.shape[1])[columns])
    return lattice, np.ravel_multi_index(tuple(counts.T.astype(int)), shape)


def _step(values: np.ndarray) -> float:
    """That of a lattice which holds these sorted values, or zero if none does."""
    if len(values) == 1:
        return 1.0
    gaps = np.diff(values)
    counts = np.r_[0, np.rint(gaps / gaps.min()).cumsum()]
    step = (values[-1] - values[0]) / counts[-1]
    return step if abs(values - values[0] - counts * step).max() < _OFF_LATTICE * step else 0.0
