"""One measured quantity, modelled on the unit cube in standardised units."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from snapgp import means
from snapgp.gp import Component, Setup
from snapgp.inference.diagnostics import Diagnostics
from snapgp.inference.fitting import fit_setup
from snapgp.inference.options import Options
from snapgp.kernels.binding import as_kernel
from snapgp.parameters import Scaling
from snapgp.solvers import Dense, Posterior
from snapgp.tables import Sample, Schema


class Surrogate(NamedTuple):
    """Results are (draws, points). `posteriors` may also hold points that are only believed."""

    component: Component
    sample: Sample
    posteriors: list[Posterior]

    @classmethod
    def fit(
        cls,
        unit: np.ndarray,
        y: np.ndarray,
        schema: Schema,
        options: Options,
        start: Mapping | None,
    ) -> "Surrogate":
        sample = Sample(unit, y, None, np.arange(len(y)))
        noise = options.noise_variance
        try:
            sample = sample.distinct(sample.copies(noise))
        except ValueError:  # declared free of noise, yet two runs of one point differ
            noise = None
        learnt = Scaling.learn(unit[:1], sample.y, schema.columns)
        offset = np.array([0.5 * (column.kind != "category") for column in schema.columns])
        scaling = Scaling(offset, 1 + 0 * offset, offset < 0, learnt.y_offset, learnt.y_scale)
        setup = Setup(
            as_kernel(options.kernel), means.Constant(), Dense(), scaling, noise, options.priors
        )
        component = fit_setup(setup, sample, schema, options, Diagnostics(), start)
        return cls(component, sample, component.posteriors)

    @property
    def scaling(self) -> Scaling:
        return self.component.setup.scaling

    @property
    def noise(self) -> float:
        """The least noise variance that any draw allows."""
        return float(self.component.noise(None).min())

    def believing(self, unit: np.ndarray) -> "Surrogate":
        """As if `unit` had been measured and had given just what is predicted."""
        if not len(unit):
            return self
        believed = self.scaling.outputs(self.mean(unit).mean(axis=0))
        sample = self.sample.extended(Sample(unit, believed, None, np.arange(len(unit))))
        model = self.component.setup.model(sample, self.component.model.columns)
        return self._replace(posteriors=model.condition(self.component.draws)[0])

    def thinned(self, n_draws: int) -> "Surrogate":
        singles = [single for batch in self.posteriors[:n_draws] for single in batch.unbatched()]
        return self._replace(posteriors=singles[:n_draws])

    def mean(self, unit: np.ndarray) -> np.ndarray:
        return np.vstack([p.mean(unit - self.scaling.x_offset) for p in self.posteriors])

    def predict(self, unit: np.ndarray) -> tuple[np.ndarray, np.ndarray, Callable]:
        """The function's mean and std, and a map from a score's slopes in them to its gradient."""
        parts: list[Any] = [p.linearise(unit - self.scaling.x_offset) for p in self.posteriors]
        mean, variance = (np.vstack([part[i] for part in parts]) for i in (0, 1))
        std = np.sqrt(variance + 1e-14)

        def pull_back(d_mean: np.ndarray, d_std: np.ndarray) -> Any:
            d_variance, end, total = 0.5 * d_std / std, 0, 0.0
            for own, _, backward in parts:
                draws = slice(end, end := end + own.size // len(unit))
                slopes = d_mean[draws].reshape(own.shape), d_variance[draws].reshape(own.shape)
                total = total + backward(*slopes).reshape(-1, *unit.shape).sum(axis=0)
            return total

        return mean, std, pull_back
