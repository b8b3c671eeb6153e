"""Deciding where to measure next: optimisation, quadrature and active learning."""
