"""From a text file, a workbook or a Parquet file to a grid of cells."""

import csv
import io
import re
import unicodedata
import zipfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from snapgp.backend import TooLargeError
from snapgp.cli.options import Style
from snapgp.cli.tables import cells

MAX_BYTES = 2**29
MAX_CELLS = 10**8
MAX_COLUMNS = 20_000
HEAD = 500  # the rows that settle the separator and the layout

_UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"]
_CODE_PAGES = [*(f"cp{page}" for page in (*range(1250, 1259), 874, 932, 949, 950)), "gb18030"]
_MAX_PREAMBLE = 20_000  # lines
_GAP = r"\s{2,}|\t"
_JOINT = "\x1f"  # between cells, once their quotes are gone


class Grid(NamedTuple):
    source: str
    cells: pl.DataFrame  # stripped text, and null past the end of a line
    lines: np.ndarray  # where each row starts in the file
    separator: str | None = None  # a space stands for any run of spaces and tabs
    typed: Collection[int] = ()  # the columns whose numbers were not stored as text
    named: bool = False  # the format itself names the columns
    code_page: str | None = None  # if one had to be guessed


def read(path: Path, style: Style, names: Collection[str], alone: bool) -> Grid:
    """`names` are columns that the caller expects; if `alone`, one of them may be the only one."""
    with path.open("rb") as file:
        _check_size(path, path.stat().st_size)
        content = file.read(MAX_BYTES + 1)
    _check_size(path, len(content))
    is_workbook = content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0"))
    if style.sheet and not is_workbook:
        raise ValueError(f"{path} is not a workbook, so it has no sheet {style.sheet!r}.")
    if is_workbook:
        return _workbook(path, content, style.sheet, names)
    if content.startswith(b"PAR1\x15"):
        return _parquet(path, content)
    text, encoding = decode(path, content, style.encoding, names)
    guessed = not (style.encoding or text.isascii() or encoding.lower().startswith("utf"))
    grid = _text(path, text, style, names if alone else ())
    return grid._replace(code_page=encoding if guessed else None)


def _check_size(path: Path, n_bytes: int = 0, rows: int = 0, columns: int = 0) -> None:
    if n_bytes > MAX_BYTES or rows * columns > MAX_CELLS or columns > MAX_COLUMNS:
        raise TooLargeError(
            f"{path} is larger than the limit of {MAX_BYTES // 2**20} MB, {MAX_CELLS:,} cells "
            f"or {MAX_COLUMNS:,} columns."
        )


def decode(
    path: Path, content: bytes, encoding: str | None = None, names: Collection[str] = ()
) -> tuple[str, str]:
    """The text and its encoding.

    A table has too little prose to choose among all code pages: "Größe" passes for Chinese. So the
    Western one is the only candidate, unless it cannot spell the expected `names`.
    """
    import chardet

    words = "".join(names)

    def spells(page: str) -> bool:
        return words.encode(page, "ignore").decode(page) == words

    candidates = [*_UNICODE, *(["cp1252"] if spells("cp1252") else filter(spells, _CODE_PAGES))]
    found = chardet.detect(
        content, max_bytes=2**21, include_encodings=candidates, no_match_encoding="utf-8"
    )
    encoding = encoding or found["encoding"] or "utf-8"
    try:
        text = io.TextIOWrapper(io.BytesIO(content), encoding).read()
    except LookupError:
        raise ValueError(f"{encoding!r} is not an encoding such as utf-8 or cp1252.") from None
    except UnicodeError as error:
        line = content.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise ValueError(
            f"{path}, line {line}: this is not {encoding} text. Save the table as 'CSV UTF-8', or "
            "name its --encoding."
        ) from None
    return unicodedata.normalize("NFC", text.removeprefix("\ufeff")), encoding


def _text(path: Path, text: str, style: Style, lone_names: Collection[str]) -> Grid:
    _check_size(path, rows=text.count("\n"), columns=1)
    rows = pl.read_lines(text.encode() or b"\n").to_series()
    lines = np.arange(1, len(rows) + 1)

    def head(rows: pl.Series) -> pl.Series:
        """The first lines of the table, with comments only if there is nothing else."""
        rows = rows.slice(int(np.searchsorted(lines, style.header or 0)), _MAX_PREAMBLE)
        return (found if len(found := rows.filter(rows.str.contains(r"^\s*[^#\s]"))) else rows)[
            :HEAD
        ]

    separator = joint = style.separator or _sniff(head(rows).to_list(), lone_names)
    if separator == " ":
        rows = rows.str.strip_chars().str.replace(r"^#\s+", "#")
        separator = joint = "\t" if _has_wide_gaps(head(rows)) else " "
        rows = rows.str.replace_all(_GAP if joint == "\t" else r"\s+", joint)
    if '"' in text:
        (lines, rows), joint = _unquote(path, rows.to_list(), separator), _JOINT
    width = max(head(rows).str.count_matches(joint, literal=True), default=0) + 1
    _check_size(path, rows=len(rows), columns=width)
    frame = rows.str.splitn(joint, width + 1).struct.unnest()  # the last holds any excess
    frame = frame.with_columns(pl.last().str.strip_chars(joint + " "))
    return Grid(str(path), frame.select(pl.all().str.strip_chars()), lines, separator)


