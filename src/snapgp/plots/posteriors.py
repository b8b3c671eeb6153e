"""How well the data pin down the hyperparameters."""

from typing import Any

import numpy as np

from snapgp.plots import canvas
from snapgp.plots.canvas import BLUE, Training

_MAX_ENTRIES = 24


def hyperparameters(model: Any, ax: Any = None) -> Any:
    """The 90% interval of each positive hyperparameter, relative to its median at the right."""
    Training.of(model)
    summary = model.hyperparameters_.summary()
    names = [name for name, row in summary.items() if not row["note"] and row["5%"] > 0]
    if len(names) > _MAX_ENTRIES:  # the last ones describe the noise
        names = names[: _MAX_ENTRIES - 3] + names[-3:]
    low, median, high = (
        np.array([summary[name][key] for name in names]) for key in ("5%", "median", "95%")
    )
    ax, places = canvas.axes(ax, "90% interval, as a multiple of the median", ""), range(len(names))
    ax.hlines(places, low / median, high / median, color=BLUE, alpha=0.45, linewidth=5)
    ax.plot(np.ones(len(names)), places, "|", color=canvas.INK)
    reach = np.max([high / median, median / low], initial=2) * 1.1
    ax.set(xscale="log", xlim=(1 / reach, reach), ylim=(max(len(names), 1) - 0.5, -0.5))
    tick = 2 if reach < 5 else 5 if reach < 10 else 10 ** int(np.log10(reach))
    ax.set_xticks([1 / tick, 1, tick], [f"÷{tick:g}", "1", f"×{tick:g}"])
    ax.set_yticks(places, [canvas.text(name, 40) for name in names], fontsize="small")
    values = ax.secondary_yaxis("right")
    values.set_yticks(places, [f"{value:.3g}" for value in median], fontsize="small")
    values.spines["right"].set_visible(False)
    values.tick_params(length=0)
    ax.minorticks_off()
    return ax
