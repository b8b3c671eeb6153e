"""Rows on a grid: Kronecker and Toeplitz structure. Rows off one: interpolation from its nodes."""

from snapgp.solvers.grid.solver import Grid

__all__ = ["Grid"]
