"""Class labels of any type, as codes."""

import warnings
from typing import Any

import numpy as np

from snapgp.tables.values import BadValueError, as_array

MAX_CLASSES = 50  # each has a factorisation of its own


def read_labels(y: Any, missing: str) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes, and each row's code; NaN if it has no label."""
    labels = _column(y)
    if labels.dtype.kind == "c":
        raise ValueError("Complex data not supported: y.")
    if labels.dtype.kind == "f":
        absent = ~np.isfinite(labels)
    else:
        absent = np.array([_is_blank(label) for label in labels.tolist()], dtype=bool)
    if absent.any() and missing == "raise":
        advice = "Remove the row, or pass missing='drop'."
        raise BadValueError("A missing label (NaN or inf)", absent.argmax(), "y", advice)
    if labels.dtype.kind == "f" and (fractional := ~absent & (labels != labels.round())).any():
        row = fractional.argmax()
        problem = f"Unknown label type: continuous. The value {labels[row]} is no class"
        raise BadValueError(problem, row, "y", "For numbers, use GPRegressor.")
    try:
        classes, found = np.unique_inverse(labels[~absent])
    except TypeError:
        raise ValueError("Unknown label type: y mixes kinds, such as text and numbers.") from None
    if len(classes) == 1:
        raise ValueError(f"y has only one class, {classes.tolist()[0]!r}; a classifier needs two.")
    if len(classes) > MAX_CLASSES:
        raise ValueError(f"y has {len(classes):,} classes; the limit is {MAX_CLASSES}.")
    codes = np.full(len(labels), np.nan)
    codes[~absent] = found
    return classes, codes


def codes_of(y: Any, classes: np.ndarray, n_rows: int) -> np.ndarray:
    labels, known = _column(y).tolist(), {label: i for i, label in enumerate(classes.tolist())}
    if len(labels) != n_rows:
        raise ValueError(f"X has {n_rows} rows but y has {len(labels)}.")
    for row, label in enumerate(labels):
        if label not in known:
            raise BadValueError(f"The label {label!r} was not seen in training", row, "y")
    return np.array([known[label] for label in labels])


def _column(y: Any) -> np.ndarray:
    if y is None:
        raise ValueError("This model requires y to be passed, but the target y is None.")
    labels = as_array(y, "y")
    if labels.dtype.kind == "U" and labels.ndim == 1 and labels.tolist() != list(y):
        labels = np.array(y, dtype=object)  # NumPy has spelt numbers or NaN as text
    if labels.shape[1:] == (1,):
        from sklearn.exceptions import DataConversionWarning

        message = "A column-vector y was passed when a 1d array was expected."
        warnings.warn(message, DataConversionWarning, stacklevel=4)
        return labels[:, 0]
    if labels.ndim != 1:
        raise ValueError(f"y should be a 1d array of labels, but has shape {labels.shape}.")
    return labels


def _is_blank(label: Any) -> bool:
    return not label.strip() if isinstance(label, str) else str(label) in ("None", "nan", "<NA>")
