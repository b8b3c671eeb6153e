"""Fitting with inducing points."""

from snapgp.inference.sparse.fit import fit_sparse

__all__ = ["fit_sparse"]
