"""What the text in a cell means: a number, a date, a label or nothing."""

import re
import unicodedata

import polars as pl

MARKS = ["na", "n/a", "n.a.", "#n/a", "<na>", "null", "none", "?", "-", "--", ".", "–", "—"]
"""How people say that a value is missing."""

GAPS = ["", "nan", "nat", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"]
"""What a slip or a failed formula leaves."""

_NUMBER = re.compile(
    r"[-+−($€£¥ ]*[.,]?\d[\d.．,'’\s]*(e[-+−]?\d+)?[-%$€£) ]*|[-+]?inf(inity)?"
    r"|\d+(:\d\d){1,2}(\.\d+)?"
)
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = re.compile(
    rf"(\d{{1,4}}([-/])\d\d?\2\d{{1,4}}|\d\d?\.\d\d?\.\d{{2,4}}|\d{{4}}\.\d\d?\.\d\d?"
    rf"|\d{{4}}[-/][01]?\d|[01]?\d[-/]\d{{4}}|(\d\d?[- ])?{_MONTH}[- ](\d\d?,? )?\d{{2,4}})"
    r"([t, ]+\d\d?:\d\d.*)?"
)

_SPELLINGS = dict(zip("−’\xa0\u202f\u2009．０１２３４５６７８９", "-'   .0123456789", strict=True))
_SIGNS = {r"\s*[$€£¥]\s*": "", r"^\((.+)\)$": "-$1", r"^(.+)-$": "-$1"}
_GROUPED = r"^[+-]?([1-9]\d{{0,2}}([{group}' ]\d{{3}})+|\d*)([{mark}]\d*)?([eE][+-]?\d+)?$"

_DAYS = [
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y-%m", "%Y/%m", "%m/%Y", "%m-%Y"),
    *("%d %B %Y", "%d-%B-%Y", "%d-%B-%y", "%B %d, %Y", "%B %d %Y", "%B %Y", "%B-%Y", "%B-%y"),
]
_ORDERS = {
    "day-first": [sign.join(("%d", "%m", year)) for sign in "/-." for year in ("%Y", "%y")],
    "month-first": [sign.join(("%m", "%d", year)) for sign in "/-." for year in ("%Y", "%y")],
}
_CLOCKS = [
    *(gap + "%H:%M" + rest for gap in " T" for rest in (":%S%.f", "", ":%S%.f%#z", "%#z")),
    *(" %H:%M:%S%.f UTC", " %I:%M %p", " %I:%M:%S %p", ", %H:%M", ", %H:%M:%S", ", %I:%M:%S %p"),
]


def kind(cell: str | None) -> str:
    """ "blank", "missing", "date", "number" or "word", by the look of it."""
    cell = (cell or "").lower()
    if cell in MARKS or cell in GAPS:
        return "missing" if cell else "blank"
    if len(cell) > 64:
        return "word"
    return "date" if _DATE.fullmatch(cell) else "number" if _NUMBER.fullmatch(cell) else "word"


def plain(text: str) -> str:
    """The same for any two spellings that a person would take for one name."""
    words = unicodedata.normalize("NFKC", text).casefold().replace("_", " ").split()
    return " ".join(words).strip('"# ').rstrip(".,;:")


def label(cell: str) -> str:
    """Without what programs add: a guard against formulas, the .0 of a whole number, or TRUE."""
    cell = " ".join(re.sub(r"^'(?=[-=+@])|(?<=^\d)\.0$|(?<=^\d\d)\.0$|\0", "", cell).split())
    return cell.lower() if cell.lower() in ("true", "false") else cell


def numbers(text: pl.Series, mark: str) -> pl.Series:
    """Floats, and null for any other text. `mark` is the decimal point or comma."""
    simple = text
    if mark == ",":  # a point is left to the slower reading below
        simple = text.str.replace(",", ".", literal=True).set(text.str.contains(r"\."), None)
    values = simple.cast(pl.Float64, strict=False)
    rest = (values.is_null() & (text != "")).arg_true()
    if not len(rest):
        return values
    text, group = text[rest].str.replace_many(_SPELLINGS), "," if mark == "." else "."
    for pattern, replacement in _SIGNS.items():
        text = text.str.replace(pattern, replacement)
    bare = pl.first().str.strip_chars_end("% ")
    digits = bare.str.replace_all(f"[{group}' ]", "").str.replace(",", ".", literal=True)
    scale = pl.when(pl.first().str.ends_with("%")).then(100).otherwise(1)
    clock = pl.first().str.extract_groups(r"^(\d+):(\d\d)(?::(\d\d(?:\.\d+)?))?$").struct
    hours, minutes, seconds = (clock[part].cast(pl.Float64, strict=False) for part in range(3))
    valid = bare.str.contains(_GROUPED.format(group=group, mark=mark))
    spelled = pl.coalesce(
        pl.when(valid).then(digits.cast(pl.Float64, strict=False) / scale),
        3600 * hours + 60 * minutes + seconds.fill_null(0),
        pl.first().str.to_lowercase().replace_strict({"true": 1.0, "false": 0.0}, default=None),
    )
    return values.scatter(rest, text.to_frame().select(spelled).to_series())


def decimal_mark(text: pl.Series) -> str | None:
    """The mark that reads more of the cells; None if they do not tell, as 12 and 1,234 do not."""
    for sample in (text.head(200), text):
        sample = sample.filter(sample.str.contains("[.,]"))
        thousands = sample.str.contains(r"^\D*[1-9]\d{0,2}[.,]\d{3}[^\d.,eE]*$")
        sample = sample.filter(~thousands).head(200)
        if len(sample) and not sample.str.contains(",|\\..*\\.").any():
            return "." if sample.str.contains(r"\.\d").any() else None
        if len(sample):
            points, commas = (numbers(sample, mark).count() for mark in ".,")
            return None if not points + commas else "." if points >= commas else ","
    return None


def dates(text: pl.Series, order: str) -> pl.Series:
    """Times in UTC, up to the first cell that is no date. `order` settles 01/02/2024."""
    values = text.clear(len(text)).cast(pl.Datetime("us"))
    while len(rest := (values.is_null() & text.is_not_null()).arg_true()):
        first = text[rest[:1]]
        clocks = _CLOCKS if ":" in first[0] else [""]
        forms = (day + clock for day in _DAYS + _ORDERS[order] for clock in clocks)
        form = next((form for form in forms if _parse(first, form).count()), None)
        if form is None:
            break
        values = values.scatter(rest, _parse(text[rest], form))
    return values


def _parse(text: pl.Series, form: str) -> pl.Series:
    times = text.str.to_datetime(form, time_unit="us", strict=False).dt.replace_time_zone(None)
    return times.set(times.dt.year() < 1000, None)  # %Y would take 24 for a year
