"""Draws docs/images/fit.png: made-up readings with a gap, and a forecast beyond them."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from snapgp import GPRegressor

rng = np.random.default_rng(3)
x = np.r_[rng.uniform(0, 4.2, 26), rng.uniform(6, 9.2, 18)]
y = np.sin(1.5 * x) + 0.45 * np.sin(3.1 * x + 1) + 0.22 * x + 0.14 * rng.standard_normal(len(x))
gp = GPRegressor().fit(x[:, None], y)

grid, blue = np.linspace(0, 10.4, 400)[:, None], "#2563b8"
figure, ax = plt.subplots(figsize=(7.2, 2.4), layout="constrained")
for level in (0.95, 0.8, 0.5):
    low, high = gp.predict_quantiles(grid, [(1 - level) / 2, (1 + level) / 2]).T
    band = ax.fill_between(grid[:, 0], low, high, color=blue, alpha=0.13, linewidth=0)
ax.plot(grid, gp.sample_functions(3)(grid), color=blue, alpha=0.35, linewidth=0.6)
(mean,) = ax.plot(grid, gp.predict(grid), color=blue, linewidth=1.8)
dots = ax.scatter(x, y, s=16, color="#27303c", edgecolors="white", linewidths=0.5, zorder=3)
labels = ["data", "mean", "50, 80 and 95% intervals"]
ax.legend([dots, mean, band], labels, loc="upper left", ncols=3, frameon=False, fontsize=8.5)
ax.margins(x=0)
ax.set_axis_off()

folder = Path(__file__).parent.parent / "docs" / "images"
folder.mkdir(exist_ok=True)
figure.savefig(folder / "fit.png", dpi=160)
