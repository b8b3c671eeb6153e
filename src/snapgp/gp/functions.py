"""The posterior as functions of the inputs: its gradients, and samples that can be called."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from snapgp import backend
from snapgp.gp.blocks import each_draw
from snapgp.gp.model import Model
from snapgp.gp.setup import Component
from snapgp.solvers import Posterior

if TYPE_CHECKING:
    from snapgp.gp.mixture import Mixture

_N_FEATURES = 2048
_N_ANCHORS = 300
_ALL_ANCHORS_UP_TO = 4000  # rows
_CHUNK_ROWS = 512

Function = Callable[[np.ndarray], np.ndarray]


def gradients(
    mixture: "Mixture", X: np.ndarray, include_noise: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Of the mixture's mean and variance at each row, in the user's units."""
    chunks = [_gradients(mixture, X[rows], include_noise) for rows in mixture.chunks(*X.shape)]
    mean, variance = np.concatenate(chunks, axis=1)
    return mean + _given_gradient(mixture.components[0], X), variance


def sample_functions(mixture: "Mixture", n_samples: int, rng: np.random.Generator) -> Function:
    """A function from rows to (rows, n_samples). Each sample keeps one draw of θ."""
    chosen = mixture.choose(n_samples, rng)
    draws = [(c, posterior) for c in mixture.components for posterior in c.each_posterior()]
    parts = []
    for draw in np.unique(chosen):
        (c, posterior), samples = draws[draw], np.flatnonzero(chosen == draw)
        parts.append((c.setup, samples, paths(c, posterior, len(samples), rng)))

    def function(X: np.ndarray) -> np.ndarray:
        values = np.empty((len(X), n_samples))
        for setup, samples, path in parts:
            values[:, samples] = setup.warp.inverse(setup.scaling.outputs(path(X)))
        return values + mixture.given(X)[:, None]

    return function


def paths(
    component: Component, posterior: Posterior, n_samples: int, rng: np.random.Generator
) -> Function:
    """Samples in model units, as a function of rows in the user's."""
    path = posterior.sample_paths(n_samples, anchors(component, rng), _N_FEATURES, rng)

    def function(X: np.ndarray) -> np.ndarray:
        Z = component.setup.scaling.inputs(X)
        return np.vstack([path(Z[i : i + _CHUNK_ROWS]) for i in range(0, len(Z), _CHUNK_ROWS)])

    return function


def sample_prior(model: Model, n_samples: int, rng: np.random.Generator) -> np.ndarray:
    """At the model's rows, with the hyperparameters that its kernel states."""
    model.solver.check_size(len(model.X), model.kernel, 0)
    theta = model.space.expand(model.space.stated())
    factor, _ = backend.cholesky(lambda: model.kernel.gram(theta, model.X).matrix)
    return factor @ rng.standard_normal((len(factor), n_samples))


def _gradients(mixture: "Mixture", X: np.ndarray, include_noise: bool) -> np.ndarray:
    weights, means, mean_slopes, variance_slopes = [], [], [], []
    for c in mixture.components:
        scaling, warp = c.setup.scaling, c.setup.warp
        mean, variance = each_draw(c, X, lambda posterior, Z: posterior.marginals(Z))[..., None]
        variance = variance + include_noise * c.noise(None)[..., None]
        slopes = each_draw(c, X, _both_slopes, X.shape[1])
        slopes = slopes / scaling.x_scale
        moments = scaling.outputs(mean), scaling.y_variance * variance
        changes = warp.slopes(*moments, scaling.y_scale * slopes[0], scaling.y_variance * slopes[1])
        weights.append(np.full((len(mean), 1, 1), c.weight / len(mean)))
        means.append(warp.mean(*moments))
        mean_slopes.append(changes[0])
        variance_slopes.append(changes[1])
    weight, mean, slope, bend = map(np.concatenate, (weights, means, mean_slopes, variance_slopes))
    deviation = mean - (weight * mean).sum(axis=0)
    return (weight * np.array([slope, bend + 2 * deviation * slope])).sum(axis=1)


def _both_slopes(posterior: Posterior, Z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    mean, _, backward = posterior.linearise(Z)
    ones, zeros = np.ones_like(mean), np.zeros_like(mean)
    return backward(ones, zeros), backward(zeros, ones)


def _given_gradient(component: Component, X: np.ndarray) -> np.ndarray:
    given, steps = component.setup.mean.given, 1e-6 * component.setup.scaling.x_scale
    return np.column_stack([given(X + h) - given(X - h) for h in np.diag(steps)]) / (2 * steps)


def anchors(component: Component, rng: np.random.Generator) -> np.ndarray:
    """The training rows or some of them, and random ones in and around their box."""
    X = component.model.X
    low, span = X.min(axis=0), np.ptp(X, axis=0)
    labels = np.array([column.kind == "category" for column in component.model.columns])
    around = low + span * rng.uniform(-0.25, 1.25, (_N_ANCHORS, len(span)))
    seen = np.take_along_axis(X, rng.integers(len(X), size=around.shape), axis=0)
    X = X if len(X) <= _ALL_ANCHORS_UP_TO else X[rng.choice(len(X), 2 * _N_ANCHORS, replace=False)]
    return np.r_[X, np.where(labels, seen, around)]
