"""Ranking fitted models by how well they predict rows that they did not see."""

import numpy as np

from snapgp.inference.hyperparameters import Summary


def rank(log_densities: dict[str, np.ndarray]) -> Summary:
    """From each model's leave-one-out log densities on the same rows, the best first."""
    order = sorted(log_densities, key=lambda name: -log_densities[name].sum())
    table = Summary()
    for name in order:
        own = log_densities[name]
        behind = own - log_densities[order[0]]
        table[name] = {
            "log_density": float(own.sum()),
            "se": _standard_error(own),
            "difference": float(behind.sum()),
            "difference_se": _standard_error(behind),
        }
    return table


def _standard_error(terms: np.ndarray) -> float:
    """Of their sum."""
    return float(len(terms) * terms.std() / max(1, len(terms) - 1) ** 0.5)
