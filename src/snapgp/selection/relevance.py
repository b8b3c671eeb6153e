"""What a fitted model found, whatever its kernel: its structure and the columns that matter."""

import numpy as np

from snapgp.gp import LatentMixture, Mixture
from snapgp.likelihoods import Softmax
from snapgp.parameters import SoftLog

_ROWS = 256


def relevance(mixture: Mixture | LatentMixture, X: np.ndarray) -> np.ndarray:
    """Shares, summing to one, of the squared change in the mean when one column is shuffled."""
    classes = isinstance(mixture.components[0].setup.likelihood, Softmax)
    predict = mixture.probabilities if classes else mixture.mean  # type: ignore[union-attr]
    rng = np.random.default_rng(0)
    rows, donors = (X[rng.permutation(np.resize(rng.permutation(len(X)), _ROWS))] for _ in range(2))
    mean = predict(rows)
    swaps = (np.where(column, donors, rows) for column in np.eye(X.shape[1], dtype=bool))
    changes = np.array([np.mean((predict(swapped) - mean) ** 2) for swapped in swaps])
    return changes / (changes.sum() or 1.0)


def describe(mixture: Mixture | LatentMixture, shares: dict[str | int, float]) -> str:
    lines = []
    for c in mixture.components:
        target = "  on a log scale of y" if isinstance(c.setup.warp, SoftLog) else ""
        if not (c.model.gaussian or c.setup.monotonic):
            target = f"  with the {type(c.setup.likelihood).__name__} likelihood"
        lines.append(f"{c.weight:4.0%}  {c.setup.kernel.show(values=False)}{target}")
        values = c.values()
        for p in (p for p in c.model.space.parameters if p.name.endswith("period")):
            dated = all(column.kind == "date" for column in p.columns)
            shown = np.array2string(values[p.name] / (86_400 if dated else 1), precision=4)
            lines.append(f"      {p.name} {shown}" + " days" * dated)
    ranked = sorted(shares, key=lambda name: -shares[name])
    return "\n".join([*lines, "Relevance: " + ", ".join(f"{n} {shares[n]:.0%}" for n in ranked)])
