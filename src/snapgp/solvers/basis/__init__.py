"""The Hilbert-space approximation: sines on a box, weighted by the kernel's spectrum."""

from snapgp.solvers.basis.solver import Basis

__all__ = ["Basis"]
