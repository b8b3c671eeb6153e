"""The algebra of f(x) = ψ(x)·u, where θ sets the covariance of u but not the functions ψ.

The sums over rows then serve every θ, and an evaluation costs nothing that grows with the rows.
"""

from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from snapgp import backend
from snapgp.solvers.base import Probe, Sites
from snapgp.solvers.lowrank import Statistics, Weights, collapse

_BLOCK_ROWS = 2048
_REMEMBERED = 8  # sets of functions

# With Cₚ the derivatives of u's covariance: from v and W to Cₚv as (G, P), and tr(W Cₚ).
Derivatives = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]


class Expansion(NamedTuple):
    """At one θ. Matrices may be sparse, and the mean's basis is among the functions."""

    key: Hashable  # names the functions
    functions: Callable[[np.ndarray], Any]  # from rows to (rows, G)
    root: Any  # (G, M): u is this times standard normal weights

    def blocks(self, X: np.ndarray) -> Iterator[tuple[slice, Any]]:
        for start in range(0, len(X), _BLOCK_ROWS):
            yield (rows := slice(start, start + _BLOCK_ROWS)), self.functions(X[rows])

    def marginals(self, weights: Weights, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        parts = [weights.marginals(functions @ self.root) for _, functions in self.blocks(X)]
        mean, variance = np.hstack(parts)
        return mean, variance


class Sums:
    """Remembers ψᵀV⁻¹ψ and ψᵀV⁻¹y on one set of rows, while V changes only by a factor."""

    def __init__(self) -> None:
        self._known: tuple[Any, Any, dict[Hashable, Any]] = (None, None, {})

    def of(
        self, expansion: Expansion, X: np.ndarray, values: np.ndarray, noise: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        old_values, old_shape, known = self._known
        shape = noise / noise[0]
        same = np.array_equal(values, old_values) and np.array_equal(shape, old_shape)
        if not same or len(known) > _REMEMBERED:
            known = {}
            self._known = (values.copy(), shape, known)
        if expansion.key not in known:
            gram, pull, scale = 0, 0, shape**-0.5
            for rows, functions in expansion.blocks(X):
                scaled = functions * scale[rows, None]
                gram, pull = gram + scaled.T @ scaled, pull + (values[rows] * scale[rows]) @ scaled
            known[expansion.key] = (gram.toarray() if sparse.issparse(gram) else gram), pull  # type: ignore[attr-defined]
        gram, pull = known[expansion.key]
        return gram / noise[0], pull / noise[0]


def condition(
    expansion: Expansion, derivatives: Derivatives, sums: Sums, X: np.ndarray, sites: Sites
) -> tuple[Weights, float, float, Callable[[bool], Probe]]:
    """The weights, the log evidence, the misfit and the probe."""
    values, root = sites.values, expansion.root
    noise = np.broadcast_to(sites.variances + backend.FLOOR, len(X))
    gram, pull = sums.of(expansion, X, values, noise)
    overlap = gram @ root
    totals = values**2 @ (1.0 / noise), np.log(2 * np.pi * noise).sum()
    statistics = Statistics(root.T @ overlap, pull @ root, *totals)
    weights, log_evidence, misfit = collapse(statistics)

    def probe(with_information: bool) -> Probe:
        own = np.empty((1, 0)) if sites.slopes is None else sites.slopes
        slopes, u = np.broadcast_to(own, (len(X), own.shape[1])), root @ weights.mean
        alpha, gathered = np.empty(len(X)), np.zeros((len(u), 1 + own.shape[1]))
        for rows, functions in expansion.blocks(X):
            alpha[rows] = (values[rows] - functions @ u) / noise[rows]
            columns = np.c_[np.ones(len(alpha[rows])), slopes[rows] / noise[rows, None]]
            gathered += functions.T @ (alpha[rows, None] * columns)
        pulled, noise_pulls, noise_pushes = gathered[:, 0], gathered[:, 1:], alpha[:, None] * slopes

        # Unless the rows' noise has separate slopes, only the sum of the leverages matters.
        leverages = (len(weights.mean) - np.sum(weights.root**2)) / len(X)
        if own.size and max(len(own), np.size(sites.variances)) > 1:
            leverages = expansion.marginals(weights, X)[1] / noise
        precisions = np.maximum(1.0 - leverages, 1e-12) / noise

        # Without noise this difference is tiny, so it takes a solve and not the stored inverse.
        factor, _ = backend.cholesky(lambda: backend.add_diagonal(statistics.gram.copy(), 1.0))
        explained = backend.solve_lower(factor, overlap.copy())
        inner = gram - explained @ explained.T  # ψᵀK⁻¹ψ
        pushes, traces = derivatives(pulled, inner)
        whitened = weights.root @ (root.T @ noise_pulls)
        mixed = pushes.T @ (noise_pulls - explained @ whitened)
        of_noise = (noise_pushes.T / noise) @ noise_pushes - whitened.T @ whitened
        blocks = [[pushes.T @ inner @ pushes, mixed], [mixed.T, of_noise]]
        curvatures, axes = np.linalg.eigh(np.block(blocks))
        information = axes * abs(curvatures) @ axes.T  # rounding may have made some negative
        fit = np.r_[pulled @ pushes, alpha @ noise_pushes]
        complexity = np.r_[traces, precisions @ slopes]
        return Probe(0.5 * fit, 0.5 * complexity, 0.5 * information, alpha, precisions)

    return weights, log_evidence, misfit, probe
