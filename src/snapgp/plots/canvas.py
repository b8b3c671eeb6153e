"""What all figures share: their look, and how they read a model's training rows."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib import pyplot

from snapgp.tables import Column
from snapgp.tables.values import printable

BLUE, RED, INK, GREY = "#2563b8", "#d1495b", "#27303c", "#9aa3af"
_MAX_POINTS = 1500  # more make a blot, and a large file


class Training(NamedTuple):
    """A model's rows, encoded; for a classifier, y holds the positions of the classes."""

    columns: list[Column]
    X: np.ndarray
    y: np.ndarray
    rows: np.ndarray  # their positions in what the user passed
    classes: np.ndarray | None

    @classmethod
    def of(cls, model: Any) -> "Training":
        if len(getattr(model, "_fits", ())) != 1 or not hasattr(model, "loo"):
            raise ValueError("Figures need a fitted GPRegressor or GPClassifier with one output.")
        sample, classes = model._fits[0].sample, getattr(model, "classes_", None)
        return cls(list(model._schema.columns), sample.X, sample.y, sample.rows, classes)

    def shown(self) -> np.ndarray:
        """The rows to draw as points."""
        return np.sort(np.random.default_rng(0).permutation(len(self.y))[:_MAX_POINTS])


def axes(ax: Any, x_label: Any, y_label: Any) -> Any:
    ax = ax or pyplot.gca()
    ax.set(xlabel=text(x_label), ylabel=text(y_label))
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(GREY)
    ax.tick_params(color=GREY)
    return ax


def text(name: Any, width: int = 48) -> str:
    """Short, and with nothing that Matplotlib would take for a formula."""
    name = printable(name)
    return (name if len(name) <= width else name[: width - 1] + "…").replace("$", r"\$")


def points(ax: Any, x: Any, y: Any, **style: Any) -> Any:
    """The more there are, the smaller and fainter."""
    size, alpha = np.interp(len(x), [30, 300, 1500], [16, 7, 4]), 0.8 if len(x) < 200 else 0.5
    return ax.scatter(x, y, **{"s": size, "alpha": alpha, "color": INK, "linewidths": 0, **style})


def legend(ax: Any, entries: dict[Any, Any]) -> None:
    """Above the axes, where it hides nothing. `entries` maps artists to their labels."""
    labels = [text(label, 24) for label in entries.values()]
    place = {"loc": "lower left", "bbox_to_anchor": (0, 1), "borderaxespad": 0, "ncols": 3}
    look = {"frameon": False, "fontsize": "small", "handlelength": 1.2, "columnspacing": 1}
    ax.legend(list(entries), labels, **place, **look)
