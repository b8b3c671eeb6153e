"""Giving a model its inducing points."""

from dataclasses import replace
from typing import Any

import numpy as np

from snapgp.gp import Evaluation, LatentModel, Model
from snapgp.gp.latent import Latent
from snapgp.solvers import Inducing, Solver
from snapgp.solvers.blocks import column_rates
from snapgp.solvers.device import OnDevice
from snapgp.solvers.inducing.probe import points_gradient
from snapgp.solvers.points import choose_rows

SLACK = 0.02  # nats for each point, by which the bound may fall short of the evidence
_MOVES = 25


def settings_of(model: Model) -> Any:
    """Its solver, whatever the device."""
    return model.solver.solver if isinstance(model.solver, OnDevice) else model.solver


def using(model: Model, solver: Solver, on_device: bool = True) -> Model:
    if on_device and isinstance(model.solver, OnDevice):
        solver = replace(model.solver, solver=solver)
    if not isinstance(model, LatentModel):
        return replace(model, solver=solver)
    latents = [latent._replace(solver=solver) for latent in model.latents]
    return replace(model, solver=solver, latents=latents)


def place(model: Model, at: Evaluation, most: int, slack: float = SLACK) -> Model:
    """With points that suit the length-scales and the noise of `at`, a fit to any of the rows."""
    settings, full, chosen = settings_of(model), model.space.expand(at.theta), []
    kernels = {
        f.entries.start: (f, own) for f, own in zip(_latents(model), precisions(at), strict=True)
    }
    for latent, precision in kernels.values():
        tolerance = 0.0 if settings.n_points else 2 * slack / (len(model.y) * precision)
        share = -(-most // len(kernels)) if settings.n_points else most
        chosen.append(choose_rows(latent.kernel, full[latent.entries], model.X, share, tolerance))
    return using(model, replace(settings, placed=model.X[np.unique(np.concatenate(chosen))]))


def moved(model: Model, theta: np.ndarray) -> Inducing:
    """The solver, after its points have climbed the evidence."""
    from scipy.optimize import minimize

    settings = settings_of(model)
    rates = column_rates(model.kernel, model.space.expand(theta)[: model.kernel.size], model.X)
    numeric = np.array([column.kind != "category" for column in model.columns])
    reach = numeric / np.maximum(rates, 1.0 / (np.ptp(model.X, axis=0) + 1e-12))

    def at(steps: np.ndarray) -> Inducing:
        return replace(settings, placed=settings.placed + reach * steps.reshape(-1, len(reach)))

    def objective(steps: np.ndarray) -> tuple[float, np.ndarray]:
        evaluation = using(model, at(steps), on_device=False).evaluate(theta)
        gradient = sum(points_gradient(posterior) for posterior in _functions(evaluation))
        return -evaluation.value, -(reach * gradient).ravel()

    start = np.zeros(settings.placed.size)
    return at(minimize(objective, start, jac=True, method="L-BFGS-B", options={"maxfun": _MOVES}).x)


def precisions(at: Evaluation) -> list[float]:
    """The mean precision of each latent function's sites."""
    return [np.mean(1.0 / (own.sites.variances + own.jitter)) for own in _functions(at)]


def _latents(model: Model) -> list[Latent]:
    if isinstance(model, LatentModel):
        return list(model.latents)
    return [Latent(model.kernel, model.solver, slice(0, model.kernel.size))]


def _functions(evaluation: Evaluation) -> list[Any]:
    return getattr(evaluation.posterior, "functions", [evaluation.posterior])
