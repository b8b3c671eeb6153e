"""Kernels with weights, which are trained before the hyperparameters are inferred."""
