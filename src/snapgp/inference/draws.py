"""Draws from the amortized posterior, checked against the true one and corrected if poor."""

import math
from typing import NamedTuple

import numpy as np

from snapgp import backend
from snapgp.gp import Model
from snapgp.inference.amortized import Peak, better_peak
from snapgp.inference.diagnostics import Diagnostics
from snapgp.inference.hamiltonian import Chains, transition
from snapgp.inference.rescaling import redraw_scales, scalable_rows
from snapgp.networks.attention import Weights
from snapgp.networks.posterior import SkewedNormal, approximate
from snapgp.networks.reading import context
from snapgp.solvers import Posterior

_BETTER_MODE = 1.0  # nats by which a draw must beat the mode to start a new search
_IMPLAUSIBLE = 25.0  # nats below the mode, and two more for each hyperparameter
_WIDTHS = (1.0, 0.5, 0.1)
_MOVES = 3
_MOVE_UP_TO = 500  # rows; beyond, moves cost seconds and barely change the predictions
_RESAMPLE_FROM = 64  # among fewer draws, predictions lose more by repeats than they gain
_POWERS = np.array([1.0, 0.8, 0.65, 0.5, 0.4, 0.3, 0.22, 0.15, 0.08, 0.001])[:, None]


class Draws(NamedTuple):
    theta: np.ndarray
    posteriors: list[Posterior]
    values: np.ndarray  # of the log posterior, which the factorisations give for free
    log_weights: np.ndarray
    origins: np.ndarray | None = None


def amortized_posterior(model: Model, weights: Weights, peak: Peak) -> SkewedNormal:
    return approximate(weights, peak.reading, context(model), peak.evaluation.theta)


def antithetic(n_draws: int, size: int, rng: np.random.Generator) -> np.ndarray:
    """Standard normal rows in opposite pairs, which cancel the first-order error of an average."""
    half = rng.standard_normal(((n_draws + 1) // 2, size))
    return np.concatenate([half, -half])[:n_draws]


def draw(model: Model, q: SkewedNormal, n_draws: int, rng: np.random.Generator) -> Draws:
    theta, log_q = q.draw(antithetic(n_draws, model.space.size, rng))
    theta = model.space.confine(theta)
    posteriors, values = model.condition(theta)
    return Draws(theta, posteriors, values, values - log_q)


def checked_draws(
    model: Model,
    weights: Weights,
    peak: Peak,
    n_draws: int,
    rng: np.random.Generator,
    diagnostics: Diagnostics,
) -> tuple[Peak, Draws]:
    q = amortized_posterior(model, weights, peak)
    draws = _rescaled(model, peak, draw(model, q, n_draws, rng), rng)
    if draws.values.max() > peak.evaluation.value + _BETTER_MODE:
        theta = draws.theta[draws.values.argmax()]
        del draws
        peak = better_peak(model, weights, theta, peak, diagnostics)
        q = amortized_posterior(model, weights, peak)
        draws = _rescaled(model, peak, draw(model, q, n_draws, rng), rng)
    shares = np.exp(draws.log_weights - draws.log_weights.max())
    diagnostics.efficiency = float(shares.sum() ** 2 / (shares @ shares) / n_draws)
    lowest = peak.evaluation.value - _IMPLAUSIBLE - 2 * model.space.size
    plausible = draws.values > lowest
    diagnostics.corrected = bool(plausible.mean() < 0.75) or _poor(
        draws.log_weights, model.space.size
    )
    for width in _WIDTHS:
        if plausible.mean() >= 0.5:
            break
        del draws  # the network is no guide here, so the curvature at the mode takes over
        root = backend.cholesky(peak.reading.covariance.copy)[0]
        q = SkewedNormal.gaussian(peak.evaluation.theta, width * root)
        draws = draw(model, q, n_draws, rng)
        plausible = draws.values > lowest
    if not diagnostics.corrected and n_draws < _RESAMPLE_FROM:
        return peak, draws

    if plausible.any():
        keep = 1.5 if diagnostics.corrected else 4
        chosen = np.flatnonzero(plausible)[
            resample(draws.log_weights[plausible], n_draws, rng, keep)
        ]
        draws = _chosen(draws, chosen)
    else:
        mode = peak.evaluation
        only = Draws(mode.theta[None], [mode.posterior], np.array([mode.value]), np.zeros(1))
        draws = _chosen(only, np.zeros(n_draws, dtype=int))
    moves = diagnostics.corrected and model.gaussian and len(model.y) <= _MOVE_UP_TO
    theta = draws.theta
    if not moves and len(model.batches(theta)) == n_draws:
        return peak, draws
    del draws
    if moves:
        theta = _moved(model, q, theta, lowest, rng)
    return peak, Draws(theta, *model.condition(theta), np.zeros(n_draws))


def _chosen(draws: Draws, chosen: np.ndarray) -> Draws:
    """Equally weighted. Posteriors that each hold a batch of draws cannot be kept."""
    single = len(draws.posteriors) == len(draws.theta)
    posteriors = [draws.posteriors[index] for index in chosen] if single else []
    origins = None if draws.origins is None else draws.origins[chosen]
    return Draws(draws.theta[chosen], posteriors, draws.values[chosen], 0.0 * chosen, origins)


def _moved(
    model: Model, q: SkewedNormal, theta: np.ndarray, lowest: float, rng: np.random.Generator
) -> np.ndarray:
    """A chain that starts far out in q's tail can diverge; its draw then stays where it was."""
    chains, angle = Chains.at(model, q, q.noise_of(theta)), 0.2
    for _ in range(_MOVES):
        angles = angle * rng.uniform(0.5, 1.5, len(theta))
        chains, probability = transition(model, q, chains, angles, 3, rng)
        angle *= math.exp(2 * (probability.mean() - 0.7))
    values = chains.log_weight + q.draw(chains.noise)[1]
    return np.where((values > lowest)[:, None], chains.theta, theta)


def _rescaled(model: Model, peak: Peak, draws: Draws, rng: np.random.Generator) -> Draws:
    rows = scalable_rows(model, peak.reading.probe)
    if not rows:
        return draws
    shifts, gains = redraw_scales(model, draws.theta, draws.posteriors, rows, rng)
    theta = draws.theta + shifts[:, None] * model.space.scales
    posteriors = model.rescale(draws.posteriors, draws.theta, theta)
    return Draws(theta, posteriors, draws.values + gains, draws.log_weights + gains, draws.theta)


def resample(
    log_weights: np.ndarray, size: int, rng: np.random.Generator, keep: float = 2
) -> np.ndarray:
    """Systematic resampling, with weights tempered until `keep` √n of the n draws still count.

    Tempering trades a little bias for much less variance, and fades as the draws grow many.
    """
    weights = np.exp(_POWERS * (log_weights - log_weights.max()))
    enough = weights.sum(axis=1) ** 2 >= keep * len(log_weights) ** 0.5 * np.vecdot(
        weights, weights
    )
    total = np.cumsum(weights[enough.argmax() if enough.any() else -1])
    return np.searchsorted(total, (rng.random() + np.arange(size)) * (total[-1] / size))


def _poor(log_weights: np.ndarray, n_parameters: int) -> bool:
    """Whether the middle half of the log weights spreads over more than small errors explain."""
    ranked = np.sort(log_weights)
    quarter = len(ranked) // 4
    return quarter > 1 and bool(
        ranked[-1 - quarter] - ranked[quarter] > 2.0 + 1.5 * n_parameters**0.5
    )
