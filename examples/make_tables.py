"""Writes the demo's tables: a made-up reaction whose yield ignores the stirring speed."""

from pathlib import Path

import numpy as np

rng = np.random.default_rng(0)
X = rng.uniform([40, 10, 0.5, 200], [120, 180, 5, 800], (60, 4)).round(1)
temperature, minutes, catalyst, _ = X.T
rate = 0.01 * catalyst**0.5 * np.exp((temperature - 80) / 30)
decay = np.exp(-((np.maximum(temperature - 85, 0) / 40) ** 2))
y = 5 + 90 * (1 - np.exp(-rate * minutes)) * decay + rng.normal(0, 1.5, 60)

folder, header = Path(__file__).parent, "temperature,minutes,catalyst,stirring"
style = {"fmt": "%.1f", "delimiter": ",", "comments": ""}
np.savetxt(folder / "reaction.csv", np.c_[X, y], header=f"{header},yield", **style)
planned = [[60, 120, 2, 400], [90, 120, 3, 400], [115, 60, 4, 400]]
np.savetxt(folder / "planned.csv", planned, header=header, **style)
