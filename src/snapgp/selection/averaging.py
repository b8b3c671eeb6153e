"""Weights for candidate structures."""

import numpy as np

_MIN_WEIGHT = 0.08
_MAX_COMPONENTS = 4


def stack(log_densities: np.ndarray) -> np.ndarray:
    """The mixture weights with the best leave-one-out density, from (candidates, rows)."""
    densities = np.exp(log_densities - log_densities.max(axis=0))
    weights = np.full(len(densities), 1 / len(densities))
    for _ in range(50):  # stopping expectation-maximisation early keeps near ties averaged
        weights *= densities @ (1 / (weights @ densities)) / densities.shape[1]
    return weights


def keep_heaviest(weights: np.ndarray) -> list[tuple[int, float]]:
    order = np.argsort(-weights)[:_MAX_COMPONENTS]
    order = order[weights[order] >= min(_MIN_WEIGHT, weights.max())]
    return [(int(index), float(weights[index] / weights[order].sum())) for index in order]
