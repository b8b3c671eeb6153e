"""What a fit found: as numbers for scripts, and in plain words for the terminal and the report."""

import math
import re
import textwrap
from typing import Any

import numpy as np
from scipy import special

from snapgp.cli.dataset import Dataset
from snapgp.cli.output import listing
from snapgp.cli.tables import Table
from snapgp.selection.relevance import describe
from snapgp.tables.values import printable

Summary = dict[str, Any]

_ROBUST = "StudentT"
_FEW_ROWS = 10
_SURPRISE = 0.005  # the chance below which a coverage is called wrong
_MAX_COLUMNS = 20


def of(model: Any, data: Dataset, table: Table) -> Summary:
    diagnostics, shares = model.diagnostics_, model.relevance_
    description = describe(model._fits[0].mixture, shares)
    ranked = sorted(model._schema.columns, key=lambda column: -shares[column.name])
    kinds = {c.name: "constant" if data.X[c.name].n_unique() == 1 else c.kind for c in ranked}
    return {
        "task": "classification" if data.classifies else "regression",
        "target": data.y.name,
        "rows": len(data.y),
        "relevance": {name: shares[name] for name in kinds},
        "kinds": kinds,
        **(_classification if data.classifies else _regression)(model, data),
        "outlier_lines": table.grid.lines[data.rows[diagnostics.outliers]].tolist(),
        "structure": "\n".join(re.findall(r"^ *\d+%  .*", description, re.MULTILINE)),
        "periods": _periods(model),
        "likelihood": diagnostics.likelihood,
        "solver": diagnostics.solver,
        "converged": bool(diagnostics.converged),
        "hyperparameters": model.hyperparameters_.summary(),
        "notes": diagnostics.notes,
    }


