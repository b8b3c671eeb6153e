"""Deciding which columns and rows of a table to model."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from snapgp.cli.tables import Table

MAX_CLASSES = 50
_NO_TARGET = {"date": "dates", "empty": "empty cells"}
_NO_CLASS = ["na", "n/a", "#n/a", "<na>", "?", "nan", "null"]


class Request(NamedTuple):
    """Columns as the user named them."""

    target: str
    inputs: Sequence[str] = ()
    ignore: Sequence[str] = ()
    labels: Sequence[str] = ()
    error: str | None = None
    group: str | None = None
    drop_missing: bool = False
    regression: bool = False  # even if the target has only two values


class Dataset(NamedTuple):
    X: pl.DataFrame
    y: pl.Series  # labels for classification
    errors: pl.Series | None  # standard deviations of y
    groups: pl.Series | None
    rows: np.ndarray  # their positions in the table

    @property
    def classifies(self) -> bool:
        return self.y.dtype == pl.String

    def take(self, keep: np.ndarray) -> "Dataset":
        return Dataset._make(None if part is None else part[keep] for part in self)

    def by_group(self) -> dict[str, "Dataset"]:
        """Without groups, the whole under an empty label."""
        if self.groups is None:
            return {"": self}
        rows = pl.DataFrame({"label": self.groups}).with_row_index()
        parts = rows.group_by("label").agg("index")
        parts = parts.sort(pl.col("label").cast(pl.Float64, strict=False), "label")
        return {label: self.take(np.array(keep)) for label, keep in parts.iter_rows()}


def choose(table: Table, request: Request) -> Dataset:
    """Whatever is left out goes into the table's notes."""
    if not len(table):
        raise ValueError(f"{table.grid.source} needs at least one row of data.")
    target, error, group = (
        None if name is None else table.find(name, or_number=True)
        for name in (request.target, request.error, request.group)
    )
    assert target is not None
    inputs, ignored, labels = (
        _find_all(table, names) for names in (request.inputs, request.ignore, request.labels)
    )
    roles = [column for column in (target, error, group, *inputs) if column is not None]
    if len(set(roles)) < len(roles):
        name = table.columns[max(roles, key=roles.count)]
        raise ValueError(f"The column {name!r} is named twice, and can play only one part.")

    read = {target: _target(table, target, target in labels, request.regression)}
    for column in inputs or [i for i in range(len(table.columns)) if i not in roles + ignored]:
        table.find(table.columns[column])  # a prediction must be able to tell it by name
        if column in labels:
            read[column] = table.values(column, "category")
        elif (values := _input(table, column, optional=not inputs)) is not None:
            read[column] = values
    features = list(read)[1:]
    if not features:
        raise ValueError(f"{table.grid.source} has no column to predict the target from.")
    if error is not None:
        read[error] = table.values(error, "number")
        for row in (read[error] < 0).arg_true()[:1]:
            raise table.error(row, error, "An error bar cannot be negative.")
    if group is not None:
        read[group] = _labels(table, group, exact=group in labels)

    rows = _complete_rows(table, read, request.drop_missing)
    X = pl.DataFrame([read[column] for column in features]).cast({pl.String: pl.Categorical})
    errors, groups = (None if column is None else read[column] for column in (error, group))
    return Dataset(X, read[target], errors, groups, np.arange(len(table))).take(rows)


def _find_all(table: Table, names: Sequence[str]) -> list[int]:
    """Each name may be a list with commas."""
    lists = ([name] if name in table.columns else name.split(",") for name in names)
    return [table.find(name.strip(), or_number=True) for names in lists for name in names]


