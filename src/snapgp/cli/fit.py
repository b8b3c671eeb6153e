"""`snapgp fit`."""

import json
import time
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from snapgp.cli import options

_CLASS_LIKELIHOODS = ("probit", "logit", "softmax")
_SLOW_ROWS = 500


def _columns(text: str) -> Any:
    return Option(help=text, metavar="COLUMN", rich_help_panel="Columns and rows")


def _model(text: str, metavar: str = "NAME") -> Any:
    return Option(help=text, metavar=metavar, rich_help_panel="The model (chosen for you)")


def fit(
    data: Annotated[Path, Argument(help="A table: CSV or other text, Excel or Parquet.")],
    target: Annotated[str, Option(metavar="COLUMN", help="What to predict: a name or a number.")],
    output: Annotated[
        Path | None, Option("--output", "-o", help="The model file to write.")
    ] = None,
    report: Annotated[Path | None, Option(help="An HTML page of figures to write.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print the summary as JSON.")] = False,
    seed: options.Seed = 0,
    inputs: Annotated[list[str] | None, _columns("Predict from these only, as in a,b.")] = None,
    ignore: Annotated[list[str] | None, _columns("Leave these out.")] = None,
    labels: Annotated[list[str] | None, _columns("Read these as categories.")] = None,
    error: Annotated[str | None, _columns("The target's error bars: standard deviations.")] = None,
    group: Annotated[str | None, _columns("Fit one model for each of its values.")] = None,
    drop_missing: Annotated[
        bool,
        Option(
            "--drop-missing",
            help="Leave out rows with empty cells.",
            rich_help_panel="Columns and rows",
        ),
    ] = False,
    kernel: Annotated[str | None, _model("auto, matern52, matern32, matern12 or se.")] = None,
    likelihood: Annotated[
        str | None,
        _model("gaussian, student-t, poisson, negative-binomial, heteroscedastic; probit, logit."),
    ] = None,
    solver: Annotated[
        str, _model("auto, dense, inducing, state-space, grid, basis, iterative or experts.")
    ] = "auto",
    inference: Annotated[str, _model("bayes, map, lbfgs, mcmc, ...")] = "bayes",
    noise_variance: Annotated[float | None, _model("Fix it; 0 interpolates.", "NUMBER")] = None,
    sheet: options.Sheet = None,
    header: options.Header = None,
    separator: options.Separator = None,
    decimal: options.Decimal = None,
    dates: options.Dates = None,
    encoding: options.Encoding = None,
    missing: options.Missing = None,
) -> None:
    """Fit a model to a table, and say how far to trust it.

    A target of text, or with two values, is classified. Any other is regressed.
    """
    style = options.Style.of(locals())
    from snapgp import backend
    from snapgp.cli import dataset, summary
    from snapgp.cli.models import Models
    from snapgp.cli.output import check_writable, say
    from snapgp.cli.tables import Table

    check_writable([output, report], [data])
    classes = likelihood in _CLASS_LIKELIHOODS
    regression = bool((likelihood and not classes) or error or noise_variance is not None)
    labels = [*(labels or ()), *[target] * classes]
    columns = (target, inputs or (), ignore or (), labels, error, group)
    table = Table.read(data, style, [target])
    rows = dataset.choose(table, dataset.Request(*columns, drop_missing, regression))
    say(*table.notes)
    if len(rows.y) >= _SLOW_ROWS:
        say(f"Fitting {len(rows.y):,} rows...")

    given: dict[str, Any] = {"kernel": kernel, "likelihood": likelihood, "solver": solver}
    given |= {"inference": inference, "noise_variance": noise_variance, "random_state": seed}
    began = time.perf_counter()
    models = Models.fit(table, rows, {name: v for name, v in given.items() if v is not None})
    seconds = time.perf_counter() - began
    parts = rows.by_group()
    summaries = {g: summary.of(model, parts[g], table) for g, model in models.by_group.items()}

    if report:
        from snapgp.cli.report import render

        page = render(models, summaries, data.name, table.notes)
    if output:
        models.save(output)
    if report:
        backend.write_atomically(report, page.encode())
    if as_json:
        whole = {"group": models.group, "groups": summaries} if group else summaries[""]
        print(
            json.dumps(
                summary.finite(whole | {"seconds": seconds, "reading": table.notes}), indent=2
            )
        )
    else:
        print("\n\n".join(summary.as_text(each, models.group, g) for g, each in summaries.items()))
    say(f"Saved the model to {output}." if output else "To keep the model, add -o model.snapgp.")
    say(*[f"Wrote the report to {report}."] * bool(report))
