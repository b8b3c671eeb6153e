"""Checking inputs against targets, and splitting several outputs into one sample each."""

from typing import Any

import numpy as np

from snapgp.tables.sample import Sample
from snapgp.tables.schema import Schema
from snapgp.tables.values import BadValueError, as_array, as_numbers

_DROP = "Remove the row, or pass missing='drop'."


def samples_of(
    schema: Schema,
    X: np.ndarray,
    y: Any,
    noise_variance: Any = None,
    missing: str = "raise",
    gradients: Any = None,
    per_row: np.ndarray | None = None,
) -> list[Sample]:
    """One sample for each column of `y`. `X` is already encoded."""
    if missing not in ("raise", "drop"):
        raise ValueError(f"missing must be 'raise' or 'drop', not {missing!r}.")
    Y = read_targets(y, len(X))
    noise = None if noise_variance is None else read_variances(noise_variance, Y.shape)
    complete = np.isfinite(X).all() and np.isfinite(Y).all()
    if not complete and missing == "raise":
        check_inputs(schema, X, _DROP)
        check_targets(Y, _DROP)
    gradients = None if gradients is None else _read_gradients(gradients, schema, Y.shape)
    samples = []
    for output in range(Y.shape[1]):
        variances = None if noise is None else noise[:, output].copy()
        sample = Sample(X, Y[:, output].copy(), variances, np.arange(len(X)), 0, gradients, per_row)
        if not complete:
            keep = np.isfinite(X).all(axis=1) & np.isfinite(sample.y)
            if not keep.any():
                raise ValueError(f"No complete row is left for output {output}.")
            sample = sample.take(keep)._replace(n_dropped=int((~keep).sum()))
        samples.append(sample)
    return samples


def check_inputs(schema: Schema, X: np.ndarray, advice: str = "") -> None:
    if not np.isfinite(X).all():
        row, column = np.argwhere(~np.isfinite(X))[0]
        place = f"column {schema.columns[column].name!r}"
        raise BadValueError(_describe(X[row, column]), row, place, advice)


def check_targets(Y: np.ndarray, advice: str = "") -> None:
    if not np.isfinite(Y).all():
        row, column = np.argwhere(~np.isfinite(Y))[0]
        raise BadValueError(_describe(Y[row, column]), row, f"column {column} of y", advice)


def read_targets(y: Any, n_rows: int) -> np.ndarray:
    """`y` as floats of shape (rows, outputs)."""
    if y is None:
        raise ValueError("This model requires y to be passed, but the target y is None.")
    Y = as_array(y, "y")
    if Y.ndim not in (1, 2) or Y.shape[1:] == (0,):
        raise ValueError(f"y must have shape (rows,) or (rows, outputs), not {Y.shape}.")
    if len(Y) != n_rows:
        raise ValueError(f"X has {n_rows} rows but y has {len(Y)}.")
    Y = Y.reshape(n_rows, -1)
    if Y.dtype == float:
        return Y
    return np.stack([as_numbers(v, f"column {i} of y") for i, v in enumerate(Y.T)], axis=1)


def read_variances(variances: Any, shape: tuple[int, ...]) -> np.ndarray:
    """Noise variances, given once, for each row or for each cell, as (rows, outputs)."""
    values = np.asarray(variances, dtype=float)
    if values.shape not in ((), shape[:1], shape):
        raise ValueError(
            f"noise_variance has shape {values.shape}, but there are {shape[0]} rows "
            f"and {shape[1]} output(s)."
        )
    values = np.broadcast_to(values[:, None] if values.ndim == 1 else values, shape)
    valid = np.isfinite(values) & (values >= 0)
    if not valid.all():
        row, column = np.argwhere(~valid)[0]
        problem = f"The variance {values[row, column]} is negative or not finite"
        raise BadValueError(problem, row, "noise_variance")
    return values


def read_per_row(name: str, values: Any, n_rows: int) -> np.ndarray:
    """`exposure` or `censored`, given once or for each row."""
    values = as_array(values, name)
    if values.shape not in ((), (n_rows,)):
        raise ValueError(f"{name} has shape {values.shape}, but there are {n_rows} rows.")
    values = as_numbers(np.broadcast_to(values, n_rows), name)
    valid, wanted = np.isin(values, [-1, 0, 1]), "-1, 0 or 1"
    if name == "exposure":
        valid, wanted = np.isfinite(values) & (values > 0), "positive and finite"
    if not valid.all():
        row = int(valid.argmin())
        raise BadValueError(f"The value {values[row]:g} is not {wanted}", row, name)
    return values


def _read_gradients(gradients: Any, schema: Schema, shape: tuple[int, ...]) -> np.ndarray:
    if schema.named and hasattr(gradients, "columns"):
        if set(gradients.columns) != {column.name for column in schema.columns}:
            raise ValueError("A frame of gradients must have the same column names as X.")
        gradients = gradients[[column.name for column in schema.columns]]
    values, expected = (
        as_array(gradients, "gradients").astype(float),
        (shape[0], len(schema.columns)),
    )
    if shape[1] > 1 or values.shape != expected:
        raise ValueError(
            f"gradients needs one output and the shape {expected}, not {values.shape}."
        )
    labels = [column.kind == "category" for column in schema.columns]
    if np.isinf(values).any() or not np.isnan(values[:, labels]).all():
        raise ValueError("gradients must be finite or NaN, and NaN along categorical columns.")
    return values


def _describe(value: float) -> str:
    return "A missing value (NaN)" if np.isnan(value) else "An infinite value (inf)"