def _sniff(head: list[str], lone_names: Collection[str]) -> str:
    lines = [line[:2000] for line in head if line.strip()]
    if {cells.plain(name) for name in lone_names} & {cells.plain(line) for line in lines}:
        return _JOINT
    rows = lines[-max(2, min(len(lines) // 2, 20)) :]  # below any title
    sample = "\n".join(dict.fromkeys(lines[:5] + rows)).replace("\0", "")
    rows = [re.sub('"[^"]*"', "", row) for row in rows]
    marks = [mark for mark in ",;\t|" if 2 * sum(mark in row for row in rows) >= len(rows)]
    # Dates and labels hold spaces, so those count only if no other mark is on every line.
    marks += [" "] * (not any(all(mark in row for row in rows) for mark in marks))
    separator = marks[0]
    if len(marks) > 1:
        from clevercsv import Sniffer

        dialect = Sniffer().sniff(re.sub(" +", " ", sample), marks)
        separator = (dialect and dialect.delimiter) or separator
    aligned = separator == "\t" and re.search(r"[\d.] {2,}[\d.-]", sample)
    return " " if aligned else separator


def _has_wide_gaps(head: pl.Series) -> bool:
    """Whether single spaces are part of names and labels, and only wider gaps divide columns."""
    gaps, spaces = (head.str.count_matches(pattern).unique() for pattern in (_GAP, r"\s+"))
    return len(gaps) == 1 < len(spaces) and gaps[0] > 0


def _unquote(path: Path, lines: list[str], separator: str) -> tuple[np.ndarray, pl.Series]:
    """Each row's first line, and its cells joined by `_JOINT`."""
    top = next((i for i, line in enumerate(lines) if line[:1] not in ("", "#")), 0)
    lines[:top] = [line.replace('"', "") for line in lines[:top]]  # in comments they are prose
    ended = (line + "\n" for line in lines)
    reader = csv.reader(ended, delimiter=separator, skipinitialspace=True, strict=True)
    starts, rows = [1], []
    try:
        for row in reader:
            rows.append(_JOINT.join(row))
            starts.append(reader.line_num + 1)
    except csv.Error as error:
        raise ValueError(f"{path}, line {starts[-1]}: a quote is misplaced ({error}).") from None
    return np.array(starts[:-1]), pl.Series(rows)


@contextmanager
def _unless_damaged(path: Path, kind: str) -> Iterator[None]:
    """Damage makes the readers raise errors of any class, and Rust's panic is no `Exception`."""
    try:
        yield
    except (TooLargeError, KeyboardInterrupt):
        raise
    except BaseException as error:
        raise ValueError(f"{path} is damaged, or is not a {kind} ({error}).") from None


def _workbook(path: Path, content: bytes, wanted: str | None, names: Collection[str]) -> Grid:
    from python_calamine import CalamineWorkbook

    with _unless_damaged(path, "workbook"):
        if content.startswith(b"PK"):
            _check_archive(path, zipfile.ZipFile(io.BytesIO(content)))
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheets = {
            title: book.get_sheet_by_name(title, load_merged_cells=False).to_python(
                skip_empty_area=False
            )
            for title in book.sheet_names
            if not wanted or title.casefold() == wanted.casefold()
        }
    if not sheets:
        raise ValueError(f"{path} has no sheet {wanted!r}, only {book.sheet_names}.")

    def promise(rows: list[list[Any]]) -> tuple[bool, ...]:
        top = [_cell_text(cell) for row in rows[:HEAD] for cell in row]
        expected = set(map(cells.plain, names)) <= set(map(cells.plain, top))
        return expected, "number" in map(cells.kind, top), any(top)

    scores = {title: promise(rows) for title, rows in sheets.items()}
    title, *rivals = (title for title in sheets if scores[title] == max(scores.values()))
    if rivals and any(scores[title][1:]):
        raise ValueError(f"{path} has tables in {[title, *rivals]}. Choose one with --sheet.")
    columns = list(zip(*sheets[title], strict=True))
    frame = pl.DataFrame([list(map(_cell_text, column)) for column in columns], orient="col")
    typed = {i for i, column in enumerate(columns) if any(map(_is_fraction, column))}
    return Grid(f"{path}, sheet {title!r}", frame, np.arange(1, len(frame) + 1), typed=typed)


def _check_archive(path: Path, archive: zipfile.ZipFile) -> None:
    """A small file may unpack to a huge one, or have one cell far from the others."""
    _check_size(path, sum(part.file_size for part in archive.infolist()))
    for name in archive.namelist():
        with archive.open(name) as part:
            corner = re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', part.read(4096))
        if corner:
            columns = sum((letter - 64) * 26**i for i, letter in enumerate(corner[1][::-1]))
            _check_size(path, rows=int(corner[2]), columns=columns)


def _cell_text(cell: Any) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    if hasattr(cell, "total_seconds"):
        return str(cell.total_seconds())
    return unicodedata.normalize("NFC", str(cell)).strip()


def _is_fraction(cell: Any) -> bool:
    return isinstance(cell, float) and not cell.is_integer()


def _parquet(path: Path, content: bytes) -> Grid:
    with _unless_damaged(path, "Parquet file"):
        lazy = pl.scan_parquet(content)
        _check_size(path, 0, lazy.select(pl.len()).collect().item(), len(lazy.collect_schema()))
        frame = pl.DataFrame([_parquet_column(column) for column in lazy.collect()])
    return Grid(str(path), frame, np.arange(1, len(frame) + 1), None, range(frame.width), True)


def _parquet_column(column: pl.Series) -> pl.Series:
    """Numbers stay numbers; all else becomes text, as in the other formats."""
    if column.dtype == pl.Duration:
        return column.dt.total_seconds(fractional=True)
    if column.dtype.is_nested() or column.dtype == pl.Binary:
        return pl.Series(column.name, map(str, column.to_list()), pl.String)
    return column if column.dtype.is_numeric() else column.cast(pl.String).str.strip_chars()
