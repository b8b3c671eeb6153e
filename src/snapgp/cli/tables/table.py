"""A table's named columns, read as numbers, dates or labels, with errors that name the place."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from snapgp.cli import output
from snapgp.cli.options import Style
from snapgp.cli.tables import cells, grids, layout

_NINES = re.compile(r"-(0\.9{2,}|99+(\.0|\.9+)|9\.99+)|999+(\.0|\.9+)|99\.99+")
_NUMBER = "a number. Correct it, name it with --missing, or fit the column as --labels"


@dataclass
class Table:
    """Columns are addressed by position. In what they are read as, null is a missing value."""

    grid: grids.Grid  # of the data alone
    columns: list[str]
    has_header: bool
    style: Style
    notes: list[str] = field(default_factory=list)  # whatever was left out or taken for granted

    @classmethod
    def read(
        cls, path: Path, style: Style, expected: Collection[str] = (), alone: bool = False
    ) -> "Table":
        """`expected` names tell the header and the sheet; if `alone`, one may be all there is."""
        grid = grids.read(path, style, expected, alone)
        if grid.named:
            return cls(grid, [" ".join(name.split()) for name in grid.cells.columns], True, style)
        names, rows, skipped = layout.find(grid, expected, style.header)
        unbroken = len(rows) and rows[-1] - rows[0] < len(rows)
        body = grid.cells[rows[0] : rows[-1] + 1] if unbroken else grid.cells[rows]
        used = [i for i, name in enumerate(names) if name or (body[:, i] != "").any()]
        if not used:
            raise ValueError(f"{grid.source} holds no table.")
        # The width is part of a made-up name, so that other files match it only if as wide.
        suffix = "" if any(names) else f" of {len(used)}"
        columns = [names[i] or f"column {n}{suffix}" for n, i in enumerate(used, 1)]
        typed = {n for n, i in enumerate(used) if i in grid.typed}
        data = grid._replace(cells=body[:, used], lines=grid.lines[rows], typed=typed)
        table = cls(data, columns, any(names), style)
        if grid.code_page:
            table.notes.append(f"Read as {grid.code_page}. If names look wrong, pass --encoding.")
        if len(skipped):
            places = output.listing("line", grid.lines[skipped])
            table.notes.append(f"Skipped {places}: titles, comments, units or totals.")
        if style.header is None and "number" in map(cells.kind, names):
            table.notes.append("The header holds numbers. If they are data, pass --header 0.")
        if not any(names):
            table.notes.append("Found no header, so columns go by their number.")
        return table

    def __len__(self) -> int:
        return len(self.grid.lines)

    def find(self, name: str, or_number: bool = False) -> int:
        """The position of a column, in any letter case if that is unambiguous."""
        loose = self._positions.get(cells.plain(name), [])
        exact = [i for i in loose if self.columns[i] == name]
        if len(matches := exact or loose) == 1:
            return matches[0]
        if or_number and name in map(str, range(1, len(self.columns) + 1)):
            return int(name) - 1
        if matches:
            raise ValueError(f"{self.grid.source} has more than one column {name!r}.")
        found = output.listing("column", [repr(column[:40]) for column in self.columns], 30)
        if not self.has_header:
            found = f"{len(self.columns)} numbered ones: no line above them names each"
        raise ValueError(
            f"{self.grid.source} has no column {name!r}, only {found}. If that misreads the file, "
            "pass --header, --separator or --encoding."
        )

    def error(self, row: int, column: int, problem: str) -> ValueError:
        place = f"{self.places([row])}, column {self.columns[column]!r}"
        return ValueError(f"{self.grid.source}, {place}: {problem}")

    def places(self, rows: Sequence[int] | np.ndarray) -> str:
        return output.listing("line" if self.grid.separator else "row", self.grid.lines[rows])

    def text(self, column: int) -> pl.Series:
        return self.grid.cells.to_series(column).cast(pl.String).fill_null("")

    def kind(self, column: int) -> str:
        """ "number", "date", "category" or "empty". A stray word never makes numbers categories."""
        values = self.grid.cells.to_series(column)
        if values.dtype.is_numeric():
            return "number" if values.count() else "empty"
        values = values.filter(values != "")
        sample = values.gather_every(len(values) // 1000 + 1).to_list()
        kind_of = {cell: cells.kind(cell) for cell in set(sample)}
        distinct, kinds = list(kind_of.values()), [kind_of[cell] for cell in sample]
        if not set(distinct) - {"missing"} and len(distinct) < 2:
            return "empty"
        best = max(("number", "date"), key=kinds.count)
        leads = (each.count(best) >= max(1, each.count("word")) for each in (kinds, distinct))
        return best if next(leads) or (distinct.count(best) > 2 and next(leads)) else "category"

    def values(self, column: int, kind: str) -> pl.Series:
        read = {"number": self.numbers, "date": self.dates, "category": self.labels}[kind]
        return read(column).alias(self.columns[column])

    def is_marked(self, column: int) -> pl.Series:
        """Where the text says on purpose that the value is missing."""
        text = self.text(column).str.to_lowercase()
        marked = text.is_in([*cells.MARKS, *map(str.lower, self.style.missing)])
        codes = cells.numbers(pl.Series(self.style.missing, dtype=pl.String), ".").drop_nulls()
        for mark in ".," if len(codes) else "":
            marked = marked | cells.numbers(text, mark).is_in(codes.to_list()).fill_null(False)
        return marked

    def numbers(self, column: int) -> pl.Series:
        values = self.grid.cells.to_series(column)
        if not values.dtype.is_numeric():
            text = values
            values = cells.numbers(text, self._decimal_mark(column))
            if values.has_nulls():
                self._check_read(column, values, _NUMBER)
            self._check_percentages(column, text, values)
        values = values.cast(pl.Float64).fill_nan(None)
        for row in values.is_infinite().arg_true()[:1]:
            raise self.error(row, column, "An infinite value.")
        return values.set(self.is_marked(column), None) if self.style.missing else values

    def dates(self, column: int) -> pl.Series:
        text = self.text(column)
        text = text.set(self._is_absent(column), None)
        if self.style.dates or not text.str.contains(r"^\d\d?[-/]\d\d?[-/]").any():
            readings = [cells.dates(text, self.style.dates or "day-first")]
        else:
            readings = [cells.dates(text, order) for order in ("day-first", "month-first")]
        values = max(readings, key=pl.Series.count)
        self._check_read(column, values, "a date such as 2024-01-31")
        if readings[0].count() == readings[-1].count():
            for row in (readings[0] != readings[-1]).arg_true()[:1]:
                problem = f"{text[row]!r} is ambiguous. Pass --dates day-first or month-first."
                raise self.error(row, column, problem)
        return values

    def labels(self, column: int, known: Sequence[str] = ()) -> pl.Series:
        """In the spelling of the `known` ones. "NA" and "none" are labels like any other."""
        text, spelling = self.text(column), {cells.label(level): level for level in known}
        absent = {"", *self.style.missing}
        labels = {cell: cells.label(cell) for cell in text.unique() if cell not in absent}
        labels = {cell: spelling.get(label, label) for cell, label in labels.items() if label}
        return text.replace_strict(labels, default=None, return_dtype=pl.String)

    def check_spellings(self, column: int, labels: pl.Series, known: Collection[str] = ()) -> None:
        """Labels that differ only in case, punctuation at the end or Unicode form may be a slip."""
        spellings = {cells.plain(label): label for label in known}
        for label in labels.drop_nulls().unique(maintain_order=True):
            other = spellings.setdefault(cells.plain(label), label)
            if other != label and label not in known:
                advice = "." if known else ", or name the column in --labels if they differ."
                problem = f"{label!r} looks like {other!r}. Spell them alike{advice}"
                raise self.error((labels == label).arg_true()[0], column, problem)

    def missing_code(self, values: pl.Series) -> float | None:
        """A value such as -999 or -9.99 that stands far from the others, or alone below zero."""
        if self.style.missing or values.dtype != pl.Float64:
            return None
        for code in filter(_NINES.fullmatch, map(str, (values.min(), values.max()))):
            rest = values.filter(values != float(code)).to_numpy()
            if len(np.unique(rest)) > 4:
                gap = abs(rest - float(code)).min() / np.ptp(rest)
                alone = float(code) < 0 <= rest.min() and values.count() - len(rest) > 2
                if alone or gap > (1 if float(code) < 0 else 10):
                    return float(code)
        return None

    def _is_absent(self, column: int) -> pl.Series:
        return self.is_marked(column) | self.text(column).str.to_lowercase().is_in(cells.GAPS)

    def _check_read(self, column: int, values: pl.Series, what: str) -> None:
        for row in (values.is_null() & ~self._is_absent(column)).arg_true()[:1]:
            raise self.error(row, column, f"{self.text(column)[row][:60]!r} is not {what}.")

    def _check_percentages(self, column: int, text: pl.Series, values: pl.Series) -> None:
        percent = text.str.ends_with("%")
        if percent.any() and column not in self.grid.typed:
            for row in (~percent & (values != 0)).arg_true()[:1]:
                raise self.error(row, column, f"{text[row]!r} lacks the % that other cells have.")

    @cached_property
    def _positions(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {}
        for position, name in enumerate(self.columns):
            positions.setdefault(cells.plain(name), []).append(position)
        return positions

    @cached_property
    def _shown_marks(self) -> set[str]:
        """The decimal marks that the columns of text show."""
        texts = (text for i, text in enumerate(self.grid.cells) if i not in self.grid.typed)
        return set(filter(None, map(cells.decimal_mark, texts)))

    def _decimal_mark(self, column: int) -> str:
        """The user's; else the one that the column shows; else the one that the file does."""
        text = self.text(column)
        if column in self.grid.typed:
            mark, doubtful = ".", "" if self.style.decimal == "." else ","
        elif self.style.decimal:
            mark, doubtful = self.style.decimal, ""
        elif own := cells.decimal_mark(text):  # among numbers like 0,125, a 1.234 may be a slip
            slip = text.head(200).str.contains(rf"[{own}]\d{{3}}$").any()
            mark, doubtful = own, ".,".replace(own, "") * slip
        elif len(shown := self._shown_marks) == 1:
            mark, doubtful = min(shown), ""
        else:  # 1.234 is a fraction, unless it stands among numbers like 987 in a European file
            whole = self.grid.separator != "," and text.str.contains(r"^-?\d{3}$").sum() > 2
            mark, doubtful = ".", ".," if whole or shown else ","
        if any(text.str.contains(sign, literal=True).any() for sign in doubtful):
            pattern = rf"^\D*[1-9]\d{{0,2}}[{doubtful}]\d{{3}}\D*$"
            for row in text.str.contains(pattern).arg_true()[:1]:
                problem = f"{text[row]!r} is ambiguous. Pass --decimal point or --decimal comma."
                raise self.error(row, column, problem)
        return mark
