"""The basis solver and its posterior."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from snapgp import backend
from snapgp.kernels import Kernel
from snapgp.kernels.base import STEP, check_count, steps
from snapgp.kernels.structure import Factor, columns_of, sum_of_products
from snapgp.means import Mean
from snapgp.solvers.base import Conditioned, Sites, Solver
from snapgp.solvers.basis.functions import MAX_COLUMNS, Box, Plane, Term
from snapgp.solvers.exact import prior_paths
from snapgp.solvers.expansion import Expansion, Sums, condition
from snapgp.solvers.lowrank import LowRankPosterior
from snapgp.solvers.structured import bound

_FUNCTIONS = 512  # by default; twice as many if a term reads several columns
_LEAST_FUNCTIONS = 64  # for each term, by default
_SUBSET_FROM = 20_000  # rows
_SUBSET_SHARE = 8


class Sines(NamedTuple):
    """The functions of all terms at one θ, and then the mean's."""

    terms: Sequence[Term]
    mean: Mean
    theta: np.ndarray
    ends: np.ndarray

    def __call__(self, X: np.ndarray) -> np.ndarray:
        return self.functions(X) * np.sqrt(self.variances(self.theta))

    def functions(self, X: np.ndarray) -> np.ndarray:
        return np.vstack([*(term.functions(X).T for term in self.terms), self.mean.basis(X).T]).T

    def variances(self, theta: np.ndarray) -> np.ndarray:
        logs = np.concatenate([term.log_variances(theta) for term in self.terms])
        return np.r_[np.exp(logs), np.ones(self.mean.basis(self.ends).shape[1])]

    def derivatives(self, v: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        theta = self.theta
        changes = [self.variances(theta + h) - self.variances(theta - h) for h in steps(theta)]
        slopes = np.transpose(changes) / (2 * STEP)
        return v[:, None] * slopes, weight.diagonal() @ slopes

    def expansion(self) -> Expansion:
        boxes = [part for term in self.terms for part in term.parts if isinstance(part, Box)]
        key = tuple((box.width.tobytes(), box.orders.tobytes()) for box in boxes)
        return Expansion(key, self.functions, sparse.diags_array(self.variances(self.theta) ** 0.5))

    def remainder(self, X: np.ndarray) -> np.ndarray:
        nearest, variances = np.clip(X, *self.ends), np.zeros(len(X))
        out = (nearest != X).any(axis=1)
        variances[out] = sum(t.remainder(self.theta, X[out], nearest[out]) for t in self.terms)
        return variances


@dataclass(frozen=True, eq=False)
class BasisPosterior(LowRankPosterior):
    """Past the data the sines die out, and the prior takes over the variance that they lose."""

    features: Sines  # type: ignore[assignment]

    def remainder(self, X: np.ndarray, features: np.ndarray) -> np.ndarray:
        return self.features.remainder(X)

    def joint(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        (mean, covariance), share = super().joint(X), self._prior_share(X)
        return mean, covariance + share * share.T * self.kernel.matrix(self.theta, X, X)

    def sample_paths(
        self, n_samples: int, anchors: np.ndarray, n_features: int, rng: np.random.Generator
    ) -> Callable[[np.ndarray], np.ndarray]:
        paths = super().sample_paths(n_samples, anchors, n_features, rng)
        prior = prior_paths(self, Mean(), n_samples, anchors, n_features, rng)
        return lambda X: paths(X) + self._prior_share(X) * prior(X)

    def _prior_share(self, X: np.ndarray) -> np.ndarray:
        prior = self.kernel.diagonal(self.theta, X) + backend.FLOOR
        return np.sqrt(self.features.remainder(X) / prior)[:, None]


@dataclass(frozen=True)
class Basis(Solver):
    """`n_functions` is the most sines in all. They and their box follow the length-scales."""

    n_functions: int | None = None
    products: Any = field(default=(), init=False, compare=False, repr=False)
    ends: Any = field(default=None, init=False, compare=False, repr=False)
    sums: Any = field(default=None, init=False, compare=False, repr=False)

    name = "basis"

    def __post_init__(self) -> None:
        if self.n_functions is not None:
            check_count("n_functions", self.n_functions)

    def bind(self, kernel: Kernel, mean: Mean, X: np.ndarray) -> "Basis":
        products = [
            _sorted(p, kernel.size, X.shape[1]) for p in sum_of_products(kernel, X.shape[1])
        ]
        ends = np.array([X.min(axis=0), X.max(axis=0)])
        return bound(self, products=products, ends=ends, sums=Sums())

    def subset(self, X: np.ndarray) -> np.ndarray | None:
        if len(X) < _SUBSET_FROM:
            return None
        return np.random.default_rng(0).permutation(len(X))[: len(X) // _SUBSET_SHARE]

    def check_size(self, n_rows: int, kernel: Kernel, n_draws: int) -> None:
        copies = [
            math.prod(len(p.anchors) for p in planes) for planes, waves in self.products if waves
        ]
        size = sum(self._most() * count for count in copies)
        backend.check_memory(
            size**2 * (18 + n_draws), f"A fit with {size:,} basis functions", "Ask for fewer."
        )

    def prepare(
        self, kernel: Kernel, mean: Mean, theta: np.ndarray, X: np.ndarray
    ) -> Callable[[Sites], Conditioned]:
        terms = [
            Term([*planes, Box.around(self.ends, waves, theta, self._most())] if waves else planes)
            for planes, waves in self.products
        ]
        return partial(self._condition, kernel, Sines(terms, mean, theta, self.ends), X)

    def _most(self) -> int:
        """For each box."""
        widths = [len(columns_of(waves)) for _, waves in self.products if waves]
        if self.n_functions:
            return max(1, self.n_functions // len(widths))
        return max(_LEAST_FUNCTIONS, _FUNCTIONS * min(2, max(widths)) // len(widths))

    def _condition(self, kernel: Kernel, sines: Sines, X: np.ndarray, sites: Sites) -> Conditioned:
        weights, evidence, misfit, probe = condition(
            sines.expansion(), sines.derivatives, self.sums, X, sites
        )
        fields = (kernel, sines.mean, sines.theta, X, sites, evidence, misfit, sines, weights)
        return BasisPosterior(*fields), probe


def _sorted(factors: list[Factor], size: int, width: int) -> tuple[list[Plane], list[Factor]]:
    """Into those of finite rank and those with a spectrum."""
    planes, waves = [], []
    for factor in factors:
        anchors, origin = factor.span(width), np.zeros((1, len(factor.columns)))
        if anchors is not None and (plane := Plane([factor], anchors, size)).independent:
            planes.append(plane)
        elif factor.kernel.log_spectrum(np.zeros(factor.kernel.size), origin) is not None:
            waves.append(factor)
        else:
            raise ValueError(
                "solver='basis' takes Matérn, SE, Exponential, Linear and Constant kernels, "
                f"not {factor.kernel.show(False)}."
            )
    n_columns = len(columns_of(waves))
    if n_columns < sum(len(factor.columns) for factor in waves):
        raise ValueError("solver='basis' cannot multiply stationary kernels on the same column.")
    if n_columns > MAX_COLUMNS:
        raise ValueError(
            f"solver='basis' takes up to {MAX_COLUMNS} columns in one term, not {n_columns}. "
            "Use an Additive kernel or solver='inducing'."
        )
    return planes, waves
