"""A prior under which each latent dimension is a smooth function of time."""

from typing import NamedTuple

import numpy as np

from snapgp import backend
from snapgp.backend import Array, namespace
from snapgp.estimators.functions import infer
from snapgp.kernels import Kernel
from snapgp.means import Zero
from snapgp.solvers import Dense, Posterior, Sites
from snapgp.storage.codec import register_deep

KNOWN = 0.01  # the variance by which a point estimate may stray from its smooth path


@register_deep
class Dynamics(NamedTuple):
    """The paths are GPs of unit variance, given one Gaussian site for each row and dimension."""

    kernel: Kernel
    log_lengthscale: Array
    times: Array  # (N, 1)
    values: Array  # (dimensions, N)
    variances: Array

    def posterior(self) -> Posterior:
        theta = backend.join([self.log_lengthscale, 0.0 * self.log_lengthscale])
        sites = Sites(self.values, self.variances)
        return Dense().prepare(self.kernel, Zero(), theta, self.times)(sites)[0]

    def smoothed(self) -> tuple[Array, Array, Array]:
        """The paths' means and variances at the rows, and their divergence from the prior."""
        posterior, xp = self.posterior(), namespace(self.values)
        mean, variance = posterior.fitted()
        squares = ((self.values - mean) ** 2 + variance) / self.variances
        expected = -0.5 * (squares + xp.log(2 * np.pi * self.variances)).sum()
        return mean, variance, expected - posterior.log_evidence.sum()

    def at(self, times: np.ndarray) -> np.ndarray:
        """The mean and variance, each (rows, dimensions)."""
        pairs = zip(self.values, self.variances, strict=True)
        each = (self._replace(values=v, variances=s).posterior().marginals(times) for v, s in pairs)
        return np.stack(list(each), axis=-1)


def first_timescale(kernel: Kernel, times: np.ndarray, path: np.ndarray) -> np.ndarray:
    """The log length-scale of the amortized fit to one path."""
    return np.log(infer(times, path, kernel, "map", solver="dense").mode["lengthscale"])
