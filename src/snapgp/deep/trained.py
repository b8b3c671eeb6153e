"""A trained model made of layers, and its predictions as a mixture over draws."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from snapgp.deep.inputs import Reader
from snapgp.deep.layers import Layer
from snapgp.estimators.fits import Fit
from snapgp.gp import Component, Mixture, Setup
from snapgp.inference.diagnostics import Diagnostics
from snapgp.kernels import Constant
from snapgp.means import Zero
from snapgp.parameters import Scaling
from snapgp.solvers import Dense
from snapgp.storage.codec import register_deep
from snapgp.tables import Column, Sample

# One draw of the hidden functions: from rows to the last layer's inputs and its functions' factors.
Hidden: TypeAlias = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


@register_deep
class Trained(NamedTuple):
    reader: Reader
    units: np.ndarray  # the outputs' offsets and scales
    layers: list[Layer]
    normals: list[np.ndarray]  # the draws of each hidden layer
    noise: np.ndarray  # of each output
    linear: np.ndarray  # a deep GP's first skip connection, or the constant part of a mixing
    diagnostics: Diagnostics

    def noise_variances(self) -> np.ndarray:
        return self.noise * self.units[1] ** 2

    def as_fit(self, output: int, last: Layer, draws: Sequence[Hidden]) -> Fit:
        """A mixture asks its model only for the noise and for a size, here the last layer's."""
        size, width, (offset, scale) = (
            len(last.points),
            len(self.reader.columns),
            self.units[:, output],
        )
        scaling = Scaling.identity(width)._replace(y_offset=offset, y_scale=scale)
        sample = Sample(np.zeros((size, width)), np.zeros(size), None, np.arange(size))
        setup = Setup(Constant(), Zero(), Dense(), scaling, self.noise_variances()[output])
        model = setup.model(sample, list(map(Column, range(width))))
        thetas = np.tile(model.space.start, (len(draws), 1))
        posteriors: list[Any] = [Conditional(last, hidden) for hidden in draws]
        mixture = Mixture([Component(setup, model, thetas[0], thetas, posteriors)])
        return Fit(sample, mixture, self.diagnostics)


class Conditional(NamedTuple):
    """Given one draw of the hidden functions, the output is a GP."""

    layer: Layer
    hidden: Hidden

    def unbatched(self) -> list["Conditional"]:
        return [self]

    def mean(self, X: np.ndarray) -> np.ndarray:
        return self.marginals(X)[0]

    def marginals(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        X, factors = self.hidden(X)
        means, variances = self.layer.marginals(X, self.layer.features(X))
        return np.vecdot(means, factors), np.vecdot(variances, factors**2)

    def joint(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.layer.joint(*self.hidden(X))
