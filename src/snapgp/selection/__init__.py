"""Choosing among kernels, and comparing fitted models."""
