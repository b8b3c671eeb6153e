"""The progress of an optimisation."""

from typing import Any

import numpy as np

from snapgp.plots.canvas import axes


def convergence(result: Any, ax: Any = None) -> Any:
    """Each run of `minimize` or `Optimizer.result`, and the best feasible value so far."""
    values = np.where(result.feasible, np.transpose(result.func_vals), np.nan)
    if values.ndim > 1:
        raise ValueError("convergence draws one objective; plot result.fun for a Pareto front.")
    ax = axes(ax, "evaluation", "objective")
    runs, best = np.arange(1, len(values) + 1), np.fmax if result.maximize else np.fmin
    ax.plot(runs, values, ".", color="0.6", label="each run")
    ax.step(runs, best.accumulate(values), where="post", label="best so far")
    ax.legend()
    return ax
