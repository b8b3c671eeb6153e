"""`GPRegressor`."""

import copy
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from snapgp import backend
from snapgp.estimators import files
from snapgp.estimators.fits import Fit, fit_table
from snapgp.estimators.functions import hyperparameters_of, one_or_all
from snapgp.estimators.updates import updated
from snapgp.gp import LeaveOneOut, Mixture, functions
from snapgp.inference.options import Options, generator
from snapgp.kernels import Kernel
from snapgp.kernels.base import check_count
from snapgp.kernels.binding import as_kernel
from snapgp.parameters import Prior
from snapgp.selection.relevance import describe, relevance
from snapgp.storage import container
from snapgp.tables import Schema, checks, samples_of


class _Rows(NamedTuple):
    """Encoded rows, and for each output a mixture that can read them."""

    X: np.ndarray
    mixtures: list[Mixture]


class GPRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """Gaussian process regression, averaged over the posterior of its hyperparameters.

    Inputs need no scaling, and everything given or reported is in the user's units. The columns of
    a 2-D `y` are fitted independently, and results then gain an axis of outputs.

    Parameters
    ----------
    kernel : "matern52", "matern32", "matern12", "se", "auto" or a `snapgp.kernels` expression
    inference : "bayes", "map", "lbfgs", "laplace", "advi", "mcmc", "fixed", the name of a
        published network, or the path of weights from `snapgp train`
    likelihood : "gaussian"
    solver : "auto" or "dense"
    noise_variance : None to infer it, a variance to fix it, or 0 to interpolate
    n_draws : how many posterior draws predictions average over; fewer above 2,000 rows
    random_state : the seed of the draws
    mean : "constant", "zero", "linear" or a function of X
    priors : a mapping from hyperparameter names to `snapgp.priors`
    normalize : False leaves X and y unscaled, so that the default priors apply to their units
    missing : "raise", or "drop" to leave out rows with missing or infinite values

    Attributes
    ----------
    hyperparameters_ : `mode`, `draws`, `summary()` and `to_arviz()`; a list for several outputs
    diagnostics_ : what the fit did; a list for several outputs
    """

    def __init__(
        self,
        kernel: str | Kernel = "matern52",
        inference: str | os.PathLike[str] = "bayes",
        likelihood: str = "gaussian",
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

    def fit(self, X: Any, y: Any, noise_variance: Any = None, gradients: Any = None) -> Self:
        """`noise_variance` is each row's known noise, in the units of y squared.

        `gradients`, shaped like X, holds observed derivatives of y and NaN where there are none.
        """
        return self._adopt(*fit_table(X, y, self._options(), noise_variance, gradients))

    def update(self, X: Any, y: Any, noise_variance: Any = None, gradients: Any = None) -> Self:
        """A new model on the old rows and these, started from this one's hyperparameters."""
        check_is_fitted(self)
        options = self._options()
        options.check()
        schema = self._schema.extended(X)
        more = samples_of(schema, schema.encode(X), y, noise_variance, options.missing, gradients)
        self._check_outputs(len(more))
        pairs = zip(self._fits, more, strict=True)
        fits = [updated(old, new, schema, options) for old, new in pairs]
        return copy.copy(self)._adopt(schema, fits)

    def predict(
        self,
        X: Any,
        return_std: bool = False,
        return_cov: bool = False,
        include_noise: bool = True,
        noise_variance: Any = None,
    ) -> Any:
        """The mean, and if asked the standard deviation or the covariance.

        Uncertainty is that of a new observation, or with `include_noise=False` of the function.
        `noise_variance` replaces the model's noise on these rows.
        """
        if return_std and return_cov:
            raise ValueError("Ask for return_std or for return_cov, not both.")
        rows = self._encode(X)
        if not (return_std or return_cov):
            return _stacked(
                self._each(rows, False, None, lambda mixture, _, __: mixture.mean(rows.X))
            )
        moments = Mixture.covariance if return_cov else Mixture.moments
        pairs = self._each(
            rows, include_noise, noise_variance, lambda m, v, _: moments(m, rows.X, v)
        )
        mean, spread = map(_stacked, zip(*pairs, strict=True))
        return mean, spread if return_cov else np.sqrt(spread)

    def predict_quantiles(
        self, X: Any, quantiles: Any, include_noise: bool = True, noise_variance: Any = None
    ) -> np.ndarray:
        """Of the mixture itself, as (rows, quantiles)."""
        rows, levels = self._encode(X), np.ravel(quantiles).astype(float)
        if not len(levels) or not ((levels > 0) & (levels < 1)).all():
            raise ValueError(f"Quantiles must lie strictly between 0 and 1, not {quantiles!r}.")
        each = self._each(
            rows, include_noise, noise_variance, lambda m, v, _: m.quantiles(rows.X, levels, v)
        )
        return _stacked(each)

    def log_predictive_density(
        self, X: Any, y: Any, include_noise: bool = True, noise_variance: Any = None
    ) -> np.ndarray:
        """One value per row, for a density in the units of y."""
        rows = self._encode(X)
        Y = checks.read_targets(y, len(rows.X))
        checks.check_targets(Y)
        self._check_outputs(Y.shape[1])
        each = self._each(
            rows, include_noise, noise_variance, lambda m, v, i: m.log_density(rows.X, Y[:, i], v)
        )
        return _stacked(each)

    def sample_y(
        self,
        X: Any,
        n_samples: int = 1,
        random_state: Any = 0,
        include_noise: bool = True,
        noise_variance: Any = None,
    ) -> np.ndarray:
        """Joint samples, as (rows, samples) or (rows, outputs, samples)."""
        rows, rng = self._encode(X), generator(random_state)
        check_count("n_samples", n_samples)
        each = self._each(
            rows, include_noise, noise_variance, lambda m, v, _: m.sample(rows.X, n_samples, rng, v)
        )
        return _stacked(each, axis=1)

    def predict_gradients(
        self, X: Any, include_noise: bool = True
    ) -> tuple[np.ndarray, np.ndarray]:
        """The derivatives of the predictive mean and of the variance in X, each (rows, columns)."""
        rows = self._encode(X)
        pairs = self._each(
            rows, False, None, lambda m, *_: functions.gradients(m, rows.X, include_noise)
        )
        mean, variance = map(_stacked, zip(*pairs, strict=True))
        return mean, variance

    def sample_functions(
        self, n_samples: int = 1, random_state: Any = 0
    ) -> Callable[[Any], np.ndarray]:
        """Posterior samples of the function itself, as one callable shaped like `sample_y`.

        It gives the same values for the same rows on every call, in time linear in the rows.
        """
        check_is_fitted(self)
        rng, schema, n_samples = (
            generator(random_state),
            self._schema,
            check_count("n_samples", n_samples),
        )
        if any(fit.mixture.components[0].reads_text for fit in self._fits):
            raise ValueError("A kernel on text has no callable samples; use sample_y.")
        outputs = [functions.sample_functions(fit.mixture, n_samples, rng) for fit in self._fits]

        def samples(X: Any) -> np.ndarray:
            X = schema.encode(X)
            checks.check_inputs(schema, X)
            return _stacked([output(X) for output in outputs], axis=1)

        return samples

    def sample_prior(self, X: Any, n_samples: int = 1, random_state: Any = 0) -> np.ndarray:
        """Samples (rows, samples) of the kernel's zero-mean process. It needs no fit.

        Values that the kernel leaves open take their default for the range of `X`.
        """
        schema, X = Schema.learn(X)
        checks.check_inputs(schema, X)
        options = self._options()._replace(mean="zero", noise_variance=0, priors=None)
        (sample,) = samples_of(schema, X, np.zeros(len(X)))
        model = options.setup(as_kernel(self.kernel), sample, schema).model(sample, schema.columns)
        return functions.sample_prior(
            model, check_count("n_samples", n_samples), generator(random_state)
        )

    def loo(self) -> LeaveOneOut:
        """Leave-one-out means, variances and log densities, in closed form.

        There is one for each training row; a row that was dropped gets NaN.
        """
        check_is_fitted(self)
        return LeaveOneOut(*_stacked([fit.leave_one_out() for fit in self._fits]))

    def describe(self) -> str:
        """The fitted structure, as expressions with their weights, and each column's relevance."""
        check_is_fitted(self)
        return "\n\n".join(describe(fit.mixture, self._relevance(fit)) for fit in self._fits)

    @property
    def relevance_(self) -> Any:
        """Each column's share of the variation in the predictions; a list for several outputs."""
        check_is_fitted(self)
        return one_or_all([self._relevance(fit) for fit in self._fits])

    @property
    def kernel_(self) -> Any:
        """The kernel with its hyperparameters at the mode; a list for several outputs."""
        check_is_fitted(self)
        return one_or_all([fit.mixture.components[0].fitted_kernel() for fit in self._fits])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file, atomically, for `snapgp.load`."""
        check_is_fitted(self)
        fits = [files.describe(fit) for fit in self._fits]
        container.write(
            path, "model", {"options": self._options(), "schema": self._schema, "fits": fits}
        )

    @classmethod
    def _restore(cls, options: Options, schema: Schema, fits: list[dict[str, Any]]) -> Self:
        return cls(**options._asdict())._adopt(schema, [files.restore(schema, **f) for f in fits])

    def _relevance(self, fit: Fit) -> dict[str | int, float]:
        with backend.blas_threads(len(fit.sample.y)):
            shares = relevance(fit.mixture, fit.sample.X).tolist()
        return {c.name: share for c, share in zip(self._schema.columns, shares, strict=True)}

    def _options(self) -> Options:
        return Options(*[getattr(self, name) for name in Options._fields])

    def _adopt(self, schema: Schema, fits: list[Fit]) -> Self:
        self._schema, self._fits = schema, fits
        self.n_features_in_ = len(schema.columns)
        self.__dict__.pop("feature_names_in_", None)
        if schema.named:
            self.feature_names_in_ = np.array([c.name for c in schema.columns], dtype=object)
        self.hyperparameters_ = hyperparameters_of(fits)
        self.diagnostics_ = one_or_all([fit.diagnostics for fit in fits])
        return self

    def _encode(self, X: Any) -> _Rows:
        if not hasattr(self, "_fits"):
            check_is_fitted(self)
        schema, mixtures = self._schema, [fit.mixture for fit in self._fits]
        if mixtures[0].components[0].reads_text:
            schema = schema.extended(X)
            mixtures = [
                Mixture([c.reading(schema.columns) for c in m.components]) for m in mixtures
            ]
        X = schema.encode(X)
        checks.check_inputs(schema, X)
        return _Rows(X, mixtures)

    def _check_outputs(self, n_outputs: int) -> None:
        if n_outputs != len(self._fits):
            raise ValueError(f"y has {n_outputs} column(s), but the model has {len(self._fits)}.")

    def _each(
        self,
        rows: _Rows,
        include_noise: bool,
        noise_variance: Any,
        predict: Callable[[Mixture, Any, int], Any],
    ) -> list[Any]:
        """`predict(mixture, noise, index)` for each output."""
        shape = (len(rows.X), len(self._fits))
        noise: Any = [None] * len(self._fits) if include_noise else np.zeros(shape).T
        if noise_variance is not None:
            if not include_noise:
                raise ValueError("noise_variance has no effect with include_noise=False.")
            noise = checks.read_variances(noise_variance, shape).T
        with backend.blas_threads(len(self._fits[0].sample.y)):
            return [predict(mixture, noise[i], i) for i, mixture in enumerate(rows.mixtures)]


def _stacked(per_output: Sequence[np.ndarray], axis: int = -1) -> np.ndarray:
    return per_output[0] if len(per_output) == 1 else np.stack(per_output, axis=axis)
