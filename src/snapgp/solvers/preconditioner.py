"""A preconditioner for any kernel: low rank for the long range, and Vecchia's for the rest.

P = LᵀL + (WᵀW)⁻¹. L is Nyström's approximation. What it leaves, with the noise, is whitened by W
block by block, each given its nearest earlier rows. No choice of rows depends on θ, so P is smooth
in it. On rows few enough that all are neighbours, P is exact.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Self

import numpy as np

from snapgp import backend
from snapgp.backend import Array, namespace
from snapgp.solvers.blocks import partition, positions, spread_over

_BLOCK_ROWS = 128
_NEAR_BLOCKS = 24  # in which neighbours are sought
_DAMPING = 1e-6  # leaves a share of each direction to W, so Woodbury's identity keeps its digits


class Layout(NamedTuple):
    landmarks: Array
    blocks: list[tuple[Array, Array]]  # the earlier neighbours, and the block's own rows

    @classmethod
    def of(cls, X: Array, rank: int, n_neighbours: int) -> Self:
        xp, X = namespace(X), positions(X)
        blocks = partition(X, _BLOCK_ROWS)
        centres, pairs = xp.stack([X[own].mean(axis=0) for own in blocks]), []
        n_near = max(_NEAR_BLOCKS, 4 * n_neighbours // _BLOCK_ROWS)
        for number, own in enumerate(blocks):
            near = xp.argsort(((centres[:number] - centres[number]) ** 2).sum(axis=1))[:n_near]
            earlier = xp.concat([own[:0], *(blocks[index] for index in near.tolist())])
            if len(earlier) > n_neighbours:
                distances = xp.min(backend.squared_distances(X[own], X[earlier]), axis=0)
                earlier = earlier[xp.argsort(distances)[:n_neighbours]]
            pairs.append((earlier, own))
        return cls(spread_over(blocks, rank), pairs)


class _Block(NamedTuple):
    own: Array
    rows: Array  # its neighbours, then its own
    whitener: Array  # its rows of W, at the columns `rows`
    root: Array  # the inverse of their last columns


class Vecchia(NamedTuple):
    """A `conjugate.Preconditioner`, with P⁻¹ = Wᵀ(I - QᵀQ)W."""

    blocks: list[_Block]
    basis: Array  # Q
    factor: Array  # C, with CQ = LWᵀ
    log_determinant: Array

    @classmethod
    def of(
        cls, covariance: Callable[[Array, Array], Array], variances: Array, layout: Layout
    ) -> Self:
        """`covariance` takes two sets of positions, and `variances` has the noise of each row."""
        xp, (landmarks, pairs) = namespace(variances), layout
        inner = covariance(landmarks, landmarks)
        inner = backend.add_diagonal(inner, _DAMPING * backend.diagonal(inner) + backend.FLOOR)
        root = _factor(inner)
        low_rank = backend.constant(np.zeros((len(variances), len(landmarks))), variances)
        basis, blocks = 0.0 * low_rank, []
        for earlier, own in pairs:
            low_rank[own] = backend.solve_lower(root, covariance(own, landmarks))
            rows = xp.concat([earlier, own])
            part = low_rank[rows]
            rest = backend.add_diagonal(covariance(rows, rows) - part @ part.mT, variances[rows])
            factor = _factor(rest)
            last = backend.constant(np.eye(len(own), len(rows), len(earlier)), factor)
            whitener = backend.solve_upper(factor, last)
            blocks.append(_Block(own, rows, whitener, 1.0 * factor[-len(own) :, -len(own) :]))
            basis[own] = whitener @ part
        factor = _factor(backend.add_diagonal(basis.mT @ basis, 1.0))
        roots = xp.concat([backend.diagonal(m) for m in (factor, *(b.root for b in blocks))])
        return cls(blocks, backend.solve_lower(factor, basis).mT, factor, 2 * xp.log(roots).sum())

    def solve(self, rows: Array) -> Array:
        whitened = 0.0 * rows
        for block in self.blocks:
            whitened[:, block.own] = rows[:, block.rows] @ block.whitener.mT
        return self._spread(whitened - (whitened @ self.basis.mT) @ self.basis)

    def sample(self, n_samples: int, rng: np.random.Generator) -> Array:
        near, far = (
            backend.constant(rng.choice([-1.0, 1.0], (n_samples, size)), self.basis)
            for size in reversed(self.basis.shape)
        )
        whitened, samples = near + (far @ self.factor) @ self.basis, 0.0 * near
        for own, rows, whitener, root in self.blocks:
            samples[:, own] = (whitened[:, own] - samples[:, rows] @ whitener.mT) @ root.mT
        return samples

    def local_precisions(self) -> Iterator[tuple[Array, Array]]:
        """Rows, and the term of WᵀW on them."""
        return ((block.rows, block.whitener.mT @ block.whitener) for block in self.blocks)

    def correction(self) -> Array:
        """U, with P⁻¹ = WᵀW - UᵀU."""
        return self._spread(self.basis)

    def inverse_diagonal(self) -> Array:
        diagonal = -(self.correction() ** 2).sum(axis=0)
        for block in self.blocks:
            diagonal[block.rows] += (block.whitener**2).sum(axis=0)
        return abs(diagonal)

    def _spread(self, whitened: Array) -> Array:
        result = 0.0 * whitened
        for block in self.blocks:
            result[:, block.rows] += whitened[:, block.own] @ block.whitener
        return result


def _factor(matrix: Array) -> Array:
    return backend.cholesky(lambda: 1.0 * matrix)[0]
