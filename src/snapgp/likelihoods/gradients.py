"""Gaussian noise on values, and then on observed derivatives."""

from dataclasses import dataclass

import numpy as np

from snapgp.backend import Array
from snapgp.likelihoods.gaussian import Gaussian
from snapgp.parameters import Data, Parameter, Role


@dataclass(frozen=True, eq=False, kw_only=True)
class WithGradients(Gaussian):
    """Each column's derivatives have their own noise, unless the values are declared exact."""

    n_values: int
    columns: np.ndarray  # of each derivative

    def declare(self, data: Data) -> list[Parameter]:
        if self._exact:
            return []
        width, unit = len(data.columns), data.scaling.y_variance / data.scaling.x_scale**2
        unobserved = np.bincount(self.columns, minlength=width) == 0
        noise = Parameter("gradient_noise_variance", Role.NOISE, -1.0, 2.0, width, unit, power=2)
        noise.held, noise.columns = unobserved, data.columns
        return [*super().declare(data), noise]

    def variances(self, theta: Array) -> tuple[Array, Array | None]:
        if self._exact:
            return 0.0, None
        inferred = self.variance is None
        entries = np.r_[np.full(self.n_values, 0 if inferred else -1), self.columns + inferred]
        shares = (entries[:, None] == np.arange(theta.shape[-1])) * np.exp(2 * theta)[..., None, :]
        variances = shares.sum(axis=-1)
        if not inferred:
            variances[..., : self.n_values] = self.variance
        return variances, 2.0 * shares

    @property
    def _exact(self) -> bool:
        return self.variance is not None and not np.any(self.variance)
