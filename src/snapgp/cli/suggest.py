"""`snapgp suggest`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from snapgp.cli import options

_FIRST_RUNS = 10  # at most; they fill the space before the model is used


def suggest(
    runs: Annotated[Path, Argument(help="The experiments so far; a header alone at the start.")],
    space: Annotated[Path, Option(help="A TOML file with each setting's range or choices.")],
    target: Annotated[str, Option(help="The column of results.")],
    maximize: Annotated[
        bool, Option("--maximize/--minimize", help="Whether high or low results are good.")
    ] = False,
    n: Annotated[int, Option("-n", min=1, max=1000, help="How many to suggest.")] = 1,
    seed: options.Seed = 0,
    sheet: options.Sheet = None,
    header: options.Header = None,
    separator: options.Separator = None,
    decimal: options.Decimal = None,
    dates: options.Dates = None,
    encoding: options.Encoding = None,
    missing: options.Missing = None,
) -> None:
    """Print the next experiments to run, as CSV.

    Leave the result empty for a run that is under way, and write "failed" if it gave none.
    """
    style = options.Style.of(locals())
    import numpy as np

    from snapgp.cli import output, spaces
    from snapgp.cli.tables import Table
    from snapgp.decision.optimizer import Optimizer

    variables = spaces.read(space)
    style = style._replace(missing=[*style.missing, "failed"])
    table = Table.read(runs, style, [*variables, target])
    column = table.find(target, or_number=True)
    if column in map(table.find, variables):
        raise ValueError(f"{target!r} is the result, so it cannot be a setting in {space}.")
    points, results = spaces.points(table, variables), table.numbers(column).to_numpy()
    pending = (table.text(column) == "").to_numpy()

    n_initial = min(_FIRST_RUNS, 2 * len(variables) + 2)
    optimizer = Optimizer(variables, maximize=maximize, n_initial=n_initial, random_state=seed)
    for row in np.flatnonzero(~pending):
        optimizer.tell(points[row], results[row])
    for row in np.flatnonzero(pending):
        optimizer.add_pending(points[row])

    output.say(*table.notes)
    for rows, state in ((pending, "under way"), (np.isnan(results) & ~pending, "failed")):
        if rows.any():
            output.say(f"Taken as {state}: {table.places(np.flatnonzero(rows))}.")
    goal = f"Looking for the {'highest' if maximize else 'lowest'} {table.columns[column]}."
    if np.isfinite(results).any():
        best = int(np.nanargmax(results if maximize else -results))
        goal += f" The best so far is {results[best]:g}, on {table.places([best])}."
    if len(optimizer) < n_initial:
        goal += f" Until there are {n_initial} results, suggestions spread over the space."
    output.say(goal)
    asked = optimizer.ask(n)
    columns = [[spaces.spell(v, point[name]) for point in asked] for name, v in variables.items()]
    output.write_csv(list(variables), columns)
