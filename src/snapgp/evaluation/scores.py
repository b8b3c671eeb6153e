"""An average with its uncertainty."""

from typing import Any, NamedTuple

import numpy as np


class Score(NamedTuple):
    mean: float
    error: float  # the standard error of the mean

    @classmethod
    def of(cls, values: Any) -> "Score":
        return cls(float(np.mean(values)), float(np.std(values, ddof=1) / len(values) ** 0.5))

    def __str__(self) -> str:
        return f"{self.mean:#.3g} ± {self.error:.2g}"
