"""How function values are observed."""

from snapgp.likelihoods.gaussian import Gaussian

__all__ = ["Gaussian"]
