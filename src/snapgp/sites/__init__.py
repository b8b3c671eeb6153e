"""Rules that turn a likelihood into Gaussian sites."""
