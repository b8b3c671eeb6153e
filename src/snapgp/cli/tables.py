"""Reading delimited text files into named columns."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from snapgp.tables import BadValueError
from snapgp.tables.values import kind_of

MAX_BYTES = 2**29
_NUMERIC = re.compile(r"[\W\d]*\d[\W\d]*")  # digits and punctuation, as in 1,5 or 31/01/2024


class Table(NamedTuple):
    """Cells stay text; the model's schema decides what each column means."""

    path: Path
    columns: list[str]
    cells: np.ndarray
    lines: list[int]  # where each row is in the file

    @classmethod
    def read(cls, path: Path) -> "Table":
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"{path} is larger than the limit of {MAX_BYTES // 2**20} MB.")
        try:
            text = unicodedata.normalize("NFC", path.read_text(encoding="utf-8-sig"))
        except UnicodeDecodeError:
            raise ValueError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
        top = text.lstrip().partition("\n")[0]
        separator = max(",;\t", key=re.sub('"[^"]*"', "", top).count)
        reader = csv.reader(
            io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True
        )
        try:
            rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
        except csv.Error as error:
            raise ValueError(f"{path}, line {reader.line_num}: {error}.") from None
        rows = [(line, row) for line, row in rows if any(row)]
        if len(rows) < 2:
            raise ValueError(f"{path} needs a header line and at least one row.")
        (first, header), *body = rows
        for line, row in body:
            if len(row) != len(header):
                raise ValueError(
                    f"{path}, line {line}: {len(row)} values, but the header on line {first} has "
                    f"{len(header)}. The first line must be the header, with no title above it."
                )
        cells = np.array([row for _, row in body], dtype=object)
        used = [index for index, name in enumerate(header) if name or any(cells[:, index])]
        return cls(path, [header[i] for i in used], cells[:, used], [line for line, _ in body])

    def find(self, name: str) -> int:
        """The position of a column, in any letter case if that is unambiguous."""
        exact = [index for index, column in enumerate(self.columns) if column == name]
        loose = [i for i, column in enumerate(self.columns) if column.casefold() == name.casefold()]
        matches = exact or loose
        if len(matches) != 1:
            problem = "more than one" if matches else "no"
            raise ValueError(
                f"{self.path} has {problem} column {name!r}. Its first line, which must be the "
                f"header, reads "
                f"{self.columns}."
            )
        return matches[0]

    def select(self, names: Sequence[str]) -> "Frame":
        return Frame({name: self.cells[:, self.find(name)] for name in names})

    def check_labels(self, frame: "Frame") -> None:
        """Text that never repeats is a row's name or a misread number, and no category."""
        for name, values in frame.items():
            if kind_of(values) != "category":
                continue
            if len(set(values)) > max(2, 0.8 * len(values)) or all(map(_NUMERIC.fullmatch, values)):
                raise ValueError(
                    f"{self.path}: column {name!r} holds text such as {values[0]!r}, which is not "
                    "a repeated label, a number like 1234.5 or a date like 2024-01-31. Rewrite or "
                    "remove the column."
                )

            self.check_spellings(name, values)

    def check_spellings(self, name: str, values: np.ndarray, known: Sequence[str] = ()) -> None:
        """Labels that differ only in case, punctuation at the end or Unicode form may be a slip."""
        spellings = {_plain(label): label for label in known}
        for line, label in zip(self.lines, values, strict=True):
            other = spellings.setdefault(_plain(label), label)
            if other != label and label not in known:
                raise ValueError(
                    f"{self.path}, line {line}, column {name!r}: {label!a} looks like {other!a}. "
                    "Spell them alike, or make them clearly different."
                )

    @contextmanager
    def located_errors(self, target: str = "") -> Iterator[None]:
        """Reports a bad value by its line in the file."""
        try:
            yield
        except BadValueError as error:
            place = f"column {target!r}" if error.place.endswith("of y") else error.place
            line = self.lines[error.row]
            raise ValueError(f"{self.path}, line {line}, {place}: {error.problem}.") from None


class Frame(dict[str, np.ndarray]):
    """As much of a data frame as the estimator reads."""

    @property
    def columns(self) -> list[str]:
        return list(self)

    @property
    def dtypes(self) -> list[np.dtype]:
        return [values.dtype for values in self.values()]

    @property
    def shape(self) -> tuple[int, int]:
        return len(next(iter(self.values()), ())), len(self)


def _plain(label: str) -> str:
    return unicodedata.normalize("NFKC", label).casefold().rstrip(".,;:")
