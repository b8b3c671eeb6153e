"""Exact inference through a Cholesky factor: cubic time and quadratic memory in the rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from snapgp import backend
from snapgp.backend import Array, namespace
from snapgp.kernels import Kernel
from snapgp.means import Mean
from snapgp.solvers.base import Posterior, Probe, Sites


class DensePosterior(NamedTuple):
    kernel: Kernel
    prior_mean: Mean
    theta: Array
    X: Array
    y: Array
    factor: Array
    alpha: Array
    log_evidence: Array
    extra_jitter: Array

    @property
    def jitter(self) -> Array:
        scale = self.kernel.diagonal(self.theta, self.X).mean(axis=-1)
        return self.extra_jitter + backend.FLOOR + backend.NUGGET * scale

    def unbatched(self) -> list[Posterior]:
        if self.theta.ndim == 1:
            return [self]
        jitters = self.extra_jitter + 0.0 * self.log_evidence
        draws = zip(self.theta, self.factor, self.alpha, self.log_evidence, jitters, strict=True)
        kernel, mean, _, X, y, *_ = self
        return [DensePosterior(kernel, mean, theta, X, y, *rest) for theta, *rest in draws]

    def mean(self, X: Array) -> Array:
        return self._mean(self._covariance(self.X, X))

    def marginals(self, X: Array) -> tuple[Array, Array]:
        mean, whitened = self._project(X)
        prior = self.kernel.diagonal(self.theta, X) + self.prior_mean.variance(X)
        return mean, abs(prior - namespace(X).vecdot(whitened, whitened))

    def joint(self, X: Array) -> tuple[Array, Array]:
        mean, whitened = self._project(X)
        covariance = self._covariance(X, X) - whitened @ whitened.mT
        return mean, 0.5 * (covariance + covariance.mT)

    def leave_one_out(self) -> tuple[Array, Array]:
        variances = 0.5 / backend.diagonal(backend.half_inverse(self.factor))
        return self.y - self.alpha * variances, variances

    def _covariance(self, A: Array, B: Array) -> Array:
        return backend.add_into(
            self.kernel.matrix(self.theta, A, B), self.prior_mean.covariance(A, B)
        )

    def _mean(self, cross: Array) -> Array:
        return (self.alpha[..., None, :] @ cross)[..., 0, :]

    def _project(self, X: Array) -> tuple[Array, Array]:
        cross = self._covariance(self.X, X)
        return self._mean(cross), backend.solve_lower(self.factor, cross.mT)


@dataclass(frozen=True)
class Dense:
    name = "dense"

    def check_size(self, n_rows: int, kernel: Kernel, n_draws: int) -> None:
        n_matrices = 2 * sum(1 for _ in kernel.nodes()) + 4 + n_draws
        backend.check_memory(
            n_rows**2 * n_matrices,
            f"A dense fit of {n_rows:,} rows",
            "Fit on fewer rows.",
        )

    def condition(
        self, kernel: Kernel, mean: Mean, theta: Array, X: Array, sites: Sites
    ) -> tuple[Posterior, Callable[[bool], Probe]]:
        xp = namespace(X)
        gram, variances = kernel.gram(theta, X), sites.variances + backend.FLOOR
        factor, jitter = backend.cholesky(
            lambda: backend.add_diagonal(gram.matrix + mean.covariance(X, X), variances)
        )
        alpha = backend.cholesky_solve(factor, sites.values)
        log_evidence = (
            -0.5 * (xp.vecdot(alpha, sites.values) + X.shape[-2] * math.log(2 * math.pi))
        ) - xp.log(backend.diagonal(factor)).sum(axis=-1)

        def probe(with_information: bool) -> Probe:
            half = backend.half_inverse(factor)
            half_precisions = backend.diagonal(half)
            pushes, traces = gram.derivatives(alpha, None), gram.derivatives(None, half)
            if sites.slopes is not None:
                pushes = xp.concat([pushes, alpha[..., None] * sites.slopes], axis=-1)
                traces = xp.concat([traces, half_precisions[..., None] * sites.slopes], axis=-1)
            fit = 0.5 * backend.matvec(pushes.mT, alpha)
            information = None
            if with_information:
                whitened = backend.solve_lower(factor, pushes.mT)
                information = 0.5 * (whitened @ whitened.mT)
            return Probe(fit, traces.sum(axis=-2), information, alpha, 2.0 * half_precisions)

        fields = (kernel, mean, theta, X, sites.values, factor, alpha, log_evidence, jitter)
        return DensePosterior(*fields), probe
