"""The quasi-Newton optimiser: the reference, and the safety net under the network."""

import numpy as np

from snapgp.gp import Evaluation, Model
from snapgp.inference.diagnostics import Diagnostics

N_RESTARTS = 2


def optimise(
    model: Model,
    start: np.ndarray,
    diagnostics: Diagnostics,
    root: np.ndarray | None = None,
    tolerance: float = 1e-4,
) -> tuple[Evaluation, bool]:
    """The best point found and whether the search converged.

    `root`, a square root of the posterior's covariance, preconditions it.
    """
    from scipy.optimize import minimize

    root = np.eye(len(start)) if root is None else root
    best: list[Evaluation] = []

    def objective(u: np.ndarray) -> tuple[float, np.ndarray]:
        evaluation = model.evaluate(model.space.confine(start + root @ u))
        diagnostics.n_probes += 1
        diagnostics.accept(evaluation.value)
        if not best or evaluation.value > best[0].value:
            best[:] = [evaluation.without_probe()]
        return -evaluation.value, -evaluation.gradient() @ root

    options = {"gtol": tolerance, "ftol": 1e-6 * tolerance, "maxfun": 1000, "maxcor": 30}
    result = minimize(objective, 0 * start, jac=True, method="L-BFGS-B", options=options)
    return best[0], result.status != 1  # a failed line search has reached the rounding noise


def optimise_with_restarts(
    model: Model, start: np.ndarray, rng: np.random.Generator, diagnostics: Diagnostics
) -> Evaluation:
    """From `start`, and from random draws of the prior."""
    space = model.space
    draws = space.center + space.spread * rng.standard_normal((N_RESTARTS, space.size))
    runs = (optimise(model, theta, diagnostics) for theta in (start, *draws))
    best, diagnostics.converged = max(runs, key=lambda run: run[0].value)
    diagnostics.n_starts = 1 + N_RESTARTS
    return best
