"""Kalman filtering and smoothing along one column: time and memory are linear in the rows."""

from snapgp.solvers.state_space.solver import StateSpace

__all__ = ["StateSpace"]
