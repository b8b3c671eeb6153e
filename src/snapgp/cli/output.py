"""Messages and tables, in which no terminal or spreadsheet obeys the user's text."""

import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from snapgp import backend
from snapgp.tables.values import ESCAPES, printable

_FORMULA, _NUMBER = r"^[-=+@]", r"^[-+][$€£¥]?[.,]?\d[\d.,\s]*([eE][-+]?\d+)?[\s%€]*$"


def say(*messages: str) -> None:
    for message in messages:
        print(printable(message), file=sys.stderr)


def listing(noun: str, items: Iterable[Any], most: int = 12) -> str:
    """As in "lines 1-4, 7 and 9"."""
    items = list(items) if not isinstance(items, np.ndarray) else items
    parts, count = items, len(items)
    if isinstance(items, np.ndarray):
        runs = np.split(items, np.flatnonzero(np.diff(items) != 1)[:most] + 1)
        parts = [f"{run[0]}-{run[-1]}" if len(run) > 1 else run[0] for run in runs]
        if len(runs) > most:
            parts[-1] = f"{len(runs[-1]):,} more"
    elif count > most:
        parts = [*items[:most], f"{count - most:,} more"]
    *others, last = map(str, parts)
    return f"{noun}{'s' * (count > 1)} " + f"{', '.join(others)} and " * bool(others) + last


def check_writable(outputs: Sequence[Path | None], inputs: Sequence[Path]) -> None:
    """Before the work, so that none is wasted and no output is written without the others."""
    taken = list(inputs)
    for path in filter(None, outputs):
        if path.is_dir() or not path.resolve().parent.is_dir():
            raise ValueError(f"Cannot write {path}: it is a folder, or its folder does not exist.")
        for other in taken:
            both = path.exists() and other.exists()
            if path.samefile(other) if both else path.resolve() == other.resolve():
                raise ValueError(f"The output would overwrite {other}.")
        taken.append(path)


def write_csv(names: Sequence[str], columns: Sequence[Any], path: Path | None = None) -> None:
    """As UTF-8, to standard output unless there is a `path`."""
    header = _inert(pl.Series(names)).to_frame().transpose()
    body = pl.DataFrame([_inert(pl.Series(str(i), column)) for i, column in enumerate(columns)])
    content = "".join(part.write_csv(include_header=False) for part in (header, body)).encode()
    if path:
        backend.write_atomically(path, content)
    else:
        sys.stdout.buffer.write(content)
        sys.stdout.flush()


def _inert(column: pl.Series) -> pl.Series:
    if column.dtype != pl.String:
        return column
    cell = pl.first().str.replace_many({c: e for c, e in ESCAPES.items() if c not in "\n\t"})
    formula = cell.str.contains(_FORMULA) & ~cell.str.contains(_NUMBER)
    guarded = pl.when(formula).then("'" + cell).when(cell != "").then(cell)
    return column.to_frame().select(guarded.alias(column.name)).to_series()
