"""Active learning: which rows of a pool to measure next."""

from collections.abc import Callable
from typing import Any

import numpy as np

from snapgp import backend
from snapgp.kernels.base import check_count

_SHORTLIST = 600


def select_rows(model: Any, pool: Any, n: int = 1) -> np.ndarray:
    """The positions of the `n` rows whose measurement most reduces the variance over the pool.

    From a large pool it weighs the most uncertain rows, against those and an even spread of others.
    """
    if hasattr(model, "classes_"):
        raise ValueError("select_rows takes a regressor; for a classifier, see predict_latent.")
    std = model.predict(pool, return_std=True, include_noise=False)[1]
    if std.ndim > 1 or check_count("n", n) > len(std):
        raise ValueError(f"select_rows needs one output, and n at most the pool's {len(std)} rows.")
    size = min(len(std), max(_SHORTLIST, 2 * n))
    spread = np.random.default_rng(0).permutation(len(std))[:size]
    rows = np.r_[spread, np.setdiff1d(np.argsort(-std)[: size // 2], spread)]
    shortlist = pool.iloc[rows] if hasattr(pool, "iloc") else np.asarray(pool)[rows]
    covariance = model.predict(shortlist, return_cov=True, include_noise=False)[1]
    noise = np.median(model.predict(shortlist, return_std=True)[1] ** 2 - covariance.diagonal())
    unit = covariance.diagonal().max() or 1.0
    covariance, noise = covariance / unit, abs(noise) / unit
    return rows[
        greedy_picks(covariance.diagonal(), covariance.__getitem__, noise, n, covariance[:size])
    ]


def greedy_picks(
    variances: np.ndarray,
    column: Callable[[int], np.ndarray],
    noise: float,
    n: int,
    targets: np.ndarray,
) -> list[int]:
    """Candidates that, one after another, most reduce the summed variance of some targets.

    `column(i)` is candidate i's covariance with all, and `targets` each target's with all.
    """
    picks: list[int] = []
    factors, variances = np.zeros((n, len(variances))), variances + noise + backend.FLOOR
    for step in range(n):
        gains = (targets**2).sum(axis=0) / variances
        gains[picks] = -1
        picks.append(pick := int(gains.argmax()))
        root = variances[pick] ** 0.5
        factors[step] = (column(pick) - factors[:step, pick] @ factors[:step]) / root
        targets = targets - np.outer(targets[:, pick] / root, factors[step])
        variances = np.maximum(variances - factors[step] ** 2, noise + backend.FLOOR)
    return picks