def _target(table: Table, column: int, as_labels: bool, regression: bool) -> pl.Series:
    kind = "category" if as_labels else table.kind(column)
    if kind in _NO_TARGET:
        raise table.error(0, column, f"A target needs numbers or labels, not {_NO_TARGET[kind]}.")
    if kind == "number":
        values = table.values(column, kind)
        if regression or values.drop_nulls().n_unique() != 2:
            return values
        return _labels(table, column, exact=True).set(values.is_null(), None)
    labels = _labels(table, column, as_labels, () if table.style.missing else _NO_CLASS)
    if regression:
        raise table.error(0, column, "The options ask for regression, but this column holds text.")
    if labels.n_unique() > MAX_CLASSES or (_rarely_repeats(labels) and not as_labels):
        problem = f"{labels[0]!r} is not a number, and the column has too many different labels"
        raise table.error(0, column, f"{problem} ({labels.n_unique():,}) to classify.")
    return labels


def _input(table: Table, column: int, optional: bool) -> pl.Series | None:
    kind, name = table.kind(column), table.columns[column]
    parsed = kind in ("number", "date")
    values = table.values(column, kind) if parsed else table.text(column).replace("", None)
    if kind == "empty":
        reason = "it is empty"
    elif optional and 2 * values.null_count() > len(values):
        reason = "most of it is missing"
    elif kind == "category" and _rarely_repeats(values):
        reason = f"its text, such as {values.drop_nulls()[0][:40]!r}, rarely repeats"
        if values.str.contains(r"^[-+<>~]?\d+([.,]\d+|\s+\D{1,12}$)").mean() == 1:
            advice = "Move any unit to the column's name, or --ignore the column."
            row = values.is_not_null().arg_true()[0]
            raise table.error(row, column, f"{values[row]!r} is not a plain number. {advice}")
    else:
        return _labels(table, column, exact=False) if kind == "category" else values
    if not optional:
        raise table.error(0, column, f"It cannot be an input: {reason}. --labels would force it.")
    table.notes.append(f"Left out column {name!r}: {reason}.")
    return None


def _labels(table: Table, column: int, exact: bool, absent: Sequence[str] = ()) -> pl.Series:
    labels = table.values(column, "category")
    labels = labels.set(labels.str.to_lowercase().is_in(absent), None) if absent else labels
    if not exact:
        table.check_spellings(column, labels)
    return labels


def _rarely_repeats(labels: pl.Series) -> bool:
    return labels.drop_nulls().n_unique() > max(3, labels.count() / 2)


def _complete_rows(table: Table, read: dict[int, pl.Series], drop_missing: bool) -> np.ndarray:
    """A value marked as missing costs its row. An unexplained gap may be a slip, so it stops."""
    keep, gaps = np.ones(len(table), dtype=bool), {}
    for column, values in read.items():
        missing, reason = values.is_null(), "is missing"
        if missing.any() and not drop_missing:
            for row in (missing & ~table.is_marked(column)).arg_true()[:1]:
                advice = "Fill it in, or pass --drop-missing to leave out such rows."
                raise table.error(row, column, f"A missing value. {advice}")
        if (code := table.missing_code(values)) is not None:
            missing = missing | (values == code).fill_null(False)
            reason += f" or {code:g}, taken for a code (--missing none if it is a real value)"
        if len(rows := missing.arg_true().to_numpy()):
            keep[rows], gaps[values.name] = False, len(rows)
            table.notes.append(
                f"Left out {len(rows):,} row{'s' * (len(rows) > 1)} where {values.name!r} "
                f"{reason}: {table.places(rows)}."
            )
    if keep.sum() < (1 if drop_missing else len(keep) / 2):
        worst = max(gaps, key=gaps.__getitem__)
        raise ValueError(
            f"{table.grid.source}: only {keep.sum():,} of {len(keep):,} rows are complete, and "
            f"{worst!r} has the most gaps. Pass --drop-missing to fit the rest."
        )
    numbers = [values.to_numpy()[keep] for values in read.values() if values.dtype == pl.Float64]
    totals = [np.isclose(v[-1], v[:-1].sum(), 1e-3, 0) and v[-1] != 0 for v in numbers]
    if keep.sum() > 5 and len(totals) > 1 and all(totals):
        keep[last := np.flatnonzero(keep)[-1:]] = False
        table.notes.append(f"Left out {table.places(last)}: it is the sum of the others.")
    return np.flatnonzero(keep)
