"""Algebra of positive definite matrices, with any leading batch axes, and the jitter policy.

NumPy arrays go straight to LAPACK. It is handed transposes, which are in its own memory order, so
that nothing is copied.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import blas, lapack

from snapgp.backend.arrays import Array, is_numpy, namespace

# Always raising the diagonal keeps the evidence smooth in the hyperparameters, which jitter added
# only on failure would not. The nugget alone would reward a small signal variance once rows nearly
# coincide, so for any ordinary variance the floor is the larger.
NUGGET = 1e-13  # a fraction of a kernel's own diagonal
FLOOR = 1e-9  # in model units
_JITTERS = (1e-12, 1e-11, 1e-10, 1e-9, 1e-8, 1e-7, 1e-6, 1e-4, 1e-2)  # of the mean diagonal


def diagonal(A: Array) -> Array:
    return A.diagonal(0, -2, -1)


def matvec(A: Array, v: Array) -> Array:
    return A @ v if v.ndim == 1 else (A @ v[..., None])[..., 0]


def add_diagonal(A: Array, values: Array) -> Array:
    """`A` + diag(`values`). May overwrite `A`."""
    if is_numpy(A):
        view = _writable_diagonal(A)
        view += values
        return A
    import torch

    return A + torch.diag_embed(torch.zeros_like(diagonal(A)) + values)


def with_diagonal(A: Array, values: Array) -> Array:
    """A copy of `A` with `values` on its diagonal."""
    if not is_numpy(A):
        return A.diagonal_scatter(values, 0, -2, -1)
    copy = A.copy()
    _writable_diagonal(copy)[...] = values
    return copy


def add_nugget(A: Array) -> Array:
    """May overwrite `A`."""
    return add_diagonal(A, NUGGET * diagonal(A))


def cholesky(build: Callable[[], Array]) -> tuple[Array, Array]:
    """The lower factor of the matrix that `build` makes, and the jitter that it took.

    The matrix is overwritten, so it is built again after a failure.
    """
    factor, failed = _try_cholesky(build())
    if failed is None:
        return factor, 0.0
    xp = namespace(factor)
    scale = diagonal(build()).mean(axis=-1)
    jitter = xp.zeros_like(scale)
    for fraction in _JITTERS:
        jitter = xp.where(failed, fraction * scale, jitter)
        factor, failed = _try_cholesky(add_diagonal(build(), jitter[..., None]))
        if failed is None:
            return factor, jitter
    raise np.linalg.LinAlgError(
        "The covariance matrix is not positive definite, even with jitter. "
        "Check that the kernel is valid and its values are finite."
    )


def solve_lower(factor: Array, rows: Array) -> Array:
    """L⁻¹ applied to each of the `rows` (..., M, N). May overwrite them."""
    return _solve_triangular(factor, rows, transposed=False)


def solve_upper(factor: Array, rows: Array) -> Array:
    """L⁻ᵀ applied to each of the `rows`. May overwrite them."""
    return _solve_triangular(factor, rows, transposed=True)


def multiply_lower(factor: Array, rows: Array) -> Array:
    """L applied to each of the `rows`, in half the time of a full product."""
    if not is_numpy(factor) or factor.ndim > 2 or rows.ndim != 2:
        return rows @ factor.mT
    if rows.flags.f_contiguous:
        return blas.dtrmm(1.0, factor.T, rows, side=1)
    return blas.dtrmm(1.0, factor.T, rows.T, trans_a=True).T


def squared_norms(rows: Array) -> Array:
    """Quick in either memory order, unlike `vecdot`."""
    return np.einsum("...i,...i", rows, rows) if is_numpy(rows) else (rows * rows).sum(-1)


def outer_sum(rows: Array) -> Array:
    """rowsᵀ rows, on the threads that large problems keep."""
    if not is_numpy(rows):
        return rows.mT @ rows
    upper = blas.dsyrk(1.0, rows, trans=1) if rows.flags.f_contiguous else blas.dsyrk(1.0, rows.T)
    _writable_diagonal(upper)[...] *= 0.5
    return upper + upper.T


def invert_lower(factor: Array) -> Array:
    if is_numpy(factor) and factor.ndim == 2:
        return _invert_upper(factor.T).T
    identity = add_diagonal(namespace(factor).zeros_like(factor), 1.0)
    return solve_upper(factor, identity)


def pivots(A: np.ndarray, least: float) -> np.ndarray:
    """Rows of `A`, each with the most variance given those before it, until that is `least`."""
    _, order, rank, _ = lapack.dpstrf(A, tol=least)
    return order[: rank if A.diagonal().max() > least else 0] - 1


def cholesky_solve(factor: Array, v: Array) -> Array:
    """(L Lᵀ)⁻¹ v."""
    if not is_numpy(factor):
        import torch

        return torch.cholesky_solve(v[..., None], factor)[..., 0]
    if factor.ndim > 2:
        vectors = np.broadcast_to(v, factor.shape[:-1])
        return np.array([cholesky_solve(*pair) for pair in zip(factor, vectors, strict=True)])
    return blas.dtrsv(factor.T, blas.dtrsv(factor.T, v, trans=1), overwrite_x=True)


def half_inverse(factor: Array) -> Array:
    """A matrix W with W + Wᵀ = (L Lᵀ)⁻¹, so that sum(W ∘ S) = ½ tr(K⁻¹S) for symmetric S."""
    if not is_numpy(factor):
        import torch

        return 0.5 * torch.cholesky_inverse(factor).mT  # the transpose is in row order
    half = factor.copy()
    for matrix in half.reshape(-1, *half.shape[-2:]):
        lapack.dpotri(matrix.T, overwrite_c=True)
    view = _writable_diagonal(half)
    view *= 0.5
    return half


def inverse_diagonal(factor: Array) -> Array:
    """The diagonal of (L Lᵀ)⁻¹, in half the time of the whole."""
    if not is_numpy(factor) or factor.ndim > 2:
        return 2.0 * diagonal(half_inverse(factor))
    root = invert_lower(factor)
    return np.einsum("ij,ij->j", root, root)


def solve(A: Array, v: Array) -> Array:
    """A⁻¹v for a small, regular matrix."""
    if is_numpy(A) and A.ndim == 2:
        return lapack.dgesv(A, v)[2]
    return namespace(A).linalg.solve(A, v[..., None])[..., 0]


def inverse(A: Array) -> Array:
    """Of a small, regular matrix."""
    if is_numpy(A) and A.ndim == 2:
        return lapack.dgetri(*lapack.dgetrf(A)[:2], overwrite_lu=True)[0]
    return namespace(A).linalg.inv(A)


def _invert_upper(U: np.ndarray) -> np.ndarray:
    """By halves, which is a fifth quicker than LAPACK alone."""
    if len(U) <= 100:
        return lapack.dtrtri(U)[0]
    half, result = len(U) // 16 * 8, np.zeros(U.shape, order="F")
    result[:half, :half] = first = _invert_upper(U[:half, :half])
    result[half:, half:] = last = _invert_upper(U[half:, half:])
    result[:half, half:] = blas.dtrmm(1.0, last, blas.dtrmm(-1.0, first, U[:half, half:]), side=1)
    return result


def _solve_triangular(factor: Array, rows: Array, transposed: bool) -> Array:
    if not is_numpy(factor):
        import torch

        if rows.ndim > factor.ndim:  # broadcasting would copy the factor for each batch of rows
            merged = _solve_triangular(factor, rows.movedim(0, -3).flatten(-3, -2), transposed)
            return merged.unflatten(-2, (len(rows), -1)).movedim(-3, 0)
        matrix = factor if transposed else factor.mT
        return torch.linalg.solve_triangular(matrix, rows, upper=not transposed, left=False)
    if factor.ndim > 2:
        pairs = zip(factor, rows, strict=True)
        return np.array([_solve_triangular(*pair, transposed) for pair in pairs])
    if len(rows) == 1:
        return blas.dtrsv(factor.T, rows[0], trans=not transposed)[None]
    if rows.flags.f_contiguous:
        return blas.dtrsm(1.0, factor.T, rows, side=1, trans_a=transposed, overwrite_b=True)
    return blas.dtrsm(1.0, factor.T, rows.T, trans_a=not transposed, overwrite_b=True).T


def _writable_diagonal(A: np.ndarray) -> np.ndarray:
    view = diagonal(A)
    view.setflags(write=True)
    return view


def _try_cholesky(A: Array) -> tuple[Array, Array | None]:
    """The factor, and which matrices failed if any did."""
    if not is_numpy(A):
        import torch

        factor, info = torch.linalg.cholesky_ex(A)
        return factor, info != 0 if info.any() else None
    A = np.ascontiguousarray(A)
    matrices = A.reshape(-1, *A.shape[-2:])
    # OpenBLAS passes NaN without complaint, but it spreads to the last entry.
    failed = [
        lapack.dpotrf(matrix.T, overwrite_a=True)[1] != 0 or not matrix[-1, -1] > 0
        for matrix in matrices
    ]
    return A, np.reshape(failed, A.shape[:-2]) if any(failed) else None
