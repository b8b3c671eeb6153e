"""Gaussian noise with its own variance for each output."""

from dataclasses import dataclass, replace

import numpy as np

from snapgp import backend
from snapgp.backend import Array, namespace
from snapgp.likelihoods.base import noise_parameter
from snapgp.likelihoods.gaussian import Gaussian
from snapgp.parameters import Data, Parameter
from snapgp.tables import Column


@dataclass(frozen=True, eq=False, kw_only=True)
class OutputNoise(Gaussian):
    """The last column of X numbers the outputs."""

    units: np.ndarray  # the variance that one unit of y stands for in each output
    outputs: Array = None  # of the training rows
    asked: Array = None  # of the new rows

    def on(self, data: Data, variance: Array) -> "OutputNoise":
        return replace(self, variance=variance, outputs=data.X[:, -1].astype(int))

    def declare(self, data: Data) -> list[Parameter]:
        if self.variance is not None:
            return []
        noise = noise_parameter(data)
        noise.size, noise.unit = len(self.units), noise.unit * self.units
        noise.columns = [Column(level) for level in data.columns[-1].levels]
        return [noise]

    def variances(self, theta: Array) -> tuple[Array, Array | None]:
        if self.variance is not None:
            return self.variance, None
        indicators = backend.constant(np.eye(len(self.units))[self.outputs], theta)
        shares = indicators * namespace(theta).exp(2.0 * theta)[..., None, :]
        return shares.sum(axis=-1), 2.0 * shares

    def new_rows(self, theta: np.ndarray) -> np.ndarray:
        if self.variance is None:
            return np.exp(2.0 * theta[:, self.asked])
        medians = [np.median(self.variance[self.outputs == i]) for i in range(len(self.units))]
        return np.tile(np.take(medians, self.asked), (len(theta), 1))

    def take(self, rows: Array) -> "OutputNoise":
        return replace(self, variance=super().take(rows).variance, outputs=self.outputs[rows])
