"""Draws from the amortized posterior, checked against the true one and corrected if poor."""

import math
from typing import NamedTuple

import numpy as np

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
_MOVES = 3


class Draws(NamedTuple):
    theta: np.ndarray
    posteriors: list[Posterior]
    values: np.ndarray  # of the log posterior, which the factorisations give for free
    log_weights: np.ndarray
    shifts: np.ndarray | None = None


def amortized_posterior(model: Model, weights: Weights, peak: Peak) -> SkewedNormal:
    return approximate(weights, peak.reading, context(model), peak.evaluation.theta)


def draw(model: Model, q: SkewedNormal, n_draws: int, rng: np.random.Generator) -> Draws:
    """In antithetic pairs, which cancel the first-order error of their average."""
    half = rng.standard_normal(((n_draws + 1) // 2, model.space.size))
    noise = np.concatenate([half, -half])[:n_draws]
    theta, log_q = q.draw(noise)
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
    diagnostics.corrected = _poor(draws.log_weights, model.space.size)
    if not diagnostics.corrected:
        return peak, draws

    noise = q.noise_of(draws.theta[resample(draws.log_weights, n_draws, rng)])
    del draws
    chains, angle = Chains.at(model, q, noise), 0.2
    for _ in range(_MOVES):
        angles = angle * rng.uniform(0.5, 1.5, n_draws)
        chains, probability = transition(model, q, chains, angles, 3, rng)
        angle *= math.exp(2 * (probability.mean() - 0.7))
    return peak, Draws(chains.theta, *model.condition(chains.theta), np.zeros(n_draws))


def _rescaled(model: Model, peak: Peak, draws: Draws, rng: np.random.Generator) -> Draws:
    rows = scalable_rows(model, peak.reading.probe)
    if not rows:
        return draws
    shifts, gains = redraw_scales(model, draws.theta, draws.posteriors, rows, rng)
    theta = draws.theta + shifts[:, None] * model.space.scales
    posteriors = model.rescale(draws.posteriors, shifts)
    return Draws(theta, posteriors, draws.values + gains, draws.log_weights + gains, shifts)


def resample(log_weights: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """Systematic resampling, with weights truncated so that no one draw takes over."""
    ceiling = np.sort(log_weights)[-math.ceil(math.sqrt(len(log_weights)))]
    total = np.cumsum(np.exp(np.minimum(log_weights - ceiling, 0.0)))
    return np.searchsorted(total, (rng.random() + np.arange(size)) * (total[-1] / size))


def _poor(log_weights: np.ndarray, n_parameters: int) -> bool:
    """Whether the middle half of the log weights spreads over more than small errors explain."""
    ranked = np.sort(log_weights)
    quarter = len(ranked) // 4
    return quarter > 1 and bool(
        ranked[-1 - quarter] - ranked[quarter] > 2.0 + 1.5 * n_parameters**0.5
    )
