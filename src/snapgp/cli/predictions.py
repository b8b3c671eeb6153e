"""Predicting the rows of a table, and flagging those that a model has not seen the like of."""

from typing import Any

import numpy as np
import polars as pl

from snapgp import backend
from snapgp.cli.models import Models
from snapgp.cli.tables import Table
from snapgp.tables import Column
from snapgp.tables.schema import UNIX_SECONDS

_CHUNK = 20_000  # rows between reports of progress


def needed(models: Models) -> list[str]:
    """The names of the inputs, and last that of the groups."""
    schema = next(iter(models.by_group.values()))._schema
    names = [c.name if schema.named else f"column {c.name + 1}" for c in schema.columns]
    return [name or "column 1" for name in names] + [models.group] * (models.group is not None)


def predict(models: Models, table: Table, include_noise: bool) -> pl.DataFrame:
    """A row of results for each of the table's. They are empty where an input is missing."""
    if not len(table):
        raise ValueError(f"{table.grid.source} needs at least one row of data.")
    schemas = [model._schema for model in models.by_group.values()]
    positions = _match(table, needed(models), schemas[0].named)
    alike = zip(*(schema.columns for schema in schemas), strict=True)
    inputs = [_read(table, i, columns) for i, columns in zip(positions, alike, strict=False)]
    X = pl.DataFrame([values.alias(str(i)) for i, values in enumerate(inputs)])
    groups = pl.repeat("", len(table), eager=True)
    if models.group is not None:
        groups = _labels(table, positions[-1], list(models.by_group))
    complete = X.select(pl.all_horizontal(pl.all().is_not_null())).to_series()
    complete &= groups.is_not_null()
    for row in (complete & ~groups.is_in(list(models.by_group))).arg_true()[:1]:
        raise table.error(row, positions[-1], f"There is no model for {groups[row]!r}.")
    if not complete.any():
        column = next((i for i, v in zip(positions, inputs, strict=False) if v[0] is None), None)
        problem = "A missing value, and no other row is complete."
        raise table.error(0, positions[-1] if column is None else column, problem)

    parts, names = [], [table.columns[i] for i in positions]
    with backend.progress("Predicting") as report:
        for label, model in models.by_group.items():
            rows = (complete & (groups == label)).arg_true()
            for start in range(0, len(rows), _CHUNK):
                report(f"row {rows[start]:,} of {len(table):,}")
                chunk = rows[start : start + _CHUNK]
                own = X[chunk]
                own.columns = [str(column.name) for column in model._schema.columns]
                results = _results(model, own, include_noise)
                parts.append(
                    pl.DataFrame({"row": chunk, **results, "outside": _outside(model, own, names)})
                )
    found = pl.concat(parts, how="diagonal")
    found = found.with_columns(pl.col("^probability_.*$").fill_null(0))  # a group may lack a class
    everything = X.with_row_index("row").select("row")
    found = everything.join(found, "row", "left", maintain_order="left")

    if len(gaps := (~complete).arg_true().to_numpy()):
        table.notes.append(f"No prediction for {table.places(gaps)}, where an input is missing.")
    if len(far := (found["outside"] != "").arg_true().to_numpy()):
        table.notes.append(f"Outside the training range, so less reliable: {table.places(far)}.")
    return found.select(pl.exclude("row", "outside"), "outside")


def _match(table: Table, names: list[str], named: bool) -> list[int]:
    """By name; by position if the model or the file has no names and they are equally wide."""
    if len(names) == len(table.columns) and not (named and table.has_header):
        if named and not set(names) <= set(table.columns):
            table.notes.append(f"Took the columns to be {names}, in that order.")
        return list(range(len(names)))
    if not named:
        raise ValueError(
            f"{table.grid.source} has {len(table.columns)} columns, but the model has no names for "
            f"its {len(names)}, so it needs exactly those, in order."
        )
    return [table.find(name) for name in names]


def _read(table: Table, position: int, columns: tuple[Column, ...]) -> pl.Series:
    """As the models read that column in training."""
    if columns[0].kind == "category":
        return _labels(table, position, [level for c in columns for level in c.levels])
    if columns[0].kind == "number" and not columns[0].reads_dates:
        return table.numbers(position)
    if table.kind(position) != "number":
        return table.dates(position)
    seconds = table.numbers(position)
    for row in (~seconds.is_between(*UNIX_SECONDS)).arg_true()[: int(columns[0].kind == "date")]:
        raise table.error(row, position, "Expected a date, as in training, but found a number.")
    return seconds


def _labels(table: Table, position: int, known: list[str]) -> pl.Series:
    labels = table.labels(position, known)
    table.check_spellings(position, labels, set(known))
    return labels


def _results(model: Any, X: pl.DataFrame, include_noise: bool) -> dict[str, Any]:
    if hasattr(model, "classes_"):
        probabilities, classes = model.predict_proba(X), model.classes_.astype(str)
        each = {
            f"probability_{label}": p for label, p in zip(classes, probabilities.T, strict=True)
        }
        return {"class": classes[probabilities.argmax(axis=1)], **each}
    columns = model._summary(X, [0.025, 0.975], include_noise).T
    return dict(zip(("mean", "std", "lower", "upper"), columns, strict=True))


def _outside(model: Any, X: pl.DataFrame, names: list[str]) -> pl.Series:
    """For each row, the columns beyond their training range. A new label has a new, higher code."""
    seen, new = model._fits[0].sample.X, model._schema.encode(X)
    slack = 1e-9 * np.ptp(seen, axis=0)
    beyond = (new < seen.min(axis=0) - slack) | (new > seen.max(axis=0) + slack)
    flags = [pl.when(pl.Series(b)).then(pl.lit(n)) for b, n in zip(beyond.T, names, strict=False)]
    return pl.select(pl.concat_str(flags, separator="; ", ignore_nulls=True)).to_series()
