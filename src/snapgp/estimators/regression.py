"""Regression, as `GPRegressor` and the command line both use it."""

import copy
import os
from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np

from snapgp.estimators import files
from snapgp.estimators.fits import fit_table, read_samples
from snapgp.estimators.fitted import Inspectable
from snapgp.estimators.predictor import Predictor, stacked
from snapgp.estimators.updates import updated
from snapgp.gp import LeaveOneOut, functions
from snapgp.inference.options import Options, generator
from snapgp.kernels import Kernel
from snapgp.kernels.base import check_count
from snapgp.kernels.binding import as_kernel
from snapgp.likelihoods import Softmax
from snapgp.parameters import Prior
from snapgp.tables import Schema, checks, samples_of


class Regression(Predictor, Inspectable):
    _saved_as = "GPRegressor"

    def __init__(
        self,
        kernel: str | Kernel = "matern52",
        inference: str | os.PathLike[str] = "bayes",
        likelihood: Any = "gaussian",
        solver: Any = "auto",
        noise_variance: float | None = None,
        n_draws: int = 16,
        random_state: Any = 0,
        *,
        mean: Any = "constant",
        priors: Mapping[str, Prior] | None = None,
        normalize: bool = True,
        missing: str = "raise",
        approximation: str = "auto",
        monotonic: Mapping[str | int, int] | None = None,
        device: str = "cpu",
    ) -> None:
        self.kernel = kernel
        self.inference = inference
        self.likelihood = likelihood
        self.solver = solver
        self.noise_variance = noise_variance
        self.n_draws = n_draws
        self.random_state = random_state
        self.mean = mean
        self.priors = priors
        self.normalize = normalize
        self.missing = missing
        self.approximation = approximation
        self.monotonic = monotonic
        self.device = device

    def fit(
        self,
        X: Any,
        y: Any,
        noise_variance: Any = None,
        gradients: Any = None,
        exposure: Any = None,
        censored: Any = None,
    ) -> Self:
        """`noise_variance` is each row's known noise, in the units of y squared.

        `gradients`, shaped like X, holds observed derivatives of y and NaN where there are none.
        `exposure` multiplies each row's expected count. `censored` is 1 where the value is at least
        y, -1 where it is at most y, and 0 elsewhere.
        """
        if isinstance(self.likelihood, Softmax):
            raise ValueError("The Softmax likelihood belongs to GPClassifier.")
        rest = {"exposure": exposure, "censored": censored}
        return self._adopt(*fit_table(X, y, self._options(), noise_variance, gradients, **rest))

    def update(
        self,
        X: Any,
        y: Any,
        noise_variance: Any = None,
        gradients: Any = None,
        exposure: Any = None,
        censored: Any = None,
    ) -> Self:
        """A new model on the old rows and these, started from this one's hyperparameters."""
        self._check_fitted()
        options, schema = self._options(), self._schema.extended(X)
        rest = {"exposure": exposure, "censored": censored}
        more = read_samples(schema, schema.encode(X), y, options, noise_variance, gradients, **rest)
        self._check_outputs(len(more))
        pairs = zip(self._fits, more, strict=True)
        fits = [updated(old, new, schema, options) for old, new in pairs]
        return copy.copy(self)._adopt(schema, fits)

    def predict_latent(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """The mean and standard deviation of the latent function, such as the log rate of counts.

        With heteroscedastic noise both are (rows, 2), and the second is the log of its sd.
        """
        rows = self._encode(X)
        pairs = self._each(rows, False, None, lambda m, *_: m.latent(rows.X))
        mean, variance = map(stacked, zip(*pairs, strict=True))
        return mean, np.sqrt(variance)

    def predict_gradients(
        self, X: Any, include_noise: bool = True
    ) -> tuple[np.ndarray, np.ndarray]:
        """The derivatives of the predictive mean and of the variance in X, each (rows, columns)."""
        rows = self._encode(X)
        pairs = self._each(rows, False, None, lambda m, *_: m.gradients(rows.X, include_noise))
        mean, variance = map(stacked, zip(*pairs, strict=True))
        return mean, variance

    def sample_functions(
        self, n_samples: int = 1, random_state: Any = 0
    ) -> Callable[[Any], np.ndarray]:
        """Posterior samples of the function itself, as one callable shaped like `sample_y`.

        It gives the same values for the same rows on every call, in time linear in the rows.
        """
        self._check_fitted()
        rng, schema, n_samples = (
            generator(random_state),
            self._schema,
            check_count("n_samples", n_samples),
        )
        if any(fit.mixture.components[0].reads_text for fit in self._fits):
            raise ValueError("A kernel on text has no callable samples; use sample_y.")
        outputs = [fit.mixture.sample_functions(n_samples, rng) for fit in self._fits]

        def samples(X: Any) -> np.ndarray:
            X = schema.encode(X)
            checks.check_inputs(schema, X)
            return stacked([output(X) for output in outputs], axis=1)

        return samples

    def sample_prior(self, X: Any, n_samples: int = 1, random_state: Any = 0) -> np.ndarray:
        """Samples (rows, samples) of the kernel's zero-mean process. It needs no fit.

        Values that the kernel leaves open take their default for the range of `X`.
        """
        schema, X = Schema.learn(X)
        checks.check_inputs(schema, X)
        options = self._options()._replace(mean="zero", noise_variance=0, priors=None)
        options = options._replace(likelihood="gaussian", monotonic=None, solver="dense")
        (sample,) = samples_of(schema, X, np.zeros(len(X)))
        model = options.setup(as_kernel(self.kernel), sample, schema).model(sample, schema.columns)
        return functions.sample_prior(
            model, check_count("n_samples", n_samples), generator(random_state)
        )

    def loo(self) -> LeaveOneOut:
        """Leave-one-out means, variances and log densities, in closed form.

        There is one for each training row; a row that was dropped gets NaN.
        """
        self._check_fitted()
        return LeaveOneOut(*stacked([fit.leave_one_out() for fit in self._fits]))

    def loo_cdf(self) -> np.ndarray:
        """Where each training value falls in its leave-one-out prediction, from 0 to 1.

        For a calibrated model these are evenly spread.
        """
        self._check_fitted()
        return stacked(
            [fit.by_row(lambda m, s: m.leave_one_out_cdf(s.X, s.y)) for fit in self._fits]
        )

    @classmethod
    def _restore(cls, options: Options, schema: Schema, fits: list[dict[str, Any]]) -> Self:
        return cls(**options._asdict())._adopt(schema, [files.restore(schema, **f) for f in fits])
