"""Inference through the function at M inducing points: O(N M²) time, streamed over the rows."""

from snapgp.solvers.inducing.solver import Inducing

__all__ = ["Inducing"]
