"""Exact inference through a Cholesky factor: cubic time and quadratic memory in the rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from snapgp import backend
from snapgp.backend import Array, namespace
from snapgp.kernels import Kernel
from snapgp.kernels.base import Gram
from snapgp.means import Mean
from snapgp.solvers import exact
from snapgp.solvers.base import Conditioned, Posterior, Probe, Sites, Solver

_UNINFORMATIVE = 1e8  # a site variance past which K⁻¹ has lost the function's own


class DensePosterior(NamedTuple):
    kernel: Kernel
    prior_mean: Mean
    theta: Array
    X: Array
    sites: Sites
    factor: Array
    alpha: Array
    log_evidence: Array
    misfit: Array
    extra_jitter: Array
    gain: Array = 1.0  # on the whole covariance, as (..., 1)

    @property
    def jitter(self) -> Array:
        scale = self.kernel.diagonal(self.theta, self.X).mean(axis=-1)
        return self.extra_jitter + backend.FLOOR + backend.NUGGET * scale

    def unbatched(self) -> list[Posterior]:
        if self.theta.ndim == 1:
            return [self]
        kernel, mean, _, X, sites, *_ = self
        variances = sites.variances + 0.0 * self.alpha
        own_sites = [sites._replace(variances=own, slopes=None) for own in variances]
        jitters, gains = (
            value + 0.0 * self.misfit for value in (self.extra_jitter, np.ravel(self.gain))
        )
        parts = (own_sites, self.factor, self.alpha, self.log_evidence, self.misfit, jitters, gains)
        draws = zip(self.theta, *parts, strict=True)
        return [DensePosterior(kernel, mean, theta, X, *rest) for theta, *rest in draws]

    def rescaled(self, gain: Array) -> Posterior:
        return self._replace(gain=gain.reshape(*self.theta.shape[:-1], 1))

    def with_kernel(self, kernel: Kernel) -> Posterior:
        return self._replace(kernel=kernel)

    def mean(self, X: Array) -> Array:
        return self._mean(self._cross(X))

    def marginals(self, X: Array) -> tuple[Array, Array]:
        return self.linearise(X)[:2]

    def joint(self, X: Array) -> tuple[Array, Array]:
        mean, whitened = self._project(X)
        covariance = exact.prior_covariance(self, X, X) - whitened @ whitened.mT
        return mean, 0.5 * self.gain * (covariance + covariance.mT)

    def linearise(self, X: Array) -> tuple[Array, Array, Callable[[Array, Array], Array]]:
        mean, whitened = self._project(X)
        variance = self.gain * abs(
            exact.prior_variance(self, X) - namespace(X).vecdot(whitened, whitened)
        )

        def backward(d_mean: Array, d_variance: Array) -> Array:
            d_variance = (self.gain * d_variance)[..., None]
            solved = backend.solve_upper(self.factor, -2.0 * d_variance * whitened)
            weight = (solved + d_mean[..., None] * self.alpha[..., None, :]).mT
            weight = self.sites.stencil.spread(weight)
            return exact.input_gradient(self, X, weight, d_variance)

        return mean, variance, backward

    def whiten(self, covariances: Array) -> Array:
        return backend.solve_lower(self.factor, covariances.copy())

    def sample_paths(
        self, n_samples: int, anchors: Array, n_features: int, rng: np.random.Generator
    ) -> Callable[[Array], Array]:
        def solve(rows: Array) -> Array:
            return backend.solve_upper(self.factor, backend.solve_lower(self.factor, rows))

        return exact.corrected_paths(self, solve, n_samples, anchors, n_features, rng, self.gain)

    def leave_one_out(self) -> tuple[Array, Array]:
        variances = 1.0 / backend.inverse_diagonal(self.factor)
        return self.sites.values - self.alpha * variances, self.gain * variances

    def fitted(self) -> tuple[Array, Array]:
        noise = (
            self.sites.variances
            + backend.FLOOR
            + namespace(self.alpha).asarray(self.extra_jitter)[..., None]
        )
        variances = noise * abs(1.0 - noise * backend.inverse_diagonal(self.factor))
        mean, variances = self.sites.values - noise * self.alpha, self.gain * variances
        if noise.max() > _UNINFORMATIVE and self.alpha.shape == self.X.shape[:1]:
            lost = noise + 0.0 * mean > _UNINFORMATIVE
            mean[lost], variances[lost] = self.marginals(self.X[lost])
        return mean, variances

    def _cross(self, X: Array) -> Array:
        return self.sites.stencil.observe(exact.prior_covariance(self, self.X, X))

    def _mean(self, cross: Array) -> Array:
        return (self.alpha[..., None, :] @ cross)[..., 0, :]

    def _project(self, X: Array) -> tuple[Array, Array]:
        cross = self._cross(X)
        return self._mean(cross), backend.solve_lower(self.factor, cross.mT)


@dataclass(frozen=True)
class Dense(Solver):
    name = "dense"
    batches = True

    def check_size(self, n_rows: int, kernel: Kernel, n_draws: int) -> None:
        n_matrices = 2 * sum(1 for _ in kernel.nodes()) + 4 + n_draws
        backend.check_memory(
            n_rows**2 * n_matrices,
            f"A dense fit of {n_rows:,} rows",
            "Use solver='auto', or fit on fewer rows.",
        )

    def prepare(
        self, kernel: Kernel, mean: Mean, theta: Array, X: Array
    ) -> Callable[[Sites], Conditioned]:
        return partial(self._condition, kernel, mean, theta, X, kernel.gram(theta, X))

    def _condition(
        self, kernel: Kernel, mean: Mean, theta: Array, X: Array, gram: Gram, sites: Sites
    ) -> Conditioned:
        xp = namespace(X)
        variances = sites.variances + backend.FLOOR
        observe, spread = sites.stencil.observe, sites.stencil.spread

        def covariance() -> Array:
            matrix = observe(observe(gram.matrix + mean.covariance(X, X)).mT).mT
            return backend.add_diagonal(matrix, variances)

        factor, jitter = backend.cholesky(covariance)
        alpha = backend.cholesky_solve(factor, sites.values)
        misfit = xp.vecdot(alpha, sites.values)
        log_evidence = -0.5 * (misfit + alpha.shape[-1] * math.log(2 * math.pi))
        log_evidence -= xp.log(backend.diagonal(factor)).sum(axis=-1)

        def probe(with_information: bool) -> Probe:
            half = backend.half_inverse(factor)
            half_precisions = backend.diagonal(half)
            pushes = observe(gram.derivatives(spread(alpha[..., None])[..., 0], None))
            traces = gram.derivatives(None, spread(spread(half).mT).mT).sum(axis=-2)
            if sites.slopes is not None:
                pushes = xp.concat([pushes, alpha[..., None] * sites.slopes], axis=-1)
                noise = (half_precisions[..., None] * sites.slopes).sum(axis=-2)
                traces = xp.concat([traces, noise], axis=-1)
            fit = 0.5 * backend.matvec(pushes.mT, alpha)
            information = None
            if with_information:
                whitened = backend.solve_lower(factor, pushes.mT)
                information = 0.5 * (whitened @ whitened.mT)
            return Probe(fit, traces, information, alpha, 2.0 * half_precisions)

        fields = (kernel, mean, theta, X, sites, factor, alpha, log_evidence, misfit, jitter)
        return DensePosterior(*fields), probe
