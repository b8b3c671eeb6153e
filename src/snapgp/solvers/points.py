"""Choosing inducing points among the rows."""

import numpy as np

from snapgp import backend
from snapgp.kernels import Kernel
from snapgp.solvers.lowrank import blocks, inducing_factor, project, unexplained

_CANDIDATES = 3  # rows looked at for each point that may be chosen
_LEAST_CANDIDATES = 4000
_LEAST_POINTS = 64  # they cost next to nothing
_SCOUTS = 32  # points that give a first idea of which rows lie apart
_ROUNDING = 1e-11  # of the prior variance


def choose_rows(
    kernel: Kernel, theta: np.ndarray, X: np.ndarray, most: int, tolerance: float = 0.0
) -> np.ndarray:
    """Up to `most` rows, or as many as leave unexplained `tolerance` times their number.

    Each is drawn in proportion to the variance that the earlier ones leave there (a randomly
    pivoted Cholesky factorisation), so they follow both the length-scales and the data's density.
    """
    rng = np.random.default_rng(0)
    candidates, weights = _candidates(
        kernel, theta, X, max(_CANDIDATES * most, _LEAST_CANDIDATES), rng
    )
    X = X[candidates]
    left = kernel.diagonal(theta, X)
    if any(node.white for node in kernel.nodes()):  # no point explains that part
        left = kernel.matrix(theta[None], X[:, None], X[:, None].copy())[:, 0, 0]
    features, chosen = np.empty((len(X), min(most, len(X))), order="F"), np.zeros(0, dtype=int)
    least = _ROUNDING * left.mean()
    while (count := len(chosen)) < features.shape[1] and (
        count < _LEAST_POINTS or left @ weights > tolerance * count
    ):
        size = min(8 + count // 4, features.shape[1] - count)
        rows = np.argsort(-left * weights / rng.exponential(size=len(X)))[:size]
        cross = kernel.matrix(theta, X[rows], X) - features[rows, :count] @ features[:, :count].T
        # A row that its fellows nearly explain was drawn on stale odds.
        keep = backend.pivots(cross[:, rows], max(least, 0.1 * left[rows].min()))
        if not len(keep):
            break
        new = project(inducing_factor(cross[np.ix_(keep, rows[keep])]), cross[keep])
        features[:, count : count + len(keep)] = new
        left, chosen = unexplained(left, new), np.r_[chosen, rows[keep]]
    return candidates[chosen if len(chosen) else [0]]


def _candidates(
    kernel: Kernel, theta: np.ndarray, X: np.ndarray, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """A weighted sample of the rows, which those far from the rest cannot slip through."""
    if len(X) <= count:
        return np.arange(len(X)), np.full(len(X), 1 / len(X))
    Z = X[rng.choice(len(X), _SCOUTS, replace=False)]
    factor = inducing_factor(kernel.matrix(theta, Z, Z))
    parts = (X[rows] for rows in blocks(len(X), _SCOUTS))
    left = [
        unexplained(kernel.diagonal(theta, A), project(factor, kernel.matrix(theta, Z, A)))
        for A in parts
    ]
    odds = np.concatenate(left) ** 2 + 1e-300
    odds = 0.8 / len(X) + 0.2 * odds / odds.sum()
    rows = np.argpartition(rng.exponential(size=len(X)) / odds, count)[:count]
    weights = 1.0 / -np.expm1(-count * odds[rows])
    return rows, weights / weights.sum()
