"""How well a model predicts each training row from the others."""

from typing import Any

import numpy as np
from scipy import special

from snapgp.plots import canvas, curves
from snapgp.plots.canvas import BLUE, GREY, RED, Training

_MIN_BIN = 15
_GUIDE = {"color": GREY, "linewidth": 1, "linestyle": "--", "zorder": 0}


def fit(model: Any, ax: Any = None, target: str = "y") -> Any:
    """With one column, the data and the curve with its bands.

    With more, each row against its leave-one-out prediction; for a classifier, as counts.
    """
    data = Training.of(model)
    if len(data.columns) == 1:
        return curves.along(model, 0, ax, target, observations=True)
    ax, loo = canvas.axes(ax, f"predicted {target}", f"observed {target}"), model.loo()
    if data.classes is not None:
        return _confusion(ax, data, loo.probabilities[data.rows].argmax(axis=1))
    shown = data.shown()
    mean, std = loo.mean[data.rows[shown]], loo.variance[data.rows[shown]] ** 0.5
    dots = canvas.points(ax, mean, data.y[shown])
    limits = np.quantile([ax.get_xlim(), ax.get_ylim()], [0, 1])
    ax.set(xlim=limits, ylim=limits)
    alpha = np.clip(20 / len(shown), 0.1, 0.3)
    bars = ax.vlines(mean, mean - 2 * std, mean + 2 * std, color=BLUE, alpha=alpha, zorder=0)
    ax.axline((mean[0], mean[0]), slope=1, **_GUIDE)
    canvas.legend(ax, {dots: "data", bars: "predicted ± 2 sd"})
    return ax


def _confusion(ax: Any, data: Training, predicted: np.ndarray) -> Any:
    assert data.classes is not None
    size = len(data.classes)
    counts = np.zeros((size, size), dtype=int)
    np.add.at(counts, (data.y.astype(int), predicted), 1)
    edges = np.arange(size + 1) - 0.5
    ax.pcolormesh(edges, edges, counts, cmap="Blues", vmin=0)
    for (row, column), count in np.ndenumerate(counts if size <= 10 else []):
        color = "white" if count > 0.6 * counts.max() else canvas.INK
        ax.text(column, row, count, ha="center", va="center", color=color)
    labels = [canvas.text(label, 14) for label in data.classes]
    ax.set_xticks(range(size), labels, **({"rotation": 35, "ha": "right"} if size > 3 else {}))
    ax.set_yticks(range(size), labels)
    ax.set_ylim(size - 0.5, -0.5)
    return ax


def calibration(model: Any, ax: Any = None) -> Any:
    """What intervals or probabilities promise against what happens, and the range of chance."""
    data = Training.of(model)
    if data.classes is None:
        ax = canvas.axes(ax, "level of the interval", "share of rows inside")
        promised, counts = np.linspace(0, 1, 41), np.full(41, len(data.y))
        found = (abs(2 * model.loo_cdf()[data.rows, None] - 1) <= promised).mean(axis=0)
    else:
        ax = canvas.axes(ax, "predicted probability", "share that came true")
        probabilities = model.loo().probabilities[data.rows]
        happened = data.y[:, None] == np.arange(len(data.classes))
        first = int(len(data.classes) == 2)  # the first of two classes mirrors the second
        probabilities, happened = probabilities[:, first:].ravel(), happened[:, first:].ravel()
        # Bins are equally wide, but widen where that would leave them nearly empty.
        ranks = probabilities.argsort().argsort() // _MIN_BIN
        lowest = np.sort(probabilities)[::_MIN_BIN][
            ranks.clip(0, max(len(ranks) // _MIN_BIN - 1, 0))
        ]
        _, bins = np.unique_inverse(np.minimum(10 * lowest, 9).astype(int))
        counts = np.bincount(bins)
        promised, found = (
            np.bincount(bins, values) / counts for values in (probabilities, happened)
        )
    chance = 2 * np.sqrt(promised * (1 - promised) / counts)
    low, high = np.clip([promised - chance, promised + chance], 0, 1)
    band = ax.fill_between(promised, low, high, color=GREY, alpha=0.25, linewidth=0)
    ax.plot([0, 1], [0, 1], **_GUIDE)
    (line,) = ax.plot(promised, found, "-" if data.classes is None else "o-", color=BLUE)
    canvas.legend(ax, {line: "this model", band: "expected by chance"})
    return ax


def residuals(model: Any, ax: Any = None, target: str = "y") -> Any:
    """Leave-one-out errors, scaled to be standard normal if the model is right; wild rows are red.

    For a classifier, the probability that each row's own label was given.
    """
    data, loo = Training.of(model), model.loo()
    wild = np.isin(data.rows, model.diagnostics_.outliers)
    if data.classes is not None:
        ax = canvas.axes(ax, "row", "probability of its own label")
        x, y = data.rows + 1, np.exp(loo.log_density[data.rows])
        wild = loo.probabilities[data.rows].argmax(axis=1) != data.y
        ax.set_ylim(-0.04, 1.04)
    else:
        ax = canvas.axes(ax, f"predicted {target}", "error, in standard deviations")
        x, y = loo.mean[data.rows], np.clip(special.ndtri(model.loo_cdf()[data.rows]), -6, 6)
        ax.axhspan(-1.96, 1.96, color=BLUE, alpha=0.1, linewidth=0)
        ax.axhline(0, **_GUIDE)
    shown = data.shown()
    shown = shown if data.classes is not None else np.union1d(shown, np.flatnonzero(wild)[:100])
    canvas.points(ax, x[shown], y[shown], color=np.where(wild[shown], RED, canvas.INK))
    if wild.any():
        (key,) = ax.plot([], [], "o", ms=4, color=RED)
        canvas.legend(ax, {key: "wild rows" if data.classes is None else "misclassified"})
    return ax
