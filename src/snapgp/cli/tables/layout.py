"""Finding the header and the rows of data among titles, comments, units and totals."""

import re
from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import polars as pl

from snapgp.cli.tables import cells
from snapgp.cli.tables.grids import HEAD, Grid

_TOTAL = re.compile(r"(grand |sub)?totals?|sum(me|a)?|gesamt|mean|average|median|std?\.? ?dev")
_MAX_FOOTER = 50
_NEAR = 3  # a comment can be the header if it is this close above the data


class Layout(NamedTuple):
    names: list[str]  # for each column of the grid; all empty if there is no header
    rows: np.ndarray
    skipped: np.ndarray  # the rows that hold something else


def find(grid: Grid, expected: Collection[str], header_line: int | None) -> Layout:
    """`expected` names help to tell the header. `header_line` is the user's word; 0 means none."""
    frame = grid.cells
    filled = frame.select(pl.any_horizontal(pl.all() != "").fill_null(False)).to_series()
    if not filled.any():
        raise ValueError(f"{grid.source} is empty.")
    rows, comments = filled.arg_true().to_numpy(), _comments(frame)
    if header_line and header_line not in grid.lines[rows]:
        raise ValueError(f"{grid.source} has no header on line {header_line}, which is empty.")
    head = _Head.of(frame, rows[grid.lines[rows] >= (header_line or 0)], comments)
    if header_line is None:
        header = head.header(expected, grid)
    else:
        header = int(np.searchsorted(grid.lines, header_line)) if header_line else None

    below = rows[~comments[rows] & (rows >= head.start(header))]
    below = below[: len(below) - _footer(frame, below, head)]
    names = [""] * frame.width
    if header is not None:
        names = [" ".join((cell or "").split()) for cell in frame.row(header)]
        names[0] = names[0].lstrip("# ") or names[0]
        same = (pl.nth(i).eq_missing(cell) for i, cell in enumerate(frame.row(header)))
        repeats = frame.select(pl.all_horizontal(same)).to_series().to_numpy()
        below = below[~repeats[below]]  # joined exports repeat their header
    _check_widths(grid, header, below)
    other = filled.to_numpy(writable=True)
    other[below] = other[[] if header is None else header] = False
    return Layout(names, below, np.flatnonzero(other))


