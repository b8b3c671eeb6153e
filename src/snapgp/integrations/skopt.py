"""A base estimator for scikit-optimize."""

from typing import Any

import numpy as np

from snapgp.estimators.regressor import GPRegressor


class SnapRegressor(GPRegressor):
    """`GPRegressor` with the `predict` that scikit-optimize calls: the function's own std."""

    def predict(  # type: ignore[override]
        self,
        X: Any,
        return_std: bool = False,
        return_mean_grad: bool = False,
        return_std_grad: bool = False,
    ) -> Any:
        """Gradients are for the first row, as scikit-optimize expects."""
        mean, std = super().predict(X, return_std=True, include_noise=False)
        results = [mean, std] if return_std else [mean]
        if return_mean_grad or return_std_grad:
            d_mean, d_variance = self.predict_gradients(X, include_noise=False)
            d_std = 0.5 * d_variance[0] / np.maximum(std[0], np.finfo(float).tiny)
            results += [d_mean[0]] * return_mean_grad + [d_std] * return_std_grad
        return tuple(results) if len(results) > 1 else mean
