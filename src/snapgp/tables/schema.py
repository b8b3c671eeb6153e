"""What a model remembers of its input columns, so that new rows are read the same way."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from snapgp.tables.values import as_array, as_dates, as_labels, as_numbers, kind_of

UNIX_SECONDS = (1e8, 1e10)  # 1973 to 2286; no date in another unit falls here
_SECOND = np.timedelta64(1, "s")


class Column(NamedTuple):
    name: str | int
    kind: str = "number"  # or "date", read as seconds, or "category", read as codes
    origin: int = 0  # subtracted before rounding to floats: timestamps have more digits than they
    levels: Sequence[str] = ()
    reads_dates: bool = False  # a number column whose values look like Unix times

    def encode(self, values: np.ndarray) -> np.ndarray:
        place = f"column {self.name!r}"
        if self.kind == "category":
            codes: dict[str | None, float] = {level: i for i, level in enumerate(self.levels)}
            codes[None] = np.nan
            return np.array([codes.setdefault(label, len(codes)) for label in as_labels(values)])
        found = kind_of(values)
        if self.kind == "date" and found == "number":
            seconds = as_numbers(values, place)
            if not _look_like_times(seconds):
                raise ValueError(f"Expected dates or Unix seconds in {place}, as in training.")
            return seconds - self.origin
        if self.kind == "date" or (found == "date" and self.reads_dates):
            return (as_dates(values, place) - np.datetime64(self.origin, "s")) / _SECOND
        if self.origin and values.dtype.kind == "i":
            return (values.astype(np.int64) - self.origin).astype(float)
        return as_numbers(values, place) - self.origin

    def decode(self, codes: np.ndarray) -> np.ndarray:
        if self.kind == "category":
            return np.array(self.levels, dtype=object)[codes.astype(int)]
        if self.kind == "date":
            return np.datetime64(self.origin, "s") + np.rint(1e6 * codes).astype("timedelta64[us]")
        return codes + self.origin


class Schema(NamedTuple):
    columns: Sequence[Column]
    named: bool

    @classmethod
    def learn(cls, X: Any) -> tuple["Schema", np.ndarray]:
        """The schema of `X`, and `X` as a float matrix."""
        table = _Table.of(X)
        names: Sequence[str | int] = table.names or range(table.width)
        if table.matrix is not None and not abs(table.matrix[0]).max() > UNIX_SECONDS[0]:
            return cls([Column(name) for name in names], bool(table.names)), table.floats()
        columns = [
            _describe(name, table.column(index), index in table.categorical)
            for index, name in enumerate(names)
        ]
        schema = cls(columns, bool(table.names))
        return schema, schema._encode(table, range(table.width))

    def encode(self, X: Any, owner: str = "the model") -> np.ndarray:
        """`owner` is named in errors, as scikit-learn's checks require."""
        table = _Table.of(X)
        return self._encode(table, self._match(table, owner))

    def extended(self, X: Any) -> "Schema":
        """With the categories that are new in `X`."""
        table, columns = _Table.of(X), []
        for column, index in zip(self.columns, self._match(table), strict=True):
            if column.kind == "category":
                column = column._replace(levels=_levels(table.column(index), column.levels))
            columns.append(column)
        return Schema(columns, self.named)

    def _match(self, table: "_Table", owner: str = "the model") -> Sequence[int]:
        """Named columns are matched by name, and others by position."""
        if self.named and table.names:
            absent = [column.name for column in self.columns if column.name not in table.names]
            if absent:
                raise ValueError(f"X lacks columns that the model was fitted on: {absent}.")
            return [table.names.index(str(column.name)) for column in self.columns]
        if table.width != len(self.columns):
            raise ValueError(
                f"X has {table.width} features, but {owner} is expecting "
                f"{len(self.columns)} features as input."
            )
        return range(table.width)

    def _encode(self, table: "_Table", order: Sequence[int]) -> np.ndarray:
        plain = all(column.kind == "number" and not column.origin for column in self.columns)
        if plain and table.matrix is not None:
            return table.floats() if isinstance(order, range) else table.floats().take(order, 1)
        pairs = zip(self.columns, order, strict=True)
        return np.stack([c.encode(table.column(i)) for c, i in pairs], axis=1, dtype=float)


class _Table(NamedTuple):
    """A frame or an array; `matrix` is set if it holds nothing but numbers."""

    source: Any
    width: int
    matrix: np.ndarray | None
    names: list[str]
    categorical: list[int]

    @classmethod
    def of(cls, X: Any) -> "_Table":
        if hasattr(X, "toarray"):
            raise TypeError("Sparse input is not supported; pass X.toarray().")
        if not (hasattr(X, "columns") and hasattr(X, "dtypes")):
            array = as_array(X, "X")
            _check_shape(array.shape)
            return cls(array, array.shape[1], array if array.dtype.kind in "fiub" else None, [], [])
        _check_shape(X.shape)
        labels, dtypes = list(X.columns), list(X.dtypes)
        if len(set(labels)) < len(labels):
            raise ValueError(f"X has more than one column named {max(labels, key=labels.count)!r}.")
        names = [str(label) for label in labels] if any(isinstance(n, str) for n in labels) else []
        if all(isinstance(dtype, np.dtype) and dtype.kind == "f" for dtype in dtypes):
            return cls(X.to_numpy(), len(labels), X.to_numpy(), names, [])
        categorical = [i for i, dtype in enumerate(dtypes) if str(dtype).lower()[:7] == "categor"]
        return cls(X, len(labels), None, names, categorical)

    def column(self, index: int) -> np.ndarray:
        if isinstance(self.source, np.ndarray):
            return self.source[:, index]
        return np.asarray(self.source[self.source.columns[index]])

    def floats(self) -> np.ndarray:
        return np.array(self.matrix, dtype=float, order="C")


def _check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise ValueError(
            f"X must have rows and columns, but has shape {shape}. Reshape your data with "
            "X.reshape(-1, 1) for one column, or X.reshape(1, -1) for one row."
        )
    for size, noun in zip(shape, ("sample", "feature"), strict=True):
        if not size:
            raise ValueError(f"X has 0 {noun}(s) (shape={shape}) while a minimum of 1 is required.")


def _describe(name: str | int, values: np.ndarray, categorical: bool) -> Column:
    kind = "category" if categorical else kind_of(values)
    place = f"column {name!r}"
    if kind == "category":
        return Column(name, kind, levels=_levels(values))
    if kind == "date":
        dates = as_dates(values, place).astype("datetime64[s]")
        known = dates[~np.isnat(dates)].astype(np.int64)
        return Column(name, kind, int(known.min()) if len(known) else 0)
    if values.dtype.kind == "i" and int(values.min()) > 2**53:
        return Column(name, origin=int(values.min()))
    return Column(name, reads_dates=_look_like_times(as_numbers(values, place)))


def _levels(values: np.ndarray, known: Sequence[str] = ()) -> list[str]:
    return list(dict.fromkeys([*known, *filter(None, as_labels(values))]))


def _look_like_times(numbers: np.ndarray) -> bool:
    return not ((numbers < UNIX_SECONDS[0]) | (numbers > UNIX_SECONDS[1])).any()