class _Head(NamedTuple):
    """The first rows, and what the later half of them says about the columns."""

    text: dict[int, list[str]]
    kinds: dict[int, list[str]]  # without the comments
    used: list[int]
    numeric: list[int]  # or dates

    @classmethod
    def of(cls, frame: pl.DataFrame, rows: np.ndarray, comments: np.ndarray) -> "_Head":
        plain = rows[~comments[rows]][:HEAD]
        near = np.isin(rows, plain[:, None] - np.arange(_NEAR + 1))
        rows = rows[near] if len(plain) else rows[-1:]
        text = dict(zip(rows.tolist(), map(list, frame[rows].fill_null("").rows()), strict=True))
        kinds = {row: list(map(cells.kind, text[row])) for row in text if not comments[row]}
        body = [row for row in kinds.values() if {"number", "date"} & {*row}] or [*kinds.values()]
        columns = list(zip(*body[len(body) // 2 :], strict=True))
        used = [i for i, column in enumerate(columns) if 2 * column.count("blank") < len(column)]
        values = [column.count("number") + column.count("date") for column in columns]
        numeric = [i for i in used if values[i] and values[i] >= columns[i].count("word")]
        return cls(text, kinds, used, numeric)

    def count(self, row: int, *kinds: str) -> int:
        return sum(self.kinds[row][column] in kinds for column in self.numeric)

    def is_data(self, row: int) -> bool:
        mostly = 2 * self.count(row, "blank", "word") < len(self.numeric)
        return mostly and self.count(row, "number", "date") > 0

    def names(self, row: int) -> int:
        """How many columns the row could name."""
        return len({self.text[row][column] for column in self.used} - {""})

    def header(self, expected: Collection[str], grid: Grid) -> int | None:
        """The row with the expected names; else the fullest above the data, or the last comment."""
        first = next((row for row in self.kinds if self.is_data(row)), max(self.text) + 1)
        rows = [row for row in self.text if row in self.kinds or 0 < first - row <= _NEAR]
        rows = [row for row in rows if self._spans(row, exactly=grid.separator == " ")]
        above, hits = [row for row in rows if row < first], self._hits(rows, expected)
        if any(hits.values()):
            # Of equals take the last, since details of an export may mention a name too.
            named = [row for row in above if hits[row]][:: -1 if self.numeric else 1]
            return max(named or rows, key=lambda row: (hits[row], self.names(row)))
        if uncommented := [row for row in above if row in self.kinds]:
            return max(uncommented, key=self.names)
        if first in rows and self._is_header(first, grid):
            return first
        last = first - 1
        return last if last in above and self.names(last) == len(self.used) else None

    def start(self, header: int | None) -> int:
        """The first row of data, which is past any titles and units."""
        if header is None:
            return next((row for row in self.kinds if self.is_data(row)), 0)
        return next((r for r in self.kinds if r > header and not self._is_units(r)), header + 1)

    def _is_units(self, row: int) -> bool:
        dashes = self.count(row, "missing") > 1
        return not self.count(row, "number", "date") and (dashes or self.count(row, "word") > 0)

    def _hits(self, rows: list[int], expected: Collection[str]) -> dict[int, int]:
        """How many expected names each row holds. A column's number is none, nor is a label."""
        wanted = {*map(cells.plain, expected)} - {*map(str, range(len(self.used) + 1))}
        found = {row: wanted & {*map(cells.plain, self.text[row])} for row in rows}
        counts = Counter(name for names in found.values() for name in names)
        return {row: sum(counts[name] <= 3 for name in found[row]) for row in rows}

    def _spans(self, row: int, exactly: bool) -> bool:
        """Whether it is wide enough for a header, in which an index may go unnamed."""
        present = [i for i, cell in enumerate(self.text[row]) if cell]
        if exactly and self.numeric:
            return present == self.used
        n_names = len(self.used) - (present[0] == 1)
        return len(present) >= max(min(2, n_names), n_names / 2)

    def _is_header(self, row: int, grid: Grid) -> bool:
        """For a first row that is mostly numbers, such as wavelengths or an array's 0, 1, 2."""
        present = [cell for cell in self.text[row] if cell]
        if present != [str(position) for position in range(len(present))]:
            return self.count(row, "word") > 0
        if len(present) < 3:
            line = grid.lines[row]
            raise ValueError(
                f"{grid.source}, line {line}: {present} may be names or data. Pass --header {line} "
                "if it is the header, or --header 0 if there is none."
            )
        return True


def _comments(frame: pl.DataFrame) -> np.ndarray:
    """Rows that start with #, unless that is a label such as #3, or a spreadsheet's error."""
    first = frame.to_series()
    marked = first.str.starts_with("#").fill_null(False).to_numpy(writable=True)
    rows = np.flatnonzero(marked)
    others = [cells.kind(cell) for cell in first.filter(~marked).head(HEAD)]
    labels = others.count("number") + others.count("date") <= len(others) / 2
    for row, (cell, *rest) in zip(rows, frame[rows].iter_rows(), strict=True):
        is_label = labels and cell[1:2].isalnum() and "number" in map(cells.kind, rest)
        marked[row] = not is_label and cells.kind(cell) != "missing"
    return marked


def _footer(frame: pl.DataFrame, rows: np.ndarray, head: _Head) -> int:
    """How many of the last rows are totals or notes."""
    for count, row in enumerate(rows[::-1][:_MAX_FOOTER].tolist()):
        text = [(i, cell) for i, cell in enumerate(frame.row(row)) if cell]
        kinds = {cells.kind(cell) for _, cell in text}
        column, cell = text[0]
        is_note = kinds == {"word"} and (len(text) == 1 < len(head.used) or len(head.numeric) > 1)
        is_total = _TOTAL.fullmatch(cells.plain(cell)) and (frame[:, column] == cell).sum() == 1
        if not (is_note or is_total):
            return count
    return 0


def _check_widths(grid: Grid, header: int | None, rows: np.ndarray) -> None:
    """In a line of text, a value too many or too few shifts the others into the wrong columns."""
    if grid.separator is None or not len(rows):
        return
    counts = pl.sum_horizontal(pl.all().is_not_null()) - (pl.last() == "").fill_null(False)
    widths = grid.cells.select(counts).to_series().to_numpy()
    model = rows[0] if header is None else header
    for row in rows[widths[rows] != widths[model]].tolist():
        shorter, longer = sorted((row, int(model)), key=widths.__getitem__)
        if any(grid.cells.row(longer)[widths[shorter] :]):
            raise ValueError(
                f"{grid.source}, line {grid.lines[row]}: {widths[row]} values, but "
                f"{'the header on ' * (header is not None)}line {grid.lines[model]} has "
                f"{widths[model]}. If {grid.separator!r} is not what separates the values, pass "
                "--separator."
            )
