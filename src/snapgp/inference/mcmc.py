"""MCMC over the hyperparameters, started and preconditioned by the amortized posterior."""

import math

import numpy as np

from snapgp import backend
from snapgp.gp import Model
from snapgp.inference.diagnostics import Diagnostics
from snapgp.inference.draws import resample
from snapgp.inference.hamiltonian import Chains, jump, transition
from snapgp.networks.posterior import SkewedNormal

_CHAINS = 16
_WARM_UP = (10, 15)  # transitions in each window; the preconditioner is refitted after each
_MIN_LENGTH = 100
_MAX_EXTENSIONS = 3
_TARGET_ACCEPTANCE = 0.8
_MAX_STEPS = 24
_GOOD_R_HAT, _GOOD_ESS = 1.05, 400


def sample(
    model: Model, q: SkewedNormal, n_draws: int, rng: np.random.Generator, diagnostics: Diagnostics
) -> np.ndarray:
    """Draws of shape (chains, length, P). The chains run on, up to a limit, until they agree."""
    pool = Chains.at(model, q, rng.standard_normal((4 * _CHAINS, model.space.size)))
    chosen = resample(pool.log_weight, _CHAINS, rng)
    chains, angle = Chains(*(part[chosen] for part in pool)), 0.5
    for length in _WARM_UP:
        visited = []
        for index in range(length):
            chains, probability = _move(model, q, chains, angle, rng)
            change = 2 * (probability.mean() - _TARGET_ACCEPTANCE) / math.sqrt(1 + index)
            angle = min(angle * math.exp(change), 1.0)
            visited.append(chains.noise)
        q, noise = refit(q, np.concatenate(visited[2:]))
        chains = Chains.at(model, q, noise[-_CHAINS:])

    length, kept = max(_MIN_LENGTH, math.ceil(n_draws / _CHAINS)), []
    for _ in range(1 + _MAX_EXTENSIONS):
        for _ in range(length):
            chains, _ = _move(model, q, chains, angle, rng)
            kept.append(chains.theta)
        draws = np.stack(kept, axis=1)
        if agree(draws, diagnostics):
            break
    return draws


def agree(draws: np.ndarray, diagnostics: Diagnostics) -> bool:
    r_hat, ess = convergence(draws)
    diagnostics.r_hat, diagnostics.ess = float(r_hat.max()), float(ess.min())
    diagnostics.converged = diagnostics.r_hat < _GOOD_R_HAT and diagnostics.ess > _GOOD_ESS
    return diagnostics.converged


def convergence(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rank-normalised R-hat and the bulk effective sample size of each hyperparameter."""
    from arviz_stats.base import array_stats

    draws = np.moveaxis(draws, -1, 0)
    return array_stats.rhat(draws), array_stats.ess(draws)


def _move(
    model: Model, q: SkewedNormal, chains: Chains, angle: float, rng: np.random.Generator
) -> tuple[Chains, np.ndarray]:
    n_steps = min(math.ceil(rng.uniform(1.3, 2.6) / angle), _MAX_STEPS)
    chains = jump(model, q, chains, rng)
    return transition(model, q, chains, angle * rng.uniform(0.6, 1.2, _CHAINS), n_steps, rng)


def refit(q: SkewedNormal, noise: np.ndarray) -> tuple[SkewedNormal, np.ndarray]:
    """`q` moved towards the moments of what the chains visited, and those points in its terms."""
    size = noise.shape[1]
    mean = noise.mean(axis=0)
    covariance = (noise - mean).T @ (noise - mean) / len(noise)
    trust = len(noise) / (len(noise) + 10 * size)  # few points say little of many correlations
    blend = backend.with_diagonal(trust * covariance, 0.9 * covariance.diagonal() + 0.1)
    factor = np.linalg.cholesky(blend)
    refitted = q._replace(offset=q.normals(mean), factor=q.factor @ factor)
    return refitted, backend.solve_lower(factor, noise - mean)
