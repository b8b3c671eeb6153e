"""A complete grid with one product kernel: exact, through an eigendecomposition of each axis.

The noise must be a product over the axes too. With the eigenvectors scaled by it, and multiplied
out as Q, the inverse of the kernel's matrix plus the noise is Q diag(1 / (1 + λ)) Qᵀ. The mean's
coefficients are weights beside that.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np
from scipy.linalg import eigh

from snapgp import backend
from snapgp.kernels import Kernel
from snapgp.kernels.structure import matrix_of
from snapgp.means import Mean
from snapgp.solvers.base import Conditioned, Probe, Sites
from snapgp.solvers.exact import prior_paths
from snapgp.solvers.grid.cells import Cells, Tables, replaced
from snapgp.solvers.lowrank import Statistics, Weights, collapse
from snapgp.solvers.single import SinglePosterior
from snapgp.solvers.structured import row_products


@dataclass(frozen=True, eq=False)
class KroneckerPosterior(SinglePosterior):
    cells: Cells
    vectors: Tables
    eigenvalues: Sequence[np.ndarray]
    shrink: np.ndarray  # 1 / (1 + λ)
    solved: np.ndarray  # shrink times Qᵀ times the values, and then the mean's basis
    weights: Weights

    def mean(self, X: np.ndarray) -> np.ndarray:
        return self._moments(X, self._project(X))[0]

    def marginals(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mean, spread = self._moments(X, projected := self._project(X))
        explained = _contract(self.shrink, [part**2 for part in projected])
        return mean, abs(self.kernel.diagonal(self.theta, X) - explained) + np.vecdot(
            spread, spread
        )

    def joint(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        first, *others = projected = self._project(X)
        (mean, spread), rest = self._moments(X, projected), row_products(others)
        covariance = self.kernel.matrix(self.theta, X, X) + spread @ spread.T
        for column, shrink in zip(first.T, self.shrink.reshape(first.shape[1], -1), strict=True):
            whitened = column[:, None] * rest * shrink**0.5
            covariance -= whitened @ whitened.T
        return mean, covariance

    def sample_paths(
        self, n_samples: int, anchors: np.ndarray, n_features: int, rng: np.random.Generator
    ) -> Callable[[np.ndarray], np.ndarray]:
        """Paths of the prior, corrected by what they got wrong about the data."""
        prior = prior_paths(self, self.prior_mean, n_samples, anchors, n_features, rng)
        noise = np.sqrt(self.sites.variances) * rng.standard_normal((n_samples, len(self.X)))
        errors = self.sites.values - prior(self.X).T - noise
        rotated = self.cells.multiply(self.vectors, self.cells.gather(errors))
        coefficients = rotated @ self.drift.T @ self.weights.root
        solved = self.shrink * rotated - coefficients @ self.solved[1:]

        def paths(X: np.ndarray) -> np.ndarray:
            projected = self._project(X)
            corrections = np.column_stack([_contract(row, projected) for row in solved])
            return prior(X) + corrections + _basis(self.prior_mean, X) @ coefficients.T

        return paths

    def fitted(self) -> tuple[np.ndarray, np.ndarray]:
        noise, (alpha, drift) = self.sites.variances + backend.FLOOR, self.solution()
        variance = self.diagonal(self.shrink * _outer(self.eigenvalues)) + (drift**2).sum(axis=0)
        return self.sites.values - noise * alpha, noise**2 * variance

    def leave_one_out(self) -> tuple[np.ndarray, np.ndarray]:
        alpha, drift = self.solution()
        precisions = self.diagonal(self.shrink) - (drift**2).sum(axis=0)
        return self.sites.values - alpha / precisions, 1.0 / precisions

    @property
    def drift(self) -> np.ndarray:
        """U, such that QᵀKQ has the inverse diag(shrink) - UᵀU once the mean is counted."""
        return self.weights.root @ self.solved[1:]

    def solution(self) -> tuple[np.ndarray, np.ndarray]:
        """K⁻¹y and the `drift`, at the rows."""
        rotated = np.vstack([self.solved[0] - self.weights.mean @ self.solved[1:], self.drift])
        rows = self.cells.multiply([Q.T for Q in self.vectors], rotated)[:, self.cells.places]
        return rows[0], rows[1:]

    def diagonal(self, spectrum: np.ndarray) -> np.ndarray:
        """Of Q diag(spectrum) Qᵀ, at the rows."""
        return self.cells.multiply([Q.T**2 for Q in self.vectors], spectrum[None])[
            0, self.cells.places
        ]

    def _project(self, X: np.ndarray) -> list[np.ndarray]:
        """The rows' covariances with the cells, times Q, as one factor for each axis."""
        (term,) = self.cells.terms(self.kernel, X.shape[1])
        parts = zip(term, self.cells.axes, self.vectors, strict=True)
        return [matrix_of(factors, self.theta, axis.rows, X).T @ Q for factors, axis, Q in parts]  # type: ignore[union-attr]

    def _moments(self, X: np.ndarray, projected: Tables) -> tuple[np.ndarray, np.ndarray]:
        """The mean, and a root of the covariance that the mean's coefficients add."""
        sums = np.column_stack([_contract(row, projected) for row in self.solved])
        basis = _basis(self.prior_mean, X) - sums[:, 1:]
        return sums[:, 0] + basis @ self.weights.mean, basis @ self.weights.root.T


