"""Defaults for the posteriors of solvers that take one θ at a time."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from snapgp import backend
from snapgp.backend import Array
from snapgp.kernels import Kernel
from snapgp.kernels.base import STEP, steps
from snapgp.means import Mean
from snapgp.solvers.base import Posterior, Sites


@dataclass(frozen=True, eq=False)
class SinglePosterior(ABC):
    """See `Posterior`."""

    kernel: Kernel
    prior_mean: Mean
    theta: Array
    X: Array
    sites: Sites
    log_evidence: Array
    misfit: Array

    @abstractmethod
    def marginals(self, X: Array) -> tuple[Array, Array]: ...

    @abstractmethod
    def joint(self, X: Array) -> tuple[Array, Array]: ...

    @abstractmethod
    def sample_paths(
        self, n_samples: int, anchors: Array, n_features: int, rng: np.random.Generator
    ) -> Callable[[Array], Array]: ...

    @property
    def jitter(self) -> Array:
        return backend.FLOOR

    def unbatched(self) -> list[Posterior]:
        return [self]

    def with_kernel(self, kernel: Kernel) -> Posterior:
        return replace(self, kernel=kernel)

    def mean(self, X: Array) -> Array:
        return self.marginals(X)[0]

    def fitted(self) -> tuple[Array, Array]:
        return self.marginals(self.X)

    def leave_one_out(self) -> tuple[Array, Array]:
        (mean, variance), noise = self.fitted(), self.sites.variances + backend.FLOOR
        inflation = 1.0 / np.maximum(1.0 - variance / noise, 1e-12)
        return self.sites.values - (self.sites.values - mean) * inflation, noise * inflation

    def linearise(self, X: Array) -> tuple[Array, Array, Callable[[Array, Array], Array]]:
        changes = [np.subtract(self.marginals(X + h), self.marginals(X - h)) for h in steps(X)]
        of_mean, of_variance = np.stack(changes, axis=-1) / (2 * STEP)

        def backward(d_mean: Array, d_variance: Array) -> Array:
            return d_mean[..., None] * of_mean + d_variance[..., None] * of_variance

        return *self.marginals(X), backward

    def whiten(self, covariances: Array) -> Array:
        raise ValueError("This needs solver='dense'.")

    def rescaled(self, gain: Array) -> Posterior:
        raise ValueError("This needs solver='dense'.")
