"""What a fitted model found, whatever its kernel: its structure and the columns that matter."""

import numpy as np

from snapgp.gp import Mixture
from snapgp.parameters import SoftLog

_ROWS = 256


def relevance(mixture: Mixture, X: np.ndarray) -> np.ndarray:
    """Shares, summing to one, of the squared change in the mean when one column is shuffled."""
    rng = np.random.default_rng(0)
    rows, donors = (X[rng.permutation(np.resize(rng.permutation(len(X)), _ROWS))] for _ in range(2))
    mean = mixture.mean(rows)
    swaps = (np.where(column, donors, rows) for column in np.eye(X.shape[1], dtype=bool))
    changes = np.array([np.mean((mixture.mean(swapped) - mean) ** 2) for swapped in swaps])
    return changes / (changes.sum() or 1.0)


def describe(mixture: Mixture, shares: dict[str | int, float]) -> str:
    lines = []
    for c in mixture.components:
        target = "  on a log scale of y" if isinstance(c.setup.warp, SoftLog) else ""
        lines.append(f"{c.weight:4.0%}  {c.model.kernel.show(values=False)}{target}")
        periods = [p for p in c.model.space.parameters if p.name.endswith("period")]
        values = c.values()
        lines += [f"      {p.name} {np.array2string(values[p.name], precision=4)}" for p in periods]
    ranked = sorted(shares, key=lambda name: -shares[name])
    return "\n".join([*lines, "Relevance: " + ", ".join(f"{n} {shares[n]:.0%}" for n in ranked)])
