"""The predictive methods that all regressors share."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np

from snapgp import backend
from snapgp.estimators.fitted import Fitted, Rows
from snapgp.gp import LatentMixture
from snapgp.inference.options import generator
from snapgp.kernels.base import check_count
from snapgp.tables import Sample, checks


class Predictor(Fitted):
    def predict(
        self,
        X: Any,
        return_std: bool = False,
        return_cov: bool = False,
        include_noise: bool = True,
        noise_variance: Any = None,
        exposure: Any = None,
    ) -> Any:
        """The mean, and if asked the standard deviation or the covariance.

        Uncertainty is that of a new observation, or with `include_noise=False` of the function.
        `noise_variance` replaces the model's noise on these rows. `exposure` scales counts.
        """
        if return_std and return_cov:
            raise ValueError("Ask for return_std or for return_cov, not both.")
        rows = self._encode(X, exposure=exposure)
        if not (return_std or return_cov):
            return stacked(
                self._each(rows, False, None, lambda mixture, _, __: mixture.mean(rows.X))
            )
        moments = "covariance" if return_cov else "moments"
        pairs = self._each(
            rows, include_noise, noise_variance, lambda m, v, _: getattr(m, moments)(rows.X, v)
        )
        mean, spread = pairs[0] if len(pairs) == 1 else map(stacked, zip(*pairs, strict=True))
        return mean, spread if return_cov else np.sqrt(spread)

    def predict_quantiles(
        self,
        X: Any,
        quantiles: Any,
        include_noise: bool = True,
        noise_variance: Any = None,
        exposure: Any = None,
    ) -> np.ndarray:
        """Of the mixture itself, as (rows, quantiles)."""
        return self._summary(X, quantiles, include_noise, noise_variance, exposure)[:, 2:]

    def _summary(
        self,
        X: Any,
        quantiles: Any,
        include_noise: bool,
        noise_variance: Any = None,
        exposure: Any = None,
    ) -> np.ndarray:
        """The mean and the standard deviation, then the quantiles."""
        rows, levels = self._encode(X, exposure=exposure), np.ravel(quantiles).astype(float)
        if not len(levels) or not ((levels > 0) & (levels < 1)).all():
            raise ValueError(f"Quantiles must lie strictly between 0 and 1, not {quantiles!r}.")
        each = self._each(
            rows, include_noise, noise_variance, lambda m, v, _: m.summary(rows.X, levels, v)
        )
        return stacked(each)

    def log_predictive_density(
        self,
        X: Any,
        y: Any,
        include_noise: bool = True,
        noise_variance: Any = None,
        exposure: Any = None,
        censored: Any = None,
    ) -> np.ndarray:
        """One value per row, for a density in the units of y."""
        rows = self._encode(X, exposure=exposure, censored=censored)
        Y = checks.read_targets(y, len(rows.X))
        checks.check_targets(Y)
        self._check_outputs(Y.shape[1])
        for mixture, targets in zip(rows.mixtures, Y.T, strict=True):
            if isinstance(mixture, LatentMixture):
                mixture.check(Sample(rows.X, targets, None, np.arange(len(Y))))
        each = self._each(
            rows, include_noise, noise_variance, lambda m, v, i: m.log_density(rows.X, Y[:, i], v)
        )
        return stacked(each)

    def sample_y(
        self,
        X: Any,
        n_samples: int = 1,
        random_state: Any = 0,
        include_noise: bool = True,
        noise_variance: Any = None,
        exposure: Any = None,
    ) -> np.ndarray:
        """Joint samples, as (rows, samples) or (rows, outputs, samples)."""
        rows, rng = self._encode(X, exposure=exposure), generator(random_state)
        check_count("n_samples", n_samples)
        each = self._each(
            rows, include_noise, noise_variance, lambda m, v, _: m.sample(rows.X, n_samples, rng, v)
        )
        return stacked(each, axis=1)

    def _check_outputs(self, n_outputs: int) -> None:
        if n_outputs != len(self._fits):
            raise ValueError(f"y has {n_outputs} column(s), but the model has {len(self._fits)}.")

    def _each(
        self,
        rows: Rows,
        include_noise: bool,
        noise_variance: Any,
        predict: Callable[[Any, Any, int], Any],
    ) -> list[Any]:
        """`predict(mixture, noise, index)` for each output."""
        shape = (len(rows.X), len(self._fits))
        noise: Any = [None] * len(self._fits) if include_noise else np.zeros(shape).T
        if noise_variance is not None:
            if not include_noise:
                raise ValueError("noise_variance has no effect with include_noise=False.")
            noise = checks.read_variances(noise_variance, shape).T
        many = len(rows.X) > 1  # BLAS never threads the work of one row
        with backend.blas_threads(len(self._fits[0].sample.y)) if many else nullcontext():
            return [predict(mixture, noise[i], i) for i, mixture in enumerate(rows.mixtures)]


def stacked(per_output: Sequence[np.ndarray], axis: int = -1) -> np.ndarray:
    return per_output[0] if len(per_output) == 1 else np.stack(per_output, axis=axis)
