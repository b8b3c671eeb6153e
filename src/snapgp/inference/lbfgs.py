"""The quasi-Newton optimiser: the reference, and the safety net under the network."""

import numpy as np

from snapgp import backend
from snapgp.gp import Evaluation, Model
from snapgp.inference.diagnostics import Diagnostics

N_RESTARTS = 2
_PATIENCE = 8  # evaluations


def optimise(
    model: Model,
    start: np.ndarray,
    diagnostics: Diagnostics,
    root: np.ndarray | None = None,
    tolerance: float = 1e-4,
    least_gain: float = 0.0,
) -> tuple[Evaluation, bool]:
    """The best point found and whether the search converged.

    `root`, a square root of the posterior's covariance, preconditions it. It also stops when
    several evaluations together gain fewer nats than `least_gain`.
    """
    from scipy.optimize import minimize

    root = np.eye(len(start)) if root is None else root
    best: list[Evaluation] = []
    heights: list[float] = []

    def objective(u: np.ndarray) -> tuple[float, np.ndarray]:
        evaluation = model.evaluate(model.space.confine(start + root @ u))
        diagnostics.n_probes += 1
        diagnostics.accept(evaluation.value)
        if not best or evaluation.value > best[0].value:
            best[:] = [evaluation.without_probe()]
        heights.append(best[0].value)
        report(f"evaluation {len(heights)}, log posterior {heights[-1]:,.1f}")
        return -evaluation.value, -evaluation.gradient() @ root

    def stop_if_stalled(_: np.ndarray) -> None:
        if len(heights) > _PATIENCE and heights[-1] - heights[-1 - _PATIENCE] < least_gain:
            raise StopIteration

    options = {"gtol": tolerance, "ftol": 1e-6 * tolerance, "maxfun": 1000, "maxcor": 30}
    with backend.progress("Optimising") as report:
        result = minimize(
            objective,
            0 * start,
            jac=True,
            method="L-BFGS-B",
            callback=stop_if_stalled,
            options=options,
        )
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
