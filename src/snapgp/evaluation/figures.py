"""The trend comparison as a figure."""

from collections.abc import Mapping
from typing import Any

from snapgp.evaluation.synthetic import TREND_NAMES, Trend


def trend_figure(trends: Mapping[str, Trend]) -> Any:
    """Predicted against generating values, with a row of panels for each method."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 3.3 * len(trends)), layout="constrained")
    grid = figure.subplots(len(trends), len(TREND_NAMES), squeeze=False)
    for row, (method, trend) in zip(grid, trends.items(), strict=True):
        panels = row, TREND_NAMES, trend.generating.T, trend.predicted.T, trend.correlations()
        for axes, name, generating, predicted, correlation in zip(*panels, strict=True):
            ends = [generating.min(), generating.max()]
            axes.loglog(generating, predicted, ".", alpha=0.4)
            axes.loglog(ends, ends, color="black", linewidth=1)
            axes.set(xlabel=f"generating {name}", ylabel="predicted")
            axes.set_title(f"{method}: rank correlation {correlation}", fontsize="medium")
    return figure