def _regression(model: Any, data: Dataset) -> Summary:
    y, loo, some = data.y.to_numpy(), model.loo(), data.X.gather_every(len(data.y) // 256 + 1)
    discounted = model.diagnostics_.outliers if model.diagnostics_.likelihood == _ROBUST else []
    tame = np.delete(np.arange(len(y)), discounted)
    errors, spread = (loo.mean - y)[tame], y[tame].var()
    observed, latent = (
        model.predict(some, True, include_noise=noisy)[1] for noisy in (True, False)
    )
    return {
        "noise_sd": float(np.mean(observed**2 - latent**2).clip(0) ** 0.5),
        "loo_rmse": float(np.mean(errors**2) ** 0.5),
        "loo_r2": float(1 - np.mean(errors**2) / spread) if np.ptp(y[tame]) else math.nan,
        "loo_coverage_95": float(np.mean(abs(model.loo_cdf()[tame] - 0.5) <= 0.475)),
    }


def _classification(model: Any, data: Dataset) -> Summary:
    y, loo = data.y.to_numpy(), model.loo()
    return {
        "classes": {label: int((y == label).sum()) for label in model.classes_.tolist()},
        "loo_accuracy": float(np.mean(model.classes_[loo.probabilities.argmax(axis=1)] == y)),
        "loo_confidence": float(loo.probabilities.max(axis=1).mean()),
        "loo_log_loss": float(-loo.log_density.mean()),
    }


def _periods(model: Any) -> list[float]:
    """Of the cycles in a series; in days if its column holds dates."""
    unit = 86400 if model._schema.columns[0].kind == "date" else 1
    modes = model.hyperparameters_.mode.items()
    return [value.item() / unit for name, value in modes if name.endswith("period")]


def finite(value: Any) -> Any:
    """JSON has no NaN or infinity."""
    if isinstance(value, dict):
        return {key: finite(item) for key, item in value.items()}
    return None if isinstance(value, float) and not math.isfinite(value) else value


def findings(summary: Summary) -> dict[str, tuple[str, str]]:
    """For each heading, a figure and what it means."""
    if summary["task"] == "classification":
        counts = [f"{label} ({count:,})" for label, count in summary["classes"].items()]
        return {
            "Accuracy": (
                _percent(summary["loo_accuracy"]),
                "of rows get the right class when left out of the fit. Always naming the commonest "
                f"class would get {_baseline(summary):.0%}.",
            ),
            "Confidence": (
                _percent(summary["loo_confidence"]),
                "is the average probability of the class named. It should be near the accuracy.",
            ),
            "Classes": (str(len(counts)), f"with these rows: {', '.join(counts)}."),
        }
    r2 = summary["loo_r2"]
    share = (
        f" The model explains {_percent(max(r2, 0))} of the variation." if math.isfinite(r2) else ""
    )
    found = {
        "Error": (
            _number(summary["loo_rmse"]),
            f"is the typical miss on a row left out of the fit (RMSE).{share}",
        ),
        "Coverage": (
            f"{summary['loo_coverage_95']:.0%}",
            "of rows fall inside their 95% interval when left out.",
        ),
        "Noise": (
            _number(summary["noise_sd"]),
            "is the scatter that the columns cannot explain (standard deviation).",
        ),
    }
    if summary["periods"]:
        ((name, kind),) = summary["kinds"].items()
        periods = " and ".join(f"{period:.4g}" for period in summary["periods"])
        days = " days" * (kind == "date")
        found["Cycle"] = periods + days, f"is how often the pattern repeats along {name}."
    return found


def cautions(summary: Summary) -> list[str]:
    rows, found = summary["rows"], []
    if rows < _FEW_ROWS:
        found.append("With so few rows, these figures are rough.")
    if summary["task"] == "classification":
        useless = summary["loo_accuracy"] <= _baseline(summary)
    else:
        useless, inside = summary["loo_r2"] < 0.1, round(summary["loo_coverage_95"] * rows)
        if summary["loo_coverage_95"] < 0.92 and special.bdtr(inside, rows, 0.95) < _SURPRISE:
            found.append("The intervals are too narrow: expect more misses than they promise.")
        if math.isnan(summary["loo_r2"]):
            found.append("The target never varies, so there is nothing to learn.")
    if useless:
        found.append("The model does little better than a guess that ignores the columns.")
    if lines := summary["outlier_lines"]:
        advice = "If they are mistakes, --likelihood student-t discounts them."
        if summary["likelihood"] == _ROBUST:
            advice = "The fit discounts them, and the figures above leave them out."
        found.append(f"Check the wild values on {listing('line', np.sort(lines))}. {advice}")
    return [*found, *["The fit did not converge."] * (not summary["converged"])]


def columns(summary: Summary) -> list[tuple[str, float, str]]:
    """The name, the share and a remark, for those that matter most."""
    remarks = {"number": "", "date": "dates", "category": "categories", "constant": "constant"}
    shares = list(summary["relevance"].items())
    rows = [(name, share, remarks[summary["kinds"][name]]) for name, share in shares]
    if len(rest := rows[_MAX_COLUMNS:]) > 1:
        return [*rows[:_MAX_COLUMNS], (f"{len(rest)} others", sum(row[1] for row in rest), "")]
    return rows


def as_text(summary: Summary, group: str | None, label: str) -> str:
    rows = f"{summary['rows']:,} row{'s' * (summary['rows'] > 1)}"
    where = f" where {group} is {label}" if group else ""
    lines = [
        f"Fitted {summary['target']} on {rows}{where}.",
        "",
    ]
    sentences = [(heading, " ".join(parts)) for heading, parts in findings(summary).items()]
    for heading, sentence in [*sentences, *(("Caution", text) for text in cautions(summary))]:
        lines += textwrap.wrap(
            printable(sentence), 80, initial_indent=f"{heading:12}", subsequent_indent=" " * 12
        )
    lines += ["", "Columns, by their share of the variation in the predictions:"]
    for name, share, remark in columns(summary):
        lines.append(
            f"{share:6.0%}  {'#' * round(20 * share):20}  {name}" + f" ({remark})" * bool(remark)
        )
    lines += [
        "",
        "Kernels, by their weight:",
        *("  " + line for line in summary["structure"].split("\n")),
    ]
    return "\n".join(map(printable, lines + summary["notes"]))


def _baseline(summary: Summary) -> float:
    return max(summary["classes"].values()) / summary["rows"]


def _percent(share: float) -> str:
    if 0.999 < share < 1:
        return "over 99.9%"
    return f"{share:.1%}" if 0.99 < share < 1 else f"{share:.0%}"


def _number(value: float) -> str:
    return f"{value:,.0f}" if 100 <= value < 1e9 else f"{value:.3g}"
