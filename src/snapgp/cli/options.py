"""The options that say how a file is written, for when the file itself does not tell."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, NamedTuple

from typer import Option


class Style(NamedTuple):
    sheet: str | None = None
    header: int | None = None
    separator: str | None = None
    decimal: str | None = None
    dates: str | None = None
    encoding: str | None = None
    missing: Sequence[str] = ()

    @classmethod
    def of(cls, arguments: dict[str, Any]) -> "Style":
        """From a command's own arguments."""
        style = cls(*(arguments[name] for name in cls._fields))
        return style._replace(
            separator=_CHARACTERS.get(style.separator),
            decimal=_CHARACTERS.get(style.decimal),
            missing=style.missing or (),
        )


_CHARACTERS: dict[str | None, str] = {
    "comma": ",",
    "semicolon": ";",
    "tab": "\t",
    "space": " ",
    "bar": "|",
    "point": ".",
}


def _reading(text: str, **more: Any) -> Any:
    return Option(help=text, rich_help_panel="Reading the file (rarely needed)", **more)


Sheet = Annotated[str | None, _reading("The sheet of a workbook.", metavar="NAME")]
Header = Annotated[int | None, _reading("The header's line; 0 for none.", min=0, metavar="LINE")]
Separator = Annotated[
    Literal["comma", "semicolon", "tab", "space", "bar"] | None,
    _reading("comma, semicolon, tab, space or bar.", metavar="NAME"),
]
Decimal = Annotated[
    Literal["point", "comma"] | None, _reading("point or comma: settles 1,234.", metavar="MARK")
]
Dates = Annotated[
    Literal["day-first", "month-first"] | None,
    _reading("day-first or month-first: settles 01/02/2024.", metavar="ORDER"),
]
Encoding = Annotated[str | None, _reading("Such as cp1250.", metavar="NAME")]
Missing = Annotated[
    list[str] | None, _reading("A code for missing values, such as -1. Repeatable.", metavar="CODE")
]
Seed = Annotated[int, Option(min=0, help="The same seed gives the same result.")]
