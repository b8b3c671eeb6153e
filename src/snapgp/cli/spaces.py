"""The TOML file that says what `snapgp suggest` may vary."""

import math
import tomllib
from pathlib import Path
from typing import Any

import numpy as np

from snapgp.cli.tables import Table, cells, grids
from snapgp.decision.variables import Choice, Real, Variable

_FORMS = "[40, 120], ['water', 'ethanol'] or { low = 1, high = 9, step = 2, log = false }"
_MAX_BYTES = 2**20


def read(path: Path) -> dict[str, Variable]:
    with path.open("rb") as file:
        content = file.read(_MAX_BYTES + 1)
    if len(content) > _MAX_BYTES:
        raise ValueError(f"{path} is larger than the limit of 1 MB for a space.")
    try:
        entries = tomllib.loads(grids.decode(path, content)[0])
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ValueError(f"{path} is not valid TOML: {error}.") from None
    if not entries:
        raise ValueError(f"{path} names no setting. Write a line such as: temperature = [40, 120]")
    variables = {}
    for name, entry in entries.items():
        try:
            variables[name] = _variable(entry)
        except (ValueError, OverflowError) as error:
            raise ValueError(f"{path}, setting {name!r}: {error}") from None
    return variables


def _variable(entry: Any) -> Variable:
    if isinstance(entry, list):
        is_range = len(entry) == 2 and all(map(_is_number, entry))
        entry = dict(zip(("low", "high"), entry, strict=True)) if is_range else {"choices": entry}
    fields = {key.lower(): value for key, value in entry.items()} if type(entry) is dict else {}
    match fields:
        case {"choices": [*choices], **rest} if choices and not rest:
            if all(map(_is_number, choices)):
                return Choice(list(dict.fromkeys(map(float, choices))))
            if all(isinstance(choice, str | int | float) for choice in choices):
                labels = [cells.label(str(choice)) for choice in choices]
                if len(labels) != 2 or {*map(cells.kind, labels)} != {"number"}:
                    return Choice(list(dict.fromkeys(labels)))
                raise ValueError("Write numbers without quotes.")
        case {"low": low, "high": high, **rest} if rest.keys() <= {"log", "step"}:
            numbers = (low, high, rest.get("step", 1))
            if all(map(_is_number, numbers)) and isinstance(rest.get("log", False), bool):
                return Real(low, high, **rest)
    raise ValueError(f"Expected a range or choices, as in {_FORMS}, but found {entry!r}.")


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and math.isfinite(value)


def points(table: Table, variables: dict[str, Variable]) -> list[dict[str, Any]]:
    """The settings of each run."""
    runs: list[dict[str, Any]] = [{} for _ in range(len(table))]
    for name, variable in variables.items():
        column = table.find(name)
        labels = [option for option in getattr(variable, "options", ()) if isinstance(option, str)]
        values = table.labels(column, labels) if labels else table.numbers(column)
        for row, value in enumerate(values):
            try:
                if value is None:
                    raise ValueError("A missing value. Every run needs all its settings.")
                variable.number(value)
            except ValueError as error:
                raise table.error(row, column, str(error)) from None
            runs[row][name] = value
    return runs


def spell(variable: Variable, value: Any) -> str:
    """With as many digits as a person could set: a ten-thousandth of the range or so."""
    if isinstance(value, str):
        return value
    if isinstance(variable, Real) and not variable.step and variable.low < variable.high:
        size = value if variable.log else math.inf
        digits = 3 - math.floor(math.log10(min(size, variable.high - variable.low)))
        value = np.clip(round(value, digits), variable.low, variable.high)
    return f"{value:.14g}"
