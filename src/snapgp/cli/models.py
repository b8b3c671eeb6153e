"""`snapgp fit` and `snapgp predict`."""

import csv
import json
import re
import sys
import time
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def fit(
    data: Annotated[Path, Argument(help="A CSV file with a header line.")],
    target: Annotated[str, Option(help="The column to predict; all others are inputs.")],
    output: Annotated[Path, Option("--output", "-o", help="The model file to write.")],
    kernel: Annotated[str, Option(help="matern52, matern32, matern12, se or auto.")] = "matern52",
    inference: Annotated[str, Option(help="bayes, map, lbfgs, mcmc, ...")] = "bayes",
    noise_variance: Annotated[float | None, Option(help="Fix it; 0 interpolates.")] = None,
    seed: Annotated[int, Option(min=0)] = 0,
    as_json: Annotated[bool, Option("--json", help="Print the summary as JSON.")] = False,
) -> None:
    """Fit a Gaussian process to a table, and save it."""
    from snapgp.cli.tables import Table

    table = Table.read(data)
    if output.exists() and output.samefile(data):
        raise ValueError(f"The output would overwrite the data, {data}.")
    target = table.columns[table.find(target)]
    X = table.select([name for name in table.columns if name != target])
    if not X:
        raise ValueError(f"{data} has no column besides the target.")

    from snapgp.estimators.regressor import GPRegressor
    from snapgp.tables.values import as_numbers

    model = GPRegressor(kernel, inference, noise_variance=noise_variance, random_state=seed)
    with table.located_errors(target):
        table.check_labels(X)
        y = as_numbers(table.cells[:, table.find(target)], f"column {target!r}")
        began = time.perf_counter()
        model.fit(X, y)
    seconds = time.perf_counter() - began
    loo = model.loo()
    summary: dict[str, Any] = {
        "rows": len(y),
        "structure": model.describe(),
        "seconds": seconds,
        "converged": model.diagnostics_.converged,
        "loo_rmse": float(((loo.mean - y) ** 2).mean() ** 0.5),
        "loo_coverage_95": float((abs(loo.mean - y) <= 1.96 * loo.variance**0.5).mean()),
        "hyperparameters": model.hyperparameters_.summary(),
        "notes": model.diagnostics_.notes,
    }
    model.save(output)
    print(json.dumps(summary, indent=2) if as_json else _describe(summary, target, output))


def predict(
    model: Annotated[Path, Argument(help="A file from `snapgp fit`.")],
    data: Annotated[Path, Argument(help="A CSV file with the model's input columns.")],
    include_noise: Annotated[
        bool, Option(help="Uncertainty of a new observation, or of the function alone.")
    ] = True,
) -> None:
    """Print the rows as CSV, with the mean, its standard deviation and a 95% interval."""
    from snapgp.cli.tables import Table
    from snapgp.estimators.loading import load

    table, gp = Table.read(data), load(model)
    if isinstance(gp.diagnostics_, list):
        raise ValueError(f"{model} has several outputs; predict with it from Python.")
    X = table.select(list(getattr(gp, "feature_names_in_", table.columns)))
    for column, (name, values) in zip(gp._schema.columns, X.items(), strict=False):
        if column.kind == "category":
            table.check_spellings(name, values, column.levels)
    with table.located_errors():
        mean, std = gp.predict(X, return_std=True, include_noise=include_noise)
        bounds = gp.predict_quantiles(X, [0.025, 0.975], include_noise=include_noise)
    added = ["mean", "std", "lower", "upper"]
    while set(added) & set(table.columns):
        added = [f"predicted_{name}" for name in added]
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow([*map(_inert, table.columns), *added])
    for cells, *results in zip(table.cells, mean, std, *bounds.T, strict=True):
        writer.writerow([*map(_inert, cells), *map(float, results)])


def _describe(summary: dict[str, Any], target: str, output: Path) -> str:
    text = "\n".join(
        [
            f"Fitted {target} on {summary['rows']} rows in {1e3 * summary['seconds']:.0f} ms.",
            f"{summary['structure']}\n",
            f"{summary['hyperparameters']}\n",
            f"Leave-one-out RMSE {summary['loo_rmse']:.4g}; "
            f"95% intervals hold {summary['loo_coverage_95']:.0%} of the rows.",
            *summary["notes"],
            *([] if summary["converged"] else ["The fit did not converge."]),
            f"Saved to {output}",
        ]
    )
    return "\n".join(map(_printable, text.split("\n")))


def _printable(text: str) -> str:
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def _inert(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula, and a terminal obey escapes."""
    formula = cell.startswith(("=", "+", "-", "@")) and not _NUMBER.fullmatch(cell)
    return "'" * formula + _printable(cell)
