"""The state-space form of a kernel and a mean at one θ.

For a row x and one x′ that is τ earlier, the covariance is Σ φₐ(x) τᵏ exp(-rateₐ τ) Cₖₐᵦ φᵦ(x′).
The features φ take in all that does not decay: waves, stations, slopes and the mean. The state has
an entry for each feature a and power k, so time only shifts polynomials and shrinks them.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from snapgp.kernels.base import STEP
from snapgp.kernels.structure import Modes
from snapgp.means import Mean
from snapgp.solvers.state_space.terms import Terms
from snapgp.solvers.structured import row_products


class Motion(NamedTuple):
    """How the state moves over a gap."""

    rates: np.ndarray
    twins: np.ndarray  # the first entry with the same rate, which saves exponentials
    shears: (
        np.ndarray
    )  # (low, high, count): in turn, add the gap times one run of entries to another


class Form:
    def __init__(self, terms: Terms, mean: Mean, theta: np.ndarray, width: int) -> None:
        self.terms, self.mean, self.theta = terms, mean, theta
        self.modes = [term.modes(theta, theta) for term in terms.correlated]
        self.n_mean = mean.basis(np.zeros((1, width))).shape[1]
        rates, orders, self.places = [0.0] * self.n_mean, [1] * self.n_mean, []
        for term, modes in zip(terms.correlated, self.modes, strict=True):
            copies = int(np.prod([len(static.anchors) for static in term.statics]))
            own = np.repeat(np.r_[modes.rates, modes.rates[modes.waves]].real, copies).tolist()
            self.places.append(slice(len(rates), len(rates) + len(own)))
            rates += own
            orders += [modes.polynomials.shape[1]] * len(own)
        if not rates:  # white noise alone
            raise ValueError("solver='state-space' needs a kernel that links rows.")
        self.rates, self.orders = np.array(rates), np.array(orders)
        self.size = sum(orders)

    @cached_property
    def states(self) -> np.ndarray:
        """The power and feature of each entry. After `size` come those that derivatives need."""
        moving = np.zeros(len(self.rates), bool)
        for term, place in zip(self.terms.correlated, self.places, strict=True):
            moving[place] = bool(term.temporal)
        own = np.nonzero(np.arange(self.orders.max())[:, None] < self.orders)
        return np.c_[np.array(own), np.array([self.orders[moving], np.flatnonzero(moving)])]

    @cached_property
    def motion(self) -> Motion:
        return self._motion(self.size)

    @cached_property
    def extended_motion(self) -> Motion:
        return self._motion(self.states.shape[1])

    @cached_property
    def coefficients(self) -> np.ndarray:
        """(features, size): a row's features times these are its covariances with the state."""
        table = self._table()
        table[0, : self.n_mean, : self.n_mean] = np.eye(self.n_mean)
        for index, place in enumerate(self.places):
            block = self._block(index, self.theta)
            table[: len(block), place, place] = block
        return table[*self.states[:, : self.size]].T

    def slopes(self) -> tuple[np.ndarray, np.ndarray]:
        """Of the coefficients, as (features, entries, P); and the same with time reversed."""
        table, steps = self._table(len(self.theta)), STEP * np.eye(len(self.theta))
        for index, place in enumerate(self.places):
            for p in self.terms.correlated[index].entries:
                high, low = (self._block(index, self.theta + h) for h in (steps[p], -steps[p]))
                table[: len(high), place, place, p] = (high - low) / (2 * STEP)
        powers, features = self.states
        return table[powers, features].swapaxes(0, 1), table[powers, :, features].swapaxes(0, 1)

    def features(self, X: np.ndarray) -> np.ndarray:
        features = np.ones((len(X), len(self.rates)))
        features[:, : self.n_mean] = self.mean.basis(X)
        for term, modes, place in zip(self.terms.correlated, self.modes, self.places, strict=True):
            parts = [static.weights(self.theta, X) for static in term.statics]
            if modes.waves.any():
                angles = X[:, [self.terms.time]] * modes.rates.imag
                parts.insert(0, np.hstack([np.cos(angles), np.sin(angles[:, modes.waves])]))
            if parts:
                features[:, place] = row_products(parts)
        return features

    def unexplained(self, X: np.ndarray, joint: bool = False) -> np.ndarray:
        """The variances, or covariances, of what is independent of the state."""
        times = X[:, self.terms.time]
        total = self.terms.white_variances(self.theta, X)
        total = np.diag(total + 0.0 * times) if joint else total
        for term, modes in zip(self.terms.correlated, self.modes, strict=True):
            if (static := term.unexplained(self.theta, X, joint)).ndim:
                total = total + static * modes.at(abs(times[:, None] - times) if joint else 0.0)
        return total

    def _table(self, *trailing: int) -> np.ndarray:
        return np.zeros((self.orders.max() + 1, len(self.rates), len(self.rates), *trailing))

    def _block(self, index: int, theta: np.ndarray) -> np.ndarray:
        """One term's C at a nearby θ: to first order, a change of rate is one more power of τ."""
        term, base = self.terms.correlated[index], self.modes[index]
        modes = base if theta is self.theta else term.modes(theta, self.theta)
        polynomials = np.c_[modes.polynomials, np.zeros(len(modes.rates), complex)]
        polynomials[:, 1:] -= (modes.rates - base.rates)[:, None] * modes.polynomials
        block = _between_waves(modes._replace(polynomials=polynomials))
        return np.kron(block, term.covariance(theta)) if term.statics else block

    def _motion(self, size: int) -> Motion:
        powers, features = self.states[:, :size]
        entries = np.full((powers.max() + 1, len(self.rates)), -1)
        entries[powers, features] = np.arange(size)
        shears: list[list[int]] = []
        for lowest in range(powers.max()):  # Horner's scheme for shifting a polynomial
            for power in reversed(range(lowest, powers.max())):
                last = None
                for low, high in entries[power : power + 2, entries[power + 1] >= 0].T.tolist():
                    if last != (low - 1, high - 1) or high == self.size:
                        shears.append([low, high, 0])
                    shears[-1][2] += 1
                    last = low, high
        rates = self.rates[features]
        _, first, groups = np.unique(rates, return_index=True, return_inverse=True)
        return Motion(rates, first[groups], np.array(shears, dtype=np.uint64).reshape(-1, 3))


def _between_waves(modes: Modes) -> np.ndarray:
    """Expands cos and sin of ωτ into those of the two times: (powers, later, earlier)."""
    cosines, waving = np.arange(len(modes.rates)), np.flatnonzero(modes.waves)
    sines, size = len(cosines) + np.arange(len(waving)), len(cosines) + len(waving)
    polynomials = modes.polynomials.T
    block = np.zeros((len(polynomials), size, size))
    block[:, cosines, cosines] = polynomials.real
    block[:, sines, sines] = polynomials.real[:, waving]
    block[:, sines, waving] = polynomials.imag[:, waving]
    block[:, waving, sines] = -polynomials.imag[:, waving]
    return block
