"""What a kernel can say of its structure, so that solvers need not know its class."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from snapgp.backend import Array

if TYPE_CHECKING:
    from snapgp.kernels.base import Kernel

ZERO = -1  # as an entry of θ: a factor's log variance, when another factor carries the real one


class Factor(NamedTuple):
    """A kernel that is no sum or product, with its place in the whole expression."""

    kernel: "Kernel"
    entries: list[int]  # of the whole θ
    columns: list[int]

    def own(self, theta: np.ndarray) -> np.ndarray:
        return np.append(theta, 0.0)[self.entries]

    def span(self, width: int) -> np.ndarray | None:
        """As `Kernel.span`, in rows of the whole table."""
        own = self.kernel.span(len(self.columns))
        return None if own is None else own @ np.eye(width)[self.columns]


def sum_of_products(kernel: "Kernel", width: int) -> list[list[Factor]]:
    return kernel.products(list(range(kernel.size)), list(range(width)))


def columns_of(factors: Sequence[Factor]) -> list[int]:
    return sorted({column for factor in factors for column in factor.columns})


def matrix_of(factors: Sequence[Factor], theta: np.ndarray, A: np.ndarray, B: np.ndarray) -> Array:
    """Of their product."""
    each = [f.kernel.matrix(f.own(theta), A[:, f.columns], B[:, f.columns]) for f in factors]
    return reduce(np.multiply, each or [np.ones((len(A), len(B)))])


def diagonal_of(factors: Sequence[Factor], theta: np.ndarray, A: np.ndarray) -> Array:
    return math.prod(f.kernel.diagonal(f.own(theta), A[:, f.columns]) for f in factors)


def entries_of(factors: Sequence[Factor]) -> list[int]:
    return sorted({entry for factor in factors for entry in factor.entries} - {ZERO})


class Modes(NamedTuple):
    """The covariance at a lag τ ≥ 0, as the real part of Σ polynomial(τ) exp(-rate τ).

    These are exactly the covariances of processes with a finite state.
    """

    rates: np.ndarray  # complex: the decay, and the angular frequency
    polynomials: np.ndarray  # a row for each mode, the constant first
    waves: np.ndarray  # which modes oscillate; the others are real at every θ
    exact: bool = True

    @classmethod
    def decaying(cls, rate: float, polynomial: np.ndarray) -> "Modes":
        return cls(np.array([rate + 0j]), np.array([polynomial], complex), np.array([False]))

    def take(self, modes: np.ndarray) -> "Modes":
        return Modes(self.rates[modes], self.polynomials[modes], self.waves[modes], self.exact)

    def at(self, lags: Array) -> np.ndarray:
        pairs = zip(self.rates, self.polynomials, strict=True)
        return np.real(sum(np.polyval(p[::-1], lags) * np.exp(-rate * lags) for rate, p in pairs))

    def times(self, other: "Modes") -> "Modes":
        """The product of two waves has their sum and their difference as frequencies."""
        a, b = np.indices((len(self.rates), len(other.rates))).reshape(2, -1)
        both = self.waves[a] & other.waves[b]
        rates = np.r_[other.rates[b], other.rates[b[both]].conj()]
        right = np.r_[other.polynomials[b], other.polynomials[b[both]].conj()]
        share = np.where(np.r_[both, both[both]], 0.5, 1.0)[:, None]
        a, b = np.r_[a, a[both]], np.r_[b, b[both]]
        order = right.shape[1]
        polynomials = np.zeros((len(a), self.polynomials.shape[1] + order - 1), complex)
        for power, left in enumerate((share * self.polynomials[a]).T):
            polynomials[:, power : power + order] += left[:, None] * right
        waves = self.waves[a] | other.waves[b]
        return Modes(self.rates[a] + rates, polynomials, waves, self.exact and other.exact)
