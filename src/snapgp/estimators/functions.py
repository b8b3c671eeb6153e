"""The fit as a function, which does not import scikit-learn."""

from typing import Any

from snapgp.inference.fitting import Fit, fit
from snapgp.inference.hyperparameters import Hyperparameters
from snapgp.inference.options import Options
from snapgp.tables import Schema, samples_of


def infer(
    X: Any, y: Any, kernel: Any = "matern52", inference: Any = "bayes", **options: Any
) -> Any:
    """The posterior over hyperparameters; a list of them if `y` has several columns.

    It takes the arguments of `GPRegressor`, and `noise_variance` may hold one value per row.
    """
    per_row = (
        options.pop("noise_variance") if hasattr(options.get("noise_variance"), "__len__") else None
    )
    return hyperparameters_of(fit_table(X, y, per_row, Options(kernel, inference, **options))[1])


def fit_table(X: Any, y: Any, noise_variance: Any, options: Options) -> tuple[Schema, list[Fit]]:
    options.check()
    if noise_variance is not None and options.noise_variance is not None:
        raise ValueError("noise_variance was given both to the model and to fit; keep one.")
    schema, X = Schema.learn(X)
    samples = samples_of(schema, X, y, noise_variance, options.missing)
    return schema, [fit(sample, schema, options) for sample in samples]


def hyperparameters_of(fits: list[Fit]) -> Any:
    return one_or_all([Hyperparameters(f.mixture.components[0], f.diagnostics) for f in fits])


def one_or_all(per_output: list[Any]) -> Any:
    return per_output[0] if len(per_output) == 1 else per_output
