"""The posterior of the inducing solver."""

import math
import weakref
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from snapgp import backend
from snapgp.backend import Array, namespace
from snapgp.kernels import Kernel
from snapgp.solvers import lowrank
from snapgp.solvers.base import Posterior, Sites
from snapgp.solvers.inducing.projection import Block, Features, Projection, Variant
from snapgp.solvers.lowrank import LowRankPosterior, Statistics

_MAX_ANCHORS = 1000


@dataclass(frozen=True, eq=False)
class InducingPosterior(LowRankPosterior):
    features: Features  # type: ignore[assignment]
    variant: Variant
    slack: Array  # what the evidence was charged for the unexplained variance

    @classmethod
    def of(cls, projection: Projection, sites: Sites) -> "InducingPosterior":
        features, variant, ratios = projection.features, projection.variant, []

        def statistics(block: Block) -> Statistics:
            ratios.append((block.remainder / block.variances).sum())
            return Statistics.of(block.features, block.values, block.variances)

        total = lowrank.total(map(statistics, projection.blocks(sites)))
        weights, log_evidence, misfit = lowrank.collapse(total)
        slack = 0.5 * variant.charged * sum(ratios)
        common = (*features[:3], projection.X, sites, log_evidence - slack, misfit)
        posterior = cls(*common, features, weights, variant, slack)
        _PROJECTIONS[posterior] = weakref.ref(projection)
        return posterior

    def with_kernel(self, kernel: Kernel) -> Posterior:
        return replace(self, kernel=kernel, features=self.features._replace(kernel=kernel))

    def remainder(self, X: Array, features: Array) -> Array:
        return self.features.remainder(X, features)

    def joint(self, X: Array) -> tuple[Array, Array]:
        mean, covariance = super().joint(X)
        own = self.features(X)[:, : len(self.features.Z)]
        return mean, covariance + self.kernel.matrix(self.theta, X, X) - own @ own.mT

    def sample_paths(
        self, n_samples: int, anchors: Array, n_features: int, rng: np.random.Generator
    ) -> Callable[[Array], Array]:
        """Paths of the prior supply what the points leave unexplained."""
        Z, (mean, root) = self.features.Z, self.weights
        anchors = np.r_[Z, anchors[-_MAX_ANCHORS:]]
        prior = self.kernel.features(self.theta, anchors, n_features, rng)
        mixing = rng.standard_normal((n_features, n_samples)) / math.sqrt(n_features)
        samples = mean + rng.standard_normal((n_samples, len(mean))) @ root
        samples[:, : len(Z)] -= lowrank.project(self.features.factor, prior(Z) @ mixing)
        return lambda X: self.features(X) @ samples.T + prior(X) @ mixing

    def fitted(self) -> tuple[Array, Array]:
        def moments(block: Block, mean: Array, variance: Array) -> tuple[Array, Array]:
            share = self.variant.absorbed * block.remainder / block.variances
            variance = (1 - share) * ((1 - share) * variance + share * block.variances)
            variance = variance + self.variant.charged * block.remainder
            return mean + share * (block.values - mean), variance

        return self._at_sites(moments)

    def leave_one_out(self, rows: np.ndarray | None = None) -> tuple[Array, Array]:
        def moments(block: Block, mean: Array, variance: Array) -> tuple[Array, Array]:
            inflation = 1.0 / (backend.relu(1.0 - variance / block.variances) + 1e-15)
            mean = mean - (block.values - mean) * (variance / block.variances * inflation)
            apart = (1 - self.variant.absorbed) * block.remainder
            return mean, block.variances * inflation + apart

        return self._at_sites(moments, rows)

    def projection(self) -> Projection:
        held = _PROJECTIONS.get(self, lambda: None)()
        return held or Projection(self.features, self.X, self.variant)

    def _at_sites(self, moments: Callable, rows: np.ndarray | None = None) -> tuple[Array, Array]:
        if rows is None:
            blocks = self.projection().blocks(self.sites)
        else:
            values, variances = self.sites.values, self.sites.variances + 0.0 * self.sites.values
            some = Projection(self.features, self.X[rows], self.variant)
            blocks = some.blocks(Sites(values[rows], variances[rows]))
        parts = [moments(block, *self.weights.marginals(block.features)) for block in blocks]
        mean, variance = map(namespace(self.X).concat, zip(*parts, strict=True))
        return mean, variance


# A site rule reuses the features while it holds them; a fitted model does not keep them alive.
_PROJECTIONS: "weakref.WeakKeyDictionary[Posterior, Callable]" = weakref.WeakKeyDictionary()
