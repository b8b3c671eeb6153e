"""Sparse variational GPs that share inputs, inducing points and a kernel: one layer of a model.

Their whitened weights (see `solvers.lowrank`) have covariances with common principal axes. So a
layer of any width costs one product with an M x M matrix.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from snapgp import backend
from snapgp.backend import Array
from snapgp.deep.covariance import covariance
from snapgp.deep.loop import Weights, array, tensor, tensors
from snapgp.kernels import Kernel
from snapgp.solvers import lowrank
from snapgp.storage.codec import register_deep

_JITTER = 1e-8
_START_ROWS = 5000
_RATE = 0.06  # of natural-gradient steps
_MOMENTUM = 0.8
_FORGETTING = 0.1
_MEASURE_EVERY, _TURN_EVERY = 2, 10  # steps between updates of the curvature, and of the axes


@register_deep
class Layer(NamedTuple):
    """The kernel is stationary. Weights are independent along the axes, as (width, M)."""

    kernel: Kernel
    theta: Array
    points: Array
    basis: Array  # from covariances with the points to features along the axes
    means: Array
    variances: Array

    def features(self, X: Array) -> Array:
        return self.kernel.matrix(self.theta, self.points, X).mT @ self.basis

    def marginals(self, X: Array, features: Array) -> tuple[Array, Array]:
        """Each is (rows, width)."""
        prior = self.kernel.diagonal(self.theta, X)[:, None]
        explained = (features * features) @ (1.0 - self.variances).mT
        return features @ self.means.mT, abs(prior - explained)

    def joint(self, X: np.ndarray, scales: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and covariance of the sum of its functions times `scales` (rows, width)."""
        features, total = self.features(X), self.kernel.matrix(self.theta, X, X)
        total *= scales @ scales.T
        for scale, variances in zip(scales.T, self.variances, strict=True):
            scaled = scale[:, None] * features
            total -= (scaled * (1.0 - variances)) @ scaled.T
        return np.vecdot(features @ self.means.T, scales), 0.5 * (total + total.T)

    def normals(self, n_draws: int, rng: np.random.Generator) -> np.ndarray:
        """For `drawn`, in opposite pairs."""
        half = rng.standard_normal(((n_draws + 1) // 2, len(self.means), len(self.points) + 1))
        return np.concatenate([half, -half])[:n_draws]

    def drawn(self, X: np.ndarray, normals: np.ndarray) -> np.ndarray:
        """One draw of its functions. What the points leave open moves together at all rows."""
        features = self.features(X)
        rest = lowrank.unexplained(self.kernel.diagonal(self.theta, X), features)
        weights = self.means + np.sqrt(self.variances) * normals[:, 1:]
        return features @ weights.T + np.sqrt(rest)[:, None] * normals[:, 0]


class Learner:
    """A layer in training. Adam moves its θ and its points, and natural gradients its weights.

    The precision of a function's weights is I + its share × `curvature`, which is a running sum
    over rows of φφᵀ times the loss's curvature in the layer's values there. A model sets that
    as `precisions` if it knows it; otherwise the squared slopes of the loss stand in.
    """

    precisions: Tensor | None = None

    def __init__(self, name: str, kernel: Any, width: int, size: int, device: str) -> None:
        self.name, self.kernel, self.steps = name, kernel, 0
        self.means: Any = tensor(np.zeros((width, size)), device).requires_grad_()
        self.axes = torch.eye(size).to(self.means.detach())
        self.curvature, self.velocity = 0.0 * self.axes, torch.zeros_like(self.means)
        self.shares, self.variances = 1.0 + self.velocity[:, :1], 1e-4 + self.velocity

    def layer(self, weights: Weights) -> Layer:
        theta, points = weights[f"{self.name}.theta"], weights[f"{self.name}.points"]
        factor = lowrank.inducing_factor(covariance(self.kernel, theta, points, points), _JITTER)
        basis = backend.solve_upper(factor, self.axes.mT).mT
        return Layer(self.kernel, theta, points, basis, self.means @ self.axes, self.variances)

    def fitted(self, weights: Weights) -> Layer:
        return Layer(self.kernel, *map(array, self.layer(weights)[1:]))

    def __call__(self, weights: Weights, X: Tensor) -> tuple[Tensor, Tensor]:
        layer = self.layer(weights)
        self.features = covariance(self.kernel, layer.theta, X, layer.points) @ layer.basis
        self.values, variances = layer.marginals(X, self.features)
        self.values.retain_grad()
        return self.values, variances

    def divergence(self) -> Tensor:
        """From the prior. `step` knows its gradient."""
        return 0.5 * (self.means.detach() ** 2 + self.variances - self.variances.log() - 1).sum()

    def step(self, pace: float, n_rows: int) -> None:
        """After the backward pass of a loss that estimates the whole bound, from `n_rows` rows."""
        boost = n_rows / len(self.features)
        if self.steps % _MEASURE_EVERY == 0:
            precisions = self.precisions
            if precisions is None:
                precisions = (self.values.grad / boost) ** 2
            self._measure(boost * precisions.expand_as(self.values), pace)
        if self.steps % _TURN_EVERY == 0:
            sizes, self.axes = torch.linalg.eigh(self.curvature)
            self.variances = 1 / (1 + self.shares / (self.shares.sum() + 1e-300) * sizes.relu())
        natural = ((self.means.grad + self.means) @ self.axes * self.variances) @ self.axes.mT
        self.means -= pace * _RATE * self.velocity.lerp_(natural, 1 - _MOMENTUM)
        self.means.grad, self.steps = None, self.steps + 1

    def start_at(
        self, start: Weights, X: np.ndarray, Y: np.ndarray, noise: float, rng: np.random.Generator
    ) -> None:
        """Fit the weights to some of these observations of its functions."""
        rows, device = rng.permutation(len(X))[:_START_ROWS], str(self.means.device)
        with torch.no_grad():
            features = array(self.layer(tensors(start, device)).features(tensor(X[rows], device)))
            statistics = lowrank.Statistics.of(features, Y[rows].T, np.full(len(rows), noise))
            self.means[:] = tensor(lowrank.collapse(statistics)[0].mean, device)

    def _measure(self, precisions: Tensor, pace: float) -> None:
        weight = max(_FORGETTING * max(pace, 0.2), 1 / (1 + self.steps))
        along = (self.features.mT * precisions.sum(1)) @ self.features
        self.curvature.lerp_(self.axes @ along @ self.axes.mT, weight)
        self.shares.lerp_(precisions.sum(0)[:, None], weight)
