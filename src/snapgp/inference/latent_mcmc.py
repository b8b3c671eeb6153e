"""MCMC over the hyperparameters and the latent values together: the reference for the site rules.

The latent values are held as standard normal coordinates of the posterior under the mode's sites.
So they move with θ, and only the ratio of the likelihood to those sites is left to sample.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from snapgp import backend
from snapgp.gp import Evaluation, LatentModel
from snapgp.inference.diagnostics import Diagnostics
from snapgp.inference.mcmc import agree, refit
from snapgp.likelihoods.base import log_normal
from snapgp.networks.posterior import SkewedNormal
from snapgp.sites import Natural
from snapgp.sites.natural import MOST_PRECISION

_CHAINS = 4
_WARM_UP = (50, 100)
_LENGTH = 300
_MAX_EXTENSIONS = 5
_SLICES = 3  # for each move of θ, which costs a factorisation
_MIN_DRAWS = 200  # each draw fixes the latent values, so a few would not show their spread


class _Frame(NamedTuple):
    """At one θ."""

    noise: np.ndarray  # θ in the standard coordinates of q
    theta: np.ndarray
    log_weight: float
    values: Callable[[np.ndarray], np.ndarray]  # from coordinates to latent values
    log_ratio: Callable[[np.ndarray], float]


def sample(
    model: LatentModel,
    q: SkewedNormal,
    mode: Evaluation,
    n_draws: int,
    rng: np.random.Generator,
    diagnostics: Diagnostics,
) -> tuple[np.ndarray, list[Any], np.ndarray]:
    """The draws of θ, their posteriors given the latent values, and the chains of θ."""
    sites: Natural = mode.posterior.sites  # type: ignore[attr-defined]
    n_draws = max(n_draws, min(_MIN_DRAWS, 2**25 // sites.shift.size // len(model.y)))
    model.solver.check_size(len(model.y), model.kernel, n_draws * len(model.latents))
    noises = 0.5 * rng.standard_normal((_CHAINS, model.space.size))
    coordinates, angle = np.zeros((_CHAINS, *sites.shift.shape)), 0.5

    def run(length: int, adapt: bool) -> list[list[np.ndarray]]:
        nonlocal angle
        visited = []
        for chain in range(_CHAINS):
            frame, z = _frame(model, q, sites, noises[chain]), coordinates[chain]
            for _ in range(length):
                for _ in range(_SLICES):
                    z, log_ratio = _slice(frame.log_ratio, z, rng)
                turn = min(angle * rng.uniform(0.3, 1.7), math.pi / 2)
                noise = math.cos(turn) * frame.noise + math.sin(turn) * rng.standard_normal(
                    q.median.shape
                )
                new = _frame(model, q, sites, noise)
                gain = new.log_weight + new.log_ratio(z) - frame.log_weight - log_ratio
                accepted = gain > -rng.exponential()
                frame = new if accepted else frame
                angle = min(angle * math.exp(0.1 * adapt * (accepted - 0.35)), 3.0)
                visited.append([frame.noise, frame.theta, frame.values(z)])
            noises[chain], coordinates[chain] = frame.noise, z
        return visited

    for length in _WARM_UP:
        q, moved = refit(q, np.array([state[0] for state in run(length, True)]))
        noises = moved[length - 1 :: length].copy()
    length, thetas, values = max(_LENGTH, math.ceil(n_draws / _CHAINS)), [], []
    for _ in range(1 + _MAX_EXTENSIONS):
        _, theta, f = zip(*run(length, False), strict=True)
        thetas.append(np.reshape(theta, (_CHAINS, length, -1)))
        values += f
        if agree(np.hstack(thetas), diagnostics):
            break
    chosen = np.linspace(len(values) - 1, 0, n_draws, endpoint=False).astype(int)
    draws, exact = (
        np.vstack(thetas).reshape(len(values), -1)[chosen],
        np.full_like(values[0], MOST_PRECISION),
    )
    pairs = zip(draws, chosen, strict=True)
    posteriors = [model.with_sites(theta, Natural(exact * values[i], exact)) for theta, i in pairs]
    return draws, posteriors, np.hstack(thetas)


def _frame(model: LatentModel, q: SkewedNormal, sites: Natural, noise: np.ndarray) -> _Frame:
    theta, log_q = q.draw(noise)
    theta = model.space.confine(theta)
    functions, observe = model.with_sites(theta, sites).functions, model.stencil.observe
    joints = [function.joint(model.X) for function in functions]
    mean = np.array([observe(m[:, None])[:, 0] for m, _ in joints])
    covariance = np.array([observe(observe(c).T) for _, c in joints])
    root, _ = backend.cholesky(backend.add_diagonal(covariance, backend.FLOOR).copy)
    observed = model.observed_at(model.space.expand(theta))
    centers, variances = sites.values, 1.0 / sites.precision

    def values(z: np.ndarray) -> np.ndarray:
        return mean + backend.matvec(root, z)

    def log_ratio(z: np.ndarray) -> float:
        f = values(z)
        return observed.log_density(f).sum() - log_normal(f - centers, variances).sum()

    log_weight = sum(f.log_evidence for f in functions) + model.space.log_prior(theta).value - log_q
    return _Frame(noise, theta, log_weight, values, log_ratio)


def _slice(
    log_ratio: Callable[[np.ndarray], float], z: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, float]:
    """Elliptical slice sampling."""
    other, level = rng.standard_normal(z.shape), log_ratio(z) - rng.exponential()
    angle = high = rng.uniform(0, 2 * math.pi)
    low = high - 2 * math.pi
    while (value := log_ratio(moved := math.cos(angle) * z + math.sin(angle) * other)) <= level:
        if high - low < 1e-12:
            return z, log_ratio(z)
        low, high = (angle, high) if angle < 0 else (low, angle)
        angle = rng.uniform(low, high)
    return moved, value