def split_noise(cells: Cells, sites: Sites) -> list[np.ndarray] | None:
    """Variances along each axis whose products are the sites', if there are any."""
    noise = np.empty(cells.shape)
    noise.ravel()[cells.places] = sites.variances + backend.FLOOR
    lines = [np.moveaxis(noise, d, -1)[(0,) * (noise.ndim - 1)] for d in range(noise.ndim)]
    lines[1:] = [line / line[0] for line in lines[1:]]
    return lines if abs(_outer(lines) / noise.ravel() - 1.0).max() < 1e-12 else None


def condition(
    kernel: Kernel,
    mean: Mean,
    theta: np.ndarray,
    X: np.ndarray,
    sites: Sites,
    cells: Cells,
    noise: list[np.ndarray],
) -> Conditioned:
    (term,) = cells.terms(kernel, X.shape[1])
    vectors, eigenvalues = [], []
    for table, variances in zip(cells.tables(term, theta), noise, strict=True):
        scale = variances[:, None] ** -0.5
        values, Q = eigh(scale * table * scale.T, overwrite_a=True, driver="evd")
        vectors.append(scale * Q)
        eigenvalues.append(np.maximum(values, 0.0))
    totals = 1.0 + _outer(eigenvalues)
    rotated = cells.multiply(vectors, cells.gather(np.vstack([sites.values, _basis(mean, X).T])))
    weights, log_evidence, misfit = collapse(Statistics.of(rotated[1:].T, rotated[0], totals))
    log_evidence -= 0.5 * len(X) * sum(np.log(variances).mean() for variances in noise)
    parts = (cells, vectors, eigenvalues, 1.0 / totals, rotated / totals, weights)
    posterior = KroneckerPosterior(kernel, mean, theta, X, sites, log_evidence, misfit, *parts)
    return posterior, partial(_probe, posterior)


def _probe(p: KroneckerPosterior, with_information: bool) -> Probe:
    """Between the eigenvectors, a derivative on one axis is diagonal on all the others."""
    cells, (alpha, drift) = p.cells, p.solution()
    precisions = p.diagonal(p.shrink) - (drift**2).sum(axis=0)
    rotated = np.vstack([p.solved[0] - p.weights.mean @ p.solved[1:], p.drift])
    pushes, traces = np.zeros((len(p.theta), cells.size)), np.zeros(len(p.theta))
    for entry, position, slope in cells.slopes(cells.terms(p.kernel, p.X.shape[1])[0], p.theta):
        Q, ones = p.vectors[position], np.ones(len(slope))
        slope, others = Q.T @ slope @ Q, _outer(replaced(p.eigenvalues, position, ones))
        stacked = rotated.reshape(len(rotated), *cells.shape).swapaxes(position + 1, -1)
        pushed = (stacked @ slope).swapaxes(position + 1, -1).reshape(rotated.shape) * others
        pushes[entry] = pushed[0]
        traces[entry] = p.shrink @ _outer(replaced(p.eigenvalues, position, slope.diagonal()))
        traces[entry] -= np.vdot(pushed[1:], rotated[1:])
    if p.sites.slopes is not None:
        slopes = np.broadcast_to(p.sites.slopes.T, (p.sites.slopes.shape[1], len(alpha)))
        pushes = np.r_[pushes, cells.multiply(p.vectors, cells.gather(alpha * slopes))]
        traces = np.r_[traces, slopes @ precisions]
    shared = pushes @ rotated.T
    information = (pushes * p.shrink) @ pushes.T - shared[:, 1:] @ shared[:, 1:].T
    return Probe(0.5 * shared[:, 0], 0.5 * traces, 0.5 * information, alpha, precisions)


def _basis(mean: Mean, X: np.ndarray) -> np.ndarray:
    basis = mean.basis(X)
    return basis if basis.size else np.zeros((len(X), 1))  # LAPACK takes no empty matrices


def _outer(vectors: Sequence[np.ndarray]) -> np.ndarray:
    return reduce(np.multiply.outer, vectors).ravel()


def _contract(tensor: np.ndarray, factors: Tables) -> np.ndarray:
    """The dot product of `tensor` with the Kronecker product of each row of the factors."""
    sums = factors[0] @ tensor.reshape(factors[0].shape[1], -1)
    for factor in factors[1:]:
        sums = (factor[:, None] @ sums.reshape(*factor.shape, -1))[:, 0]
    return sums[:, 0]
