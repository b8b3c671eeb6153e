"""Losses of the default networks: first steering to the mode, then the posterior round it."""

from itertools import pairwise

import numpy as np
import torch

from snapgp import backend
from snapgp.inference.hamiltonian import Chains, transition
from snapgp.networks.attention import Weights
from snapgp.networks.posterior import approximate, posterior_shapes
from snapgp.networks.reading import Reading, context, read
from snapgp.networks.steering import steer, steering_shapes
from snapgp.training.loop import Loss, Phase, Recipe
from snapgp.training.tasks import Tasks, simulate

_ROUNDS = 5


def recipe(steps: int = 48_000) -> Recipe:
    shapes = {**steering_shapes(48, 2), **posterior_shapes(64, 3)}
    phases = [
        Phase("steer", steps * 5 // 8, 3e-3, steering_loss),
        Phase("posterior", steps - steps * 5 // 8, 2e-3, posterior_loss),
    ]
    return Recipe(shapes, phases)


def steering_loss(weights: Weights, rng: np.random.Generator, device: str) -> Loss:
    """Each round's distance from the mode, relative to the last round's.

    Probes are constants to autograd and their analytic gradient is the upstream one, so nothing
    differentiates through a factorisation. Dividing by the natural norms of the gradients keeps
    noise-free tasks, with their thousands of nats, from drowning the rest.
    """
    tasks = simulate(rng, device)
    on_subset = (
        int(rng.integers(1, 5)) if tasks.model.y.shape[-1] > 60 and rng.random() < 0.4 else 0
    )
    thetas, readings = _unroll(weights, tasks, rng, _ROUNDS + on_subset // 2, on_subset)
    loss = 0.0
    for theta, (before, after) in zip(thetas, pairwise(readings), strict=True):
        norm = ((before.gain + 1.0) * (after.gain + 0.2)).sqrt()
        leverage = (after.raw_gradient * (after.theta - before.theta)).norm(dim=-1)
        norm = norm.maximum(leverage / 2)  # on a ridge, single entries pull far harder than the sum
        loss = loss - ((theta * after.raw_gradient).sum(-1) / norm).mean()
    gains = {f"log_gain_{i}": readings[i].gain.log1p().mean().item() for i in (2, 4)}
    return Loss(loss, gains)


def posterior_loss(weights: Weights, rng: np.random.Generator, device: str) -> Loss:
    """Minus the log density of a posterior draw, which makes the network cover all the mass.

    A task from the prior comes with an exact draw. For another, MCMC moves one of the network's
    own draws; the unmoved draw, whose score averages zero, cancels most of the noise.
    """
    model, _, truth = tasks = simulate(rng, device, max_rows=250, from_prior=0.45)
    with torch.no_grad():
        thetas, readings = _unroll(weights, tasks, rng, int(rng.integers(3, 7)), 0)
    reading = readings[-2]
    mode = torch.where((readings[-1].value > reading.value)[:, None], thetas[-1], reading.theta)
    q = approximate(weights, reading, context(model), mode)
    baseline = 0.0
    if truth is None:
        with torch.no_grad():
            own = Chains.at(model, q, backend.constant(rng.standard_normal(mode.shape), mode))
            moved = own
            for _ in range(2):
                moved, _ = transition(model, q, moved, rng.uniform(0.15, 0.45, len(mode)), 4, rng)
        truth, baseline = moved.theta, q.log_density(own.theta)
    log_density = q.log_density(truth)
    with torch.no_grad():  # a draw from a far mode must not blow up the step
        surprise = (q.log_density(q.median) - log_density) / (2 * model.space.size + 10)
        share = (reading.gain < 3.0) / surprise.clamp_min(1.0) / model.space.size**0.5
    loss = (share * (baseline - log_density)).mean()
    name = "moved" if tasks.truth is None else "exact"
    return Loss(loss, {name: loss.item()})


def _unroll(
    weights: Weights, tasks: Tasks, rng: np.random.Generator, n_rounds: int, on_subset: int
) -> tuple[list[torch.Tensor], list[Reading]]:
    """Each round's step, and the readings before and after. The first few see only some rows."""
    subset = tasks.model.take(slice(int(tasks.model.y.shape[-1] / rng.uniform(2, 5))))
    models = [subset] * on_subset + [tasks.model] * (n_rounds + 1 - on_subset)
    thetas, readings, memory = [], [read(models[0], models[0].evaluate(tasks.start))], None
    for model, following in pairwise(models):
        theta, memory = steer(weights, readings[-1], context(model, following.y.shape[-1]), memory)
        if following is not model:
            memory = memory._replace(value=None)
        thetas.append(theta)
        readings.append(read(following, following.evaluate(model.space.confine(theta.detach()))))
    return thetas, readings
