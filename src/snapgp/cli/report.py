"""The report: one HTML page that needs no other file, no script and no network."""

import base64
import io
import warnings
from collections.abc import Callable
from importlib import resources
from typing import Any

import jinja2
import matplotlib
from matplotlib.figure import Figure

from snapgp import __version__, backend, plots
from snapgp.cli import summary as wording
from snapgp.cli.models import Models
from snapgp.cli.summary import Summary
from snapgp.tables.values import printable

_MAX_EFFECTS = 6
_MAX_PICTURED_GROUPS = 12
_STYLE: Any = {
    "svg.fonttype": "none",  # the browser draws the text, in any script
    "svg.hashsalt": "snapgp",
    "font.sans-serif": ["Arial", "Helvetica", "Liberation Sans", "DejaVu Sans"],
    "font.size": 10,
    "text.usetex": False,
    "axes.formatter.useoffset": False,
}


def render(models: Models, summaries: dict[str, Summary], name: str, notes: list[str]) -> str:
    sections: list[dict[str, Any]] = []
    with (
        matplotlib.rc_context(_STYLE),
        warnings.catch_warnings(),
        backend.progress("Drawing") as report,
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing")
        for label, summary in summaries.items():
            report(f"group {len(sections) + 1} of {len(summaries)}")
            pictured = len(sections) < _MAX_PICTURED_GROUPS
            figures = _figures(models.by_group[label], summary) if pictured else None
            sections.append({"label": label, "summary": summary, "figures": figures})
    environment = jinja2.Environment(
        autoescape=True, finalize=printable, trim_blocks=True, undefined=jinja2.StrictUndefined
    )
    template = environment.from_string(
        resources.files(__package__).joinpath("report.html").read_text(encoding="utf-8")
    )
    return template.render(
        sections=sections,
        group=models.group,
        name=name,
        notes=notes,
        wording=wording,
        version=__version__,
    )


def _figures(model: Any, summary: Summary) -> dict[str, Any]:
    target, kinds = summary["target"], summary["kinds"]
    varying = [name for name in kinds if kinds[name] != "constant"] if len(kinds) > 1 else []
    effects = {
        name: _drawn(plots.effect, model, name, target=target) for name in varying[:_MAX_EFFECTS]
    }
    limits = [ax.get_ylim() for ax in effects.values()]
    for ax in effects.values():  # on one scale, a flat effect looks flat
        ax.set_ylim(min(limits)[0], max(high for _, high in limits))
    fit = _drawn(plots.fit, model, target=target)
    entries = min(len(summary["hyperparameters"]), 24)
    return {
        "fit": _encoded(fit),
        "wide_fit": _encoded(fit, (10, 3.8)) if len(kinds) == 1 else None,
        "effects": {name: _encoded(ax) for name, ax in effects.items()},
        "calibration": _encoded(_drawn(plots.calibration, model)),
        "residuals": _encoded(_drawn(plots.residuals, model, target=target)),
        "hyperparameters": _encoded(
            _drawn(plots.hyperparameters, model), (4.4, 0.8 + 0.2 * entries)
        ),
    }


def _drawn(draw: Callable[..., Any], *arguments: Any, **named: Any) -> Any:
    return draw(*arguments, ax=Figure(layout="constrained").subplots(), **named)


def _encoded(ax: Any, inches: tuple[float, float] = (3.8, 3.1)) -> str:
    """As an image, in which nothing can run."""
    ax.figure.set_size_inches(inches)
    ax.figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
