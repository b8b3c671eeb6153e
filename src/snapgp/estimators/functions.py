"""The public functions, which do not import scikit-learn."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from snapgp.estimators.fits import Fit, fit_table
from snapgp.inference.hyperparameters import Hyperparameters, Summary
from snapgp.inference.options import Options
from snapgp.selection.comparison import rank


def infer(
    X: Any, y: Any, kernel: Any = "matern52", inference: Any = "bayes", **options: Any
) -> Any:
    """The posterior over hyperparameters; a list of them if `y` has several columns.

    It takes the arguments of `GPRegressor` and its `fit`; `noise_variance` may be per row.
    """
    per_row = (
        options.pop("noise_variance") if hasattr(options.get("noise_variance"), "__len__") else None
    )
    rest = {name: options.pop(name, None) for name in ("gradients", "exposure", "censored")}
    _, fits = fit_table(X, y, Options(kernel, inference, **options), per_row, **rest)
    return hyperparameters_of(fits)


def compare(*models: Any, **named: Any) -> Summary:
    """Rank models fitted to the same rows by their summed leave-one-out log density.

    Pass them by position, by keyword or in one mapping. Each difference from the best comes with
    its standard error; one within two of them is not clear.
    """
    if len(models) == 1 and not hasattr(models[0], "loo"):
        models = models[0]
    pairs = models.items() if isinstance(models, Mapping) else enumerate(models)
    named = {str(name): model for name, model in pairs} | named
    if not named:
        raise ValueError("compare needs at least one fitted model.")
    densities = {name: np.ravel(model.loo().log_density) for name, model in named.items()}
    targets = [[(fit.sample.rows, fit.sample.y) for fit in m._fits] for m in named.values()]
    if any(not np.array_equal(np.hstack(targets[0]), np.hstack(other)) for other in targets):
        raise ValueError("The models must be fitted to the same targets, in the same order.")
    return rank({name: values[~np.isnan(values)] for name, values in densities.items()})


def hyperparameters_of(fits: list[Fit]) -> Any:
    return one_or_all([Hyperparameters(f.mixture.components[0], f.diagnostics) for f in fits])


def one_or_all(per_output: list[Any]) -> Any:
    return per_output[0] if len(per_output) == 1 else per_output
