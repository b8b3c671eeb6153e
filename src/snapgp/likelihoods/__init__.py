"""How function values are observed."""

from snapgp.likelihoods.gaussian import Gaussian
from snapgp.likelihoods.gradients import WithGradients

__all__ = ["Gaussian", "WithGradients"]
