"""Choosing inducing points among the rows."""

import numpy as np

from snapgp import backend
from snapgp.kernels import Kernel
from snapgp.solvers.lowrank import inducing_factor, project, unexplained

_CANDIDATES = 3  # rows looked at for each point that may be chosen
_LEAST_CANDIDATES = 4000
_LEAST_POINTS = 64  # they cost next to nothing
_ROUNDING = 1e-11  # of the prior variance


def choose_rows(
    kernel: Kernel, theta: np.ndarray, X: np.ndarray, most: int, tolerance: float = 0.0
) -> np.ndarray:
    """Up to `most` rows, or as many as leave unexplained `tolerance` times their number.

    Each is drawn in proportion to the variance that the earlier ones leave there (a randomly
    pivoted Cholesky factorisation), so they follow both the length-scales and the data's density.
    """
    rng = np.random.default_rng(0)
    candidates = rng.permutation(len(X))[: max(_CANDIDATES * most, _LEAST_CANDIDATES)]
    X = X[candidates]
    left = kernel.diagonal(theta, X)
    features, chosen = np.empty((len(X), min(most, len(X))), order="F"), np.zeros(0, dtype=int)
    least = _ROUNDING * left.mean()
    while (count := len(chosen)) < features.shape[1] and (
        count < _LEAST_POINTS or left.mean() > tolerance * count
    ):
        size = min(8 + count // 4, features.shape[1] - count)
        rows = np.argsort(-left / rng.exponential(size=len(X)))[:size]
        cross = kernel.matrix(theta, X[rows], X) - features[rows, :count] @ features[:, :count].T
        # A row that its fellows nearly explain was drawn on stale odds.
        keep = backend.pivots(cross[:, rows], max(least, 0.1 * left[rows].min()))
        if not len(keep):
            break
        new = project(inducing_factor(cross[np.ix_(keep, rows[keep])]), cross[keep])
        features[:, count : count + len(keep)] = new
        left, chosen = unexplained(left, new), np.r_[chosen, rows[keep]]
    return candidates[chosen]
