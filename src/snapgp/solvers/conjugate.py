"""Solves and log determinants of a positive definite matrix K that is known only by its products.

Vectors are the rows of a matrix (S, N), so that one product with K serves them all.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np
from scipy.linalg import eigh_tridiagonal

from snapgp import backend
from snapgp.backend import Array, namespace

Product: TypeAlias = Callable[[Array], Array]  # from rows v to rows Kv

_MAX_ITERATIONS = 5000
_DATA_ERROR = 1e-3  # left in yᵀK⁻¹y
_PROBE_ERROR = 0.1  # left in zᵀK⁻¹z, which is about N


class Preconditioner(Protocol):
    """A matrix P near K. The nearer, the fewer the iterations and the better the estimates."""

    @property
    def log_determinant(self) -> Array: ...

    def solve(self, rows: Array) -> Array:
        """P⁻¹ applied to each row. It must not overwrite them."""

    def sample(self, n_samples: int, rng: np.random.Generator) -> Array:
        """Random rows with mean zero and covariance P."""


class Solution(NamedTuple):
    """For each row b: x near K⁻¹b, the residual b - Kx, and the coefficients of each iteration."""

    x: Array
    residuals: Array
    history: list[list[tuple[float, float]]]  # (rᵀP⁻¹r, the step)


class Estimate(NamedTuple):
    """For any matrix A, tr(K⁻¹A) is about the mean of xᵀAw over the rows of `solved` and `probes`.

    With `solved - probes` for `solved` that is tr(K⁻¹A) - tr(P⁻¹A), which has far less variance.
    """

    alpha: Array  # K⁻¹y, as nearly as the evidence needs
    residual: Array  # y - Kα
    misfit: Array  # yᵀK⁻¹y
    log_evidence: Array  # of y under N(0, K)
    solved: Array  # K⁻¹z, for random z with covariance P
    probes: Array  # P⁻¹z


def solve(
    product: Product,
    precondition: Product,
    rows: Array,
    tolerance: Array,
    ceiling: Array = None,
    limit: int = _MAX_ITERATIONS,
) -> Solution:
    """Conjugate gradients. Each row stops by itself, so its result does not depend on the others.

    It stops once bᵀx, which rises to bᵀK⁻¹b, is within about `tolerance` of it. If a `ceiling` is
    given, the tolerance is a share of ceiling - bᵀx: of a variance, that is.
    """
    xp = namespace(rows)
    x, residuals, directions = 0.0 * rows, 1.0 * rows, precondition(rows)
    errors = xp.vecdot(rows, directions)
    explained, active = 0.0 * errors, backend.constant(np.arange(len(rows)), rows)
    history: list[list[tuple[float, float]]] = [[] for _ in rows]
    for _ in range(limit):
        scale = 1.0 + 0.0 * explained if ceiling is None else abs(ceiling - explained)
        going = errors > (tolerance * scale)[active]
        active, directions, errors = active[going], directions[going], errors[going]
        if not len(active):
            return Solution(x, residuals, history)
        pushed = product(directions)
        steps = errors / xp.vecdot(directions, pushed)
        if not (steps > 0).all():  # K is not positive definite, to rounding
            break
        for row, error, step in zip(active.tolist(), errors.tolist(), steps.tolist(), strict=True):
            history[row].append((error, step))
        explained[active] += steps * errors
        x[active] += steps[:, None] * directions
        residuals[active] = left = residuals[active] - steps[:, None] * pushed
        downhill, previous = precondition(left), errors
        errors = xp.vecdot(left, downhill)
        directions = downhill + (errors / previous)[:, None] * directions
    raise np.linalg.LinAlgError(
        "Conjugate gradients did not converge, because the noise is too small for this solver. "
        "Set noise_variance, or use another solver."
    )


def estimate(
    product: Product,
    preconditioner: Preconditioner,
    y: Array,
    n_probes: int,
    limit: int = _MAX_ITERATIONS,
) -> Estimate:
    """The random numbers are the same on every call, so the result is a smooth function of K."""
    xp = namespace(y)
    z = preconditioner.sample(n_probes, np.random.default_rng(0))
    tolerances = backend.constant(np.array([_DATA_ERROR] + n_probes * [_PROBE_ERROR]), y)
    x, residuals, history = solve(
        product, preconditioner.solve, xp.concat([y[None], z]), tolerances, limit=limit
    )
    misfit = xp.vecdot(x[0], y + residuals[0])
    excess = float(np.mean([_log_quadrature(steps) for steps in history[1:]]))
    constant = len(y) * np.log(2 * np.pi)
    log_evidence = -0.5 * (misfit + preconditioner.log_determinant + excess + constant)
    return Estimate(x[0], residuals[0], misfit, log_evidence, x[1:], preconditioner.solve(z))


def _log_quadrature(history: list[tuple[float, float]]) -> float:
    """A sample of log|P⁻¹K|, from the Lanczos matrix that conjugate gradients build on the way."""
    if not history:
        return 0.0
    errors, steps = np.array(history).T
    ratios = errors[1:] / errors[:-1]
    diagonal = 1.0 / steps + np.r_[0.0, ratios / steps[:-1]]
    nodes, vectors = eigh_tridiagonal(diagonal, np.sqrt(ratios) / steps[:-1])
    return errors[0] * vectors[0] ** 2 @ np.log(abs(nodes))
