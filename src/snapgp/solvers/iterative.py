"""Exact inference by conjugate gradients: quadratic time and linear memory in the rows.

The kernel matrix is made again, tile by tile, for every product with it.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from snapgp import backend
from snapgp.backend import Array, namespace
from snapgp.kernels import Kernel
from snapgp.kernels.base import Cross, check_count, weighted
from snapgp.means import Mean
from snapgp.solvers import conjugate, exact
from snapgp.solvers.base import Conditioned, Probe, Sites, Solver
from snapgp.solvers.preconditioner import Layout, Vecchia
from snapgp.solvers.single import SinglePosterior
from snapgp.solvers.stencil import Direct

# Shares of the diagonal, tried in turn. Tiles are rounded anew in each product, so this solver
# needs more than a factorisation does.
_NUGGETS = (1e-11, 1e-9, 1e-7, 1e-5)
_PATIENCE = 300  # iterations
_LEFT_OUT_PROBES = 512
_TIGHT = 1e-8  # a tolerance for means, gradients and samples, whose errors go with its root
_UNINFORMATIVE = 1e6  # noise over prior variance, past which K⁻¹ has lost the function's variance


@dataclass(frozen=True, eq=False)
class Tiled:
    """The prior covariance of the rows `X`."""

    kernel: Kernel
    prior_mean: Mean
    theta: Array
    X: Array
    tile_rows: int
    nugget: float = 0.0

    def tiles(self) -> Iterator[tuple[slice, slice]]:
        """Of the lower triangle. On the diagonal the two slices are one object."""
        edges = [slice(i, i + self.tile_rows) for i in range(0, len(self.X), self.tile_rows)]
        return ((a, b) for i, a in enumerate(edges) for b in edges[: i + 1])

    def tile(self, a: Array, b: Array) -> Cross:
        if a is not b:
            return self.kernel.cross(self.theta, self.X[a], self.X[b])
        matrix, derivatives, _ = self.kernel.gram(self.theta, self.X[a])
        raised = backend.add_diagonal(namespace(matrix).ones_like(matrix), self.nugget)
        return Cross(matrix * raised, lambda v, weight: derivatives(v, weighted(raised, weight)))

    def covariance(self, a: Array, b: Array) -> Array:
        A, B = self.X[a], self.X[b]
        matrix = self.tile(a, b).matrix if a is b else self.kernel.matrix(self.theta, A, B)
        return backend.add_into(matrix, self.prior_mean.covariance(A, B))

    def product(self, noise: Array, rows: Array) -> Array:
        result = rows * noise
        for a, b in self.tiles():
            matrix = self.covariance(a, b)
            result[:, b] += rows[:, a] @ matrix
            if a is not b:
                result[:, a] += rows[:, b] @ matrix.mT
        return result

    def contractions(self, v: Array, left: Array, right: Array) -> tuple[Array, Array]:
        """Kₚv as (N, P), and tr(leftᵀ right Kₚ) for a product that is symmetric."""
        pushes, traces = backend.constant(np.zeros((len(v), len(self.theta))), v), 0.0
        for a, b in self.tiles():
            tile = self.tile(a, b)
            pushes[a] += tile.derivatives(v[b], None)
            trace = tile.derivatives(None, left[:, a].mT @ right[:, b]).sum(axis=0)
            traces = traces + (trace if a is b else 2.0 * trace)
            if a is not b:
                pushes[b] += self.tile(b, a).derivatives(v[a], None)
        return pushes, traces


@dataclass(frozen=True, eq=False)
class IterativePosterior(SinglePosterior):
    """Variances are the true errors of the approximate solves, so they are never too small."""

    prior: Tiled
    noise: Array
    preconditioner: Vecchia
    found: conjugate.Estimate
    tolerance: float

    @cached_property
    def alpha(self) -> Array:
        """K⁻¹y, more exactly than the search for θ needs it."""
        return self.found.alpha + self._solve(self.found.residual[None], _TIGHT).x[0]

    @property
    def jitter(self) -> Array:
        return backend.FLOOR + self.prior.nugget * self.kernel.diagonal(self.theta, self.X).mean()

    def mean(self, X: Array) -> Array:
        return self.alpha @ exact.prior_covariance(self, self.X, X)

    def marginals(self, X: Array) -> tuple[Array, Array]:
        return self._predict(X, self.tolerance)[:2]

    def joint(self, X: Array) -> tuple[Array, Array]:
        mean, _, weights, doubled = self._predict(X, self.tolerance)
        covariance = exact.prior_covariance(self, X, X) - weights @ doubled.mT
        return mean, 0.5 * (covariance + covariance.mT)

    def linearise(self, X: Array) -> tuple[Array, Array, Callable[[Array, Array], Array]]:
        mean, variance, weights, _ = self._predict(X, _TIGHT)

        def backward(d_mean: Array, d_variance: Array) -> Array:
            weight = d_mean[:, None] * self.alpha - 2.0 * d_variance[:, None] * weights
            return exact.input_gradient(self, X, weight.mT, d_variance[:, None])

        return mean, variance, backward

    def sample_paths(
        self, n_samples: int, anchors: Array, n_features: int, rng: np.random.Generator
    ) -> Callable[[Array], Array]:
        return exact.corrected_paths(
            self, lambda rows: self._solve(rows, _TIGHT).x, n_samples, anchors, n_features, rng
        )

    @cached_property
    def precisions(self) -> Array:
        """The diagonal of K⁻¹ would take a solve for each row, so this is that of P⁻¹."""
        return self.preconditioner.inverse_diagonal()

    def leave_one_out(self) -> tuple[Array, Array]:
        """Random probes refine the precisions, but not for a site rule, which asks every sweep."""
        precisions = self.precisions
        if self.sites.slopes is not None or self.noise.min() == self.noise.max():
            z = self.preconditioner.sample(_LEFT_OUT_PROBES, np.random.default_rng(0))
            probes = self.preconditioner.solve(z)
            errors = self._solve(z, 1e-5 * len(precisions)).x - probes
            precisions = abs(precisions + (errors * probes).mean(axis=0))
        return self.sites.values - self.alpha / precisions, 1.0 / precisions

    def fitted(self) -> tuple[Array, Array]:
        mean = self.sites.values - self.noise * self.alpha
        variance = self.noise * abs(1.0 - self.noise * self.precisions)
        lost = self.noise > _UNINFORMATIVE * exact.prior_variance(self, self.X)
        if lost.any():
            mean[lost], variance[lost] = self.marginals(self.X[lost])
        return mean, variance

    def _solve(self, rows: Array, tolerance: float, ceiling: Array = None) -> conjugate.Solution:
        product = partial(self.prior.product, self.noise)
        return conjugate.solve(product, self.preconditioner.solve, rows, tolerance, ceiling)

    def _predict(self, X: Array, tolerance: float) -> tuple[Array, Array, Array, Array]:
        """The marginals; the weights w near K⁻¹k; and 2k - Kw."""
        cross, prior = exact.prior_covariance(self, self.X, X).mT, exact.prior_variance(self, X)
        weights, residuals, _ = self._solve(cross, tolerance, prior)
        doubled = cross + residuals
        variance = abs(prior - namespace(X).vecdot(weights, doubled))
        return cross @ self.alpha, variance, weights, doubled


@dataclass(frozen=True)
class Iterative(Solver):
    """Preconditioned conjugate gradients, which never store the kernel matrix.

    `rank` and `n_neighbours` size the preconditioner. `n_probes` random vectors estimate what it
    misses of the log determinant. `tolerance` is the share by which a variance may be too large.
    The kernel is evaluated on `tile_rows` rows at a time; a GPU wants thousands.
    """

    rank: int = 256
    n_neighbours: int = 384
    n_probes: int = 15
    tolerance: float = 0.01
    tile_rows: int = 192

    name = "iterative"

    def __post_init__(self) -> None:
        for name in ("rank", "n_neighbours", "n_probes", "tile_rows"):
            check_count(name, getattr(self, name))
        if not 0 < self.tolerance < 1:
            raise ValueError(f"tolerance must lie between 0 and 1, not {self.tolerance!r}.")

    def check_size(self, n_rows: int, kernel: Kernel, n_draws: int) -> None:
        width = (n_draws + 2) * (self.rank + self.n_neighbours + 256) + 8 * 512
        what = f"An iterative fit of {n_rows:,} rows"
        backend.check_memory(n_rows * width, what, "Use solver='inducing'.")

    def prepare(
        self, kernel: Kernel, mean: Mean, theta: Array, X: Array
    ) -> Callable[[Sites], Conditioned]:
        prior = Tiled(kernel, mean, theta, X, self.tile_rows)
        return partial(self.condition, prior, Layout.of(X, self.rank, self.n_neighbours))

    def condition(self, prior: Tiled, layout: Layout, sites: Sites) -> Conditioned:
        if not isinstance(sites.stencil, Direct):
            raise ValueError("solver='iterative' takes no derivatives. Use solver='dense'.")
        for nugget in _NUGGETS[:-1]:
            with suppress(np.linalg.LinAlgError):
                return self._attempt(replace(prior, nugget=nugget), layout, sites)
        return self._attempt(replace(prior, nugget=_NUGGETS[-1]), layout, sites)

    def _attempt(self, prior: Tiled, layout: Layout, sites: Sites) -> Conditioned:
        noise = sites.variances + backend.FLOOR + 0.0 * sites.values
        near = Vecchia.of(prior.covariance, noise, layout)
        found = conjugate.estimate(
            partial(prior.product, noise), near, sites.values, self.n_probes, _PATIENCE
        )
        known = (sites, found.log_evidence, found.misfit, prior, noise, near, found)
        posterior = IterativePosterior(
            prior.kernel, prior.prior_mean, prior.theta, prior.X, *known, self.tolerance
        )
        return posterior, partial(_probe, posterior)


def _probe(posterior: IterativePosterior, information: bool) -> Probe:
    """Traces with P⁻¹ are exact, and only those with K⁻¹ - P⁻¹ are estimated."""
    prior, near, found = posterior.prior, posterior.preconditioner, posterior.found
    xp, alpha, correction = namespace(found.alpha), found.alpha, near.correction()
    errors = (found.solved - found.probes) / (2 * len(found.probes))
    left = xp.concat([-correction, errors, found.probes])
    right = xp.concat([correction, found.probes, errors])
    pushes, traces = prior.contractions(alpha, left, right)
    for rows, weight in near.local_precisions():
        traces = traces + prior.tile(rows, rows).derivatives(None, weight).sum(axis=0)
    if (slopes := posterior.sites.slopes) is not None:
        diagonal = posterior.precisions + 2.0 * (errors * found.probes).sum(axis=0)
        pushes = xp.concat([pushes, alpha[:, None] * slopes], axis=-1)
        traces = xp.concat([traces, (diagonal[:, None] * slopes).sum(axis=0)])
    curvature = 0.5 * near.solve(pushes.mT) @ pushes if information else None
    return Probe(0.5 * alpha @ pushes, 0.5 * traces, curvature, alpha, posterior.precisions)
