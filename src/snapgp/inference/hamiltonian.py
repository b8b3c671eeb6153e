"""One transition of Hamiltonian Monte Carlo, for a batch of chains.

The chains move in the standard normal coordinates of an approximation q. That part of the motion is
a rotation, done exactly, so only the log importance weight log(p / q) is left to limit the step.
"""

from typing import NamedTuple

import numpy as np

from snapgp import backend
from snapgp.backend import Array, namespace
from snapgp.gp import Model
from snapgp.networks.posterior import SkewedNormal

_MAX_FORCE = 1e3  # keeps a diverging path finite; it is then rejected as usual


class Chains(NamedTuple):
    noise: Array
    theta: Array
    log_weight: Array
    force: Array  # the gradient of the log weight in the noise

    @classmethod
    def at(cls, model: Model, q: SkewedNormal, noise: Array) -> "Chains":
        theta, log_q = q.draw(noise)
        theta = model.space.confine(theta)
        value, gradient = model.value_and_gradient(theta)
        force = namespace(noise).clip(q.weight_gradient(noise, gradient), -_MAX_FORCE, _MAX_FORCE)
        return cls(noise, theta, value - log_q, force)


def transition(
    model: Model,
    q: SkewedNormal,
    chains: Chains,
    angles: np.ndarray,
    n_steps: int,
    rng: np.random.Generator,
) -> tuple[Chains, Array]:
    """The moved chains and their acceptance probabilities.

    Each chain has its own step angle. If q is exact, a quarter turn gives an independent draw.
    """
    xp = namespace(chains.noise)
    angle = backend.constant(angles[:, None], chains.noise)
    cos, sin = xp.cos(angle), xp.sin(angle)
    momentum = backend.constant(rng.standard_normal(chains.noise.shape), angle)
    before, moved = _energy(chains, momentum), chains
    for _ in range(n_steps):
        momentum = momentum + 0.5 * angle * moved.force
        noise, momentum = cos * moved.noise + sin * momentum, cos * momentum - sin * moved.noise
        moved = Chains.at(model, q, noise)
        momentum = momentum + 0.5 * angle * moved.force
    return _accept(chains, moved, before - _energy(moved, momentum), rng)


def jump(model: Model, q: SkewedNormal, chains: Chains, rng: np.random.Generator) -> Chains:
    """Propose fresh draws of q, which can cross a valley that no trajectory does."""
    fresh = Chains.at(model, q, rng.standard_normal(chains.noise.shape))
    return _accept(chains, fresh, fresh.log_weight - chains.log_weight, rng)[0]


def _accept(
    chains: Chains, moved: Chains, log_ratio: Array, rng: np.random.Generator
) -> tuple[Chains, Array]:
    xp = namespace(log_ratio)
    probability = xp.exp(xp.clip(log_ratio, -700.0, 0.0))
    accept = backend.constant(rng.random(len(log_ratio)), log_ratio) < probability
    pairs = zip(moved, chains, strict=True)
    kept = (xp.where(accept if new.ndim == 1 else accept[:, None], new, old) for new, old in pairs)
    return Chains(*kept), probability


def _energy(chains: Chains, momentum: Array) -> Array:
    return 0.5 * (chains.noise**2 + momentum**2).sum(axis=-1) - chains.log_weight
