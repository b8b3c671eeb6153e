"""`snapgp evaluate`."""

import json
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

_MEASUREMENTS = ("random", "trend", "folds")


def evaluate(
    methods: Annotated[
        list[str], Argument(help="Files of weights, or values of inference= such as avigp or map.")
    ],
    data: Annotated[
        Path | None,
        Option(exists=True, file_okay=False, help="A folder of CSV files, with the target last."),
    ] = None,
    sets: Annotated[str | None, Option(help="Only these files, as in boston,yacht.")] = None,
    figure: Annotated[Path | None, Option(help="Draw the trends in this PNG, PDF or SVG.")] = None,
    only: Annotated[str | None, Option(help="One measurement: random, trend or folds.")] = None,
    tasks: Annotated[int, Option(min=2, help="For each width; trends take five times it.")] = 100,
    kernel: Annotated[str, Option(help="On --data, for a method that has a choice.")] = "matern52",
    max_rows: Annotated[int, Option(min=10, help="Longer files are subsampled.")] = 2000,
    seed: Annotated[int, Option(min=0)] = 0,
    as_json: Annotated[bool, Option("--json", help="Print the results as JSON.")] = False,
) -> None:
    """Compare with random hyperparameters and the generating ones, and cross-validate on --data."""
    if only not in (None, *_MEASUREMENTS):
        raise ValueError(f"--only must be one of {list(_MEASUREMENTS)}, not {only!r}.")
    if data is None and (sets or only == "folds"):
        raise ValueError("Cross-validation needs a folder of CSV files: --data.")
    if (data and only not in (None, "folds")) or (figure and only not in (None, "trend")):
        raise ValueError(f"--only {only} leaves out what --data or --figure asks for.")

    from snapgp.estimators.regressor import GPRegressor
    from snapgp.evaluation import figures, folds, synthetic
    from snapgp.inference.fitting import resolve
    from snapgp.kernels.binding import as_kernel
    from snapgp.networks.published import PRESETS

    # Whatever can be wrong with the request should fail before minutes of work.
    as_kernel(kernel)
    models = {
        method: GPRegressor(inference=method, random_state=seed).set_params(
            **({} if resolve(method)[0] in PRESETS else {"kernel": kernel})
        )
        for method in methods
    }
    tables = _read_folder(data, sets, folds.N_FOLDS) if data else {}
    if figure:
        if figure.suffix.lower() not in (".png", ".pdf", ".svg"):
            raise ValueError(f"{figure} must be named as a PNG, PDF or SVG file.")
        if not figure.parent.is_dir():
            raise FileNotFoundError(f"Cannot write {figure}: its folder does not exist.")

    results: dict[str, Any] = {}

    def report(key: str, title: str, rows: Mapping[Any, Any], pick: Callable[[Any], Any]) -> None:
        results[key] = {label: {m: pick(v) for m, v in row.items()} for label, row in rows.items()}
        if not as_json:
            print(_format(title, results[key]), flush=True)

    if only in (None, "random"):
        rows = {
            f"D={d}": synthetic.against_random(methods, d, tasks, seed) for d in synthetic.WIDTHS
        }
        report("against_random", "Share of random hyperparameters beaten", rows, lambda s: s.beaten)
        report("gap", "Nats of evidence below an optimiser", rows, lambda s: s.gap)
    if only in (None, "trend"):
        trends = {method: synthetic.trend(method, 5 * tasks, seed) for method in methods}
        ranks = {
            name: {method: trend.correlations()[index] for method, trend in trends.items()}
            for index, name in enumerate(synthetic.TREND_NAMES)
        }
        report("trend", "Rank correlation with the generating values", ranks, lambda r: r)
        if figure:
            figures.trend_figure(trends).savefig(figure)
    if tables:
        scores = {
            name: {m: folds.cross_validate(gp, X, y, max_rows, seed) for m, gp in models.items()}
            for name, (X, y) in tables.items()
        }
        report("rmse", "Ten-fold RMSE", scores, lambda s: s.rmse)
        report("nlpd", "Ten-fold NLPD", scores, lambda s: s.nlpd)
    print(json.dumps(results) if as_json else "± is the standard error over tasks or folds.")


def _read_folder(folder: Path, sets: str | None, min_rows: int) -> dict[str, tuple[Any, Any]]:
    """A file that is not a table of numbers is skipped, unless it was asked for by name."""
    paths = [folder / f"{name}.csv" for name in sets.split(",")] if sets else folder.glob("*.csv")
    tables = {}
    for path in sorted(paths):
        try:
            tables[path.stem] = _read(path, min_rows)
        except ValueError as error:
            if sets:
                raise
            print(f"Skipped: {error}", file=sys.stderr)
    if not tables:
        raise ValueError(f"{folder} holds no CSV file that can be cross-validated.")
    return tables


def _read(path: Path, min_rows: int) -> tuple[Any, Any]:
    import numpy as np

    from snapgp.cli.options import Style
    from snapgp.cli.tables import Table

    table = Table.read(path, Style())
    values = np.transpose([table.numbers(i).to_numpy() for i in range(len(table.columns))])
    if len(values) < min_rows or values.shape[1] < 2 or not np.isfinite(values).all():
        raise ValueError(f"{path} needs {min_rows} rows, two columns and no missing values.")
    return values[:, :-1], values[:, -1]


def _format(title: str, rows: Mapping[str, Mapping[str, Any]]) -> str:
    from snapgp.inference.hyperparameters import Summary

    table = Summary({label: {m: str(v) for m, v in row.items()} for label, row in rows.items()})
    return f"{title}\n{table!r}\n"
