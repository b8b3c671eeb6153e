"""`snapgp predict`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from snapgp.cli import options


def predict(
    model: Annotated[Path, Argument(help="A file from `snapgp fit`.")],
    data: Annotated[Path, Argument(help="A table with the model's input columns.")],
    output: Annotated[Path | None, Option("--output", "-o", help="Write a file instead.")] = None,
    include_noise: Annotated[
        bool, Option(help="Uncertainty of a new observation, or of the function alone.")
    ] = True,
    sheet: options.Sheet = None,
    header: options.Header = None,
    separator: options.Separator = None,
    decimal: options.Decimal = None,
    dates: options.Dates = None,
    encoding: options.Encoding = None,
    missing: options.Missing = None,
) -> None:
    """Print the rows as CSV, with predictions.

    Each gets a mean, a standard deviation and a 95% interval, or a class and probabilities.
    The last column, outside, names any input that lies outside the training range.
    """
    style = options.Style.of(locals())
    from snapgp.cli import predictions
    from snapgp.cli.models import Models
    from snapgp.cli.output import check_writable, say, write_csv
    from snapgp.cli.tables import Table

    check_writable([output], [model, data])
    models = Models.load(model)
    names = predictions.needed(models)
    table = Table.read(data, style, names, alone=len(names) == 1)
    results = predictions.predict(models, table, include_noise)
    added = results.columns
    while set(added) & set(table.columns):
        added = [f"predicted_{name}" for name in added]
    say(*table.notes)
    write_csv([*table.columns, *added], [*table.grid.cells, *results], output)
