"""What each published network predicts, and the model that it was trained for."""

import math
from typing import NamedTuple

import numpy as np

from snapgp import backend
from snapgp.backend import Array, constant, namespace
from snapgp.kernels import SE, Kernel, SpectralMixtureProduct
from snapgp.networks.attention import Shapes, Weights
from snapgp.networks.hierarchical import Batch, Dropout, forward, hierarchical_shapes
from snapgp.parameters.priors import LogNormal

NOISE_VARIANCE = 0.01
INPUT_SD = 0.1  # of real data's columns, which puts their length-scales in the range below
N_COMPONENTS = 10

# The thesis draws its tasks log-uniformly from these ranges.
RANGES = {"lengthscale": (0.02, 4.0), "signal_variance": (0.01, 1.0)}

# The prior of `avigp` has the same means and variances of the logarithms, but no edges.
PRIORS = {
    name: LogNormal(math.log(low * high) / 2, math.log(high / low) / math.sqrt(12))
    for name, (low, high) in RANGES.items()
}


class Preset(NamedTuple):
    spectral: bool = False
    variances: bool = False  # whether it predicts a mean-field Gaussian over θ, or a point

    def kernel(self) -> Kernel:
        if not self.spectral:
            return SE()
        return SpectralMixtureProduct(frequency=0.0, n_components=N_COMPONENTS, fixed=["frequency"])

    def shapes(self, width: int, n_blocks: int) -> Shapes:
        pooled = 1 + self.variances
        per_column = 2 * N_COMPONENTS if self.spectral else pooled
        return hierarchical_shapes(width, n_blocks, per_column, pooled)

    def predict(
        self, weights: Weights, batch: Batch, dropout: Dropout = lambda x: x
    ) -> tuple[Array, Array | None]:
        """The kernel's whole θ (tasks, P), and its log standard deviations if it has any."""
        columns, pooled, log_x_scale, log_y_scale = forward(weights, batch, dropout)
        xp = namespace(columns)
        signal = pooled[:, :1] + log_y_scale[:, None]
        if not self.spectral:
            mean = xp.concat([columns[..., 0] + log_x_scale, signal], axis=-1)
            if not self.variances:
                return mean, None
            return mean, xp.concat([columns[..., 1], pooled[:, 1:]], axis=-1) - 1.0

        # Components that started alike would stay alike.
        ladder = constant(np.linspace(-2.0, 3.0, N_COMPONENTS), columns)
        lengthscale = columns[..., N_COMPONENTS:] + ladder + log_x_scale[..., None]
        weight = xp.log(backend.softmax(1.0 * columns[..., :N_COMPONENTS]) + 1e-10)
        parts = [part.reshape(len(signal), -1) for part in (weight, lengthscale, 0.0 * weight)]
        return xp.concat([*parts, signal], axis=-1), None


PRESETS = {
    "ahgp": Preset(spectral=True),
    "ahgp-se-ard": Preset(),
    "avigp-fv": Preset(),
    "avigp": Preset(variances=True),
}


def log_prior(theta: Array, columns: np.ndarray) -> Array:
    """Of the squared exponential's θ under `PRIORS`, counting only the real `columns`."""
    lengthscales = PRIORS["lengthscale"].terms(theta[..., :-1])[0] * constant(1.0 * columns, theta)
    signal = PRIORS["signal_variance"].terms(2.0 * theta[..., -1])[0] + math.log(2)
    return lengthscales.sum(axis=-1) + signal
