"""Predictions along one column, with the others held at typical values."""

from typing import Any

import numpy as np
from matplotlib import dates, pyplot

from snapgp.plots import canvas
from snapgp.plots.canvas import BLUE, Training
from snapgp.tables import Column

_MAX_LEVELS = 12
_MAX_CLASSES = 9


def effect(model: Any, column: str | int, ax: Any = None, target: str = "y") -> Any:
    """The function along `column`, with its 95% band; for a classifier, the probabilities.

    The other columns are at their medians or commonest labels, and so are the points: each is the
    curve plus that row's residual.
    """
    data = Training.of(model)
    names = [c.name for c in data.columns]
    if column not in names and column not in range(len(names)):
        raise ValueError(f"The model has no column {column!r}, only {names}.")
    return along(model, names.index(column) if column in names else int(column), ax, target)


def effects(model: Any, target: str = "y", most: int = 6) -> Any:
    """A new figure with the `effect` of the columns that matter `most`."""
    Training.of(model)
    shares = model.relevance_
    names = sorted(shares, key=lambda name: -shares[name])[:most]
    width = len(names) if len(names) < 4 else 2 if len(names) == 4 else 3
    height = -(-len(names) // width)
    figure = pyplot.figure(figsize=(3.6 * width, 2.9 * height), layout="constrained")
    for place, name in enumerate(names, 1):
        ax = figure.add_subplot(height, width, place, sharey=next(iter(figure.axes), None))
        effect(model, name, ax, target)
    return figure


def along(model: Any, index: int, ax: Any, target: str, observations: bool = False) -> Any:
    """With `observations`, there is also the band of new observations."""
    data = Training.of(model)
    column, shown = data.columns[index], data.shown()
    name = column.name if isinstance(column.name, str) else f"column {column.name}"
    if data.classes is not None:
        which = f" = {data.classes[1]}" * (len(data.classes) == 2)
        target = f"probability of {target}{which}"
    ax = canvas.axes(ax, name, target)
    x, is_labels = data.X[shown, index], column.kind == "category"
    if is_labels:
        grid = np.sort(np.argsort(-np.bincount(data.X[:, index].astype(int)))[:_MAX_LEVELS])
        shown, x, at = shown[np.isin(x, grid)], x[np.isin(x, grid)], np.arange(len(grid))
        spread = np.random.default_rng(0).uniform(-0.2, 0.2, len(x))
        places = np.searchsorted(grid, x) + spread
        tilt = {"rotation": 35, "ha": "right"} if len(grid) > 3 else {}
        ax.set_xticks(at, [canvas.text(level, 14) for level in column.decode(grid)], **tilt)
    else:
        size = np.clip(5 * len(data.y), 200, 1500) if len(data.columns) == 1 else 120
        grid = np.linspace(data.X[:, index].min(), data.X[:, index].max(), size)
        at, places = column.decode(grid), column.decode(x)

    rows = _slice(data, index, grid)
    if data.classes is not None:
        _probabilities(ax, at, model.predict_proba(rows), data, shown, places, is_labels)
    else:
        residuals = data.y[shown] - model.predict(_decoded(data.columns, data.X[shown]))
        heights = model.predict(_slice(data, index, x)) + residuals
        dots = canvas.points(ax, places, heights, zorder=1.5)
        bands = {"95% for the mean": False} | ({"for new rows": True} if observations else {})
        entries = {}
        for label, include_noise in bands.items():
            low, high = model.predict_quantiles(rows, [0.025, 0.975], include_noise).T
            style = {"color": BLUE, "alpha": 0.12 if include_noise else 0.28, "linewidth": 0}
            if is_labels:
                entries[ax.bar(at, high - low, 0.6, low, **style)] = label
            else:
                entries[ax.fill_between(at, low, high, **style)] = label
        ax.use_sticky_edges = False
        ax.plot(at, model.predict(rows), "_" if is_labels else "-", color=BLUE, lw=1.3, ms=22)
        if observations:
            canvas.legend(ax, {dots: "data", **entries})
    if column.kind == "date":
        ax.xaxis.set_major_locator(locator := dates.AutoDateLocator(minticks=3, maxticks=7))
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
    return ax


def _probabilities(
    ax: Any, at: Any, curves: np.ndarray, data: Training, shown: Any, places: Any, dots: bool
) -> None:
    """Of two classes the second is drawn, with the rows as ticks at 0 and 1."""
    assert data.classes is not None
    common = np.sort(np.argsort(-np.bincount(data.y.astype(int)))[:_MAX_CLASSES])
    entries = {}
    for color, k in enumerate(common[1:] if len(common) == 2 else common):
        style = {"color": BLUE if len(common) == 2 else f"C{color}"}
        entries[ax.plot(at, curves[:, k], "o" if dots else "-", **style)[0]] = data.classes[k]
        if len(common) > 2:
            own = places[data.y[shown] == k]
            ax.plot(own, np.full(len(own), 1.05 + 0.04 * color), "|", ms=4, alpha=0.5, **style)
    if len(common) == 2:
        ax.plot(places, 1.08 * data.y[shown] - 0.04, "|", ms=6, alpha=0.4, color=canvas.INK)
    else:
        canvas.legend(ax, entries)
    ax.set_yticks([0, 0.25, 0.5, 0.75, 1])


def _slice(data: Training, index: int, values: np.ndarray) -> np.ndarray:
    typical = [
        np.bincount(x.astype(int)).argmax()
        if column.kind == "category"
        else np.quantile(x, 0.5, method="lower")
        for column, x in zip(data.columns, data.X.T, strict=True)
    ]
    X = np.tile(np.array(typical, dtype=float), (len(values), 1))
    X[:, index] = values
    return _decoded(data.columns, X)


def _decoded(columns: list[Column], X: np.ndarray) -> np.ndarray:
    """Rows as a user would pass them."""
    parts = [column.decode(x) for column, x in zip(columns, X.T, strict=True)]
    plain = all(part.dtype == float for part in parts)
    return np.transpose(parts if plain else [part.astype(object) for part in parts])
