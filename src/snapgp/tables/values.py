"""Reading one column as numbers, dates or labels."""

import contextlib
import datetime
import re
import unicodedata
from typing import Any

import numpy as np

_MISSING_TEXT = {"", "na", "n/a", "nan", "nat", "none", "null", "<na>", "?"}
_ISO_DATE = re.compile(r"\d{4}-\d\d(-\d\d([T ]\d\d:\d\d.*)?)?")

# Control characters, and those that reverse the direction of text or that XML forbids.
_UNSAFE = (
    *range(32),
    *range(127, 160),
    *range(0x2028, 0x202F),
    *range(0x2066, 0x206A),
    0xFFFE,
    0xFFFF,
)
ESCAPES = {chr(code): ascii(chr(code))[1:-1] for code in _UNSAFE}


class BadValueError(ValueError):
    """A value that cannot be modelled. Callers that read a file turn `row` into a line number."""

    def __init__(self, problem: str, row: int, place: str, advice: str = "") -> None:
        super().__init__(problem, row, place, advice)
        self.problem, self.row, self.place, self.advice = problem, int(row), place, advice

    def __str__(self) -> str:
        return f"{self.problem} at row {self.row}, {self.place}. {self.advice}".strip()


def printable(text: Any) -> str:
    """A name or a label as it is safe to show."""
    return "".join(ESCAPES.get(character, character) for character in str(text))


def as_array(values: Any, name: str) -> np.ndarray:
    if hasattr(values, "recordmask"):  # masked entries are missing
        return np.ma.filled(values.astype(float), np.nan)
    try:
        return np.asarray(values)
    except ValueError:
        raise ValueError(f"The rows of {name} differ in length.") from None


def is_missing(value: Any) -> bool:
    return str(value).strip().lower() in _MISSING_TEXT


def kind_of(values: np.ndarray) -> str:
    """ "number", "date" or "category". Text goes by its majority, so a typo is an error later."""
    if values.dtype.kind in "OUS":
        kinds = [_kind_of_value(value) for value in values[:1000] if not is_missing(value)]
        return max(("number", "date", "category"), key=kinds.count)
    return "date" if values.dtype.kind == "M" else "number"


def as_numbers(values: np.ndarray, place: str) -> np.ndarray:
    """Missing values become NaN, and durations seconds."""
    if values.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {place}.")
    if values.dtype.kind == "m":
        return values / np.timedelta64(1, "s")
    if values.dtype.kind == "M":
        raise ValueError(f"Expected numbers in {place}, but found dates.")
    with contextlib.suppress(ValueError, TypeError):
        return values.astype(float)
    numbers = np.full(len(values), np.nan)
    for row, value in enumerate(values):
        try:
            numbers[row] = np.nan if is_missing(value) else float(value)
        except ValueError:
            raise BadValueError(f"{str(value)!r} is not a number", row, place) from None
    return numbers


def as_dates(values: np.ndarray, place: str) -> np.ndarray:
    """Missing values become NaT, and dates with a time zone UTC."""
    if values.dtype.kind == "M":
        return values
    dates = []
    for row, value in enumerate(values):
        try:
            dates.append(np.datetime64("NaT", "s") if is_missing(value) else _as_date(value))
        except ValueError:
            problem = f"{str(value)!r} is not a date such as 2024-01-31"
            raise BadValueError(problem, row, place) from None
    return np.array(dates)


def as_labels(values: np.ndarray) -> list[str | None]:
    """ "None" and "NA" are labels like any other; only true blanks are missing."""
    return [_as_label(value) for value in values]


def _as_label(value: Any) -> str | None:
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value).strip() or None
    if is_missing(value):
        return None
    whole = isinstance(value, float | np.floating) and float(value).is_integer()
    return str(int(value) if whole else value)


def _as_date(value: Any) -> np.datetime64:
    if isinstance(value, str):
        value = value.strip()
        if not _ISO_DATE.fullmatch(value):
            raise ValueError(value)
        if len(value) > len("2024-01-31"):
            value = datetime.datetime.fromisoformat(value)
    if isinstance(value, datetime.datetime) and value.tzinfo:
        value = value.astimezone(datetime.UTC).replace(tzinfo=None)
    return np.datetime64(value, "us")


def _kind_of_value(value: Any) -> str:
    if isinstance(value, datetime.date | np.datetime64):
        return "date"
    if not isinstance(value, str):
        return "number"
    with contextlib.suppress(ValueError):
        float(value)
        return "number"
    return "date" if _ISO_DATE.fullmatch(value.strip()) else "category"
