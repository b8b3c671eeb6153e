"""The variables of a search, and their map to the unit cube that the model sees."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from snapgp.tables import Column, Schema


@dataclass(frozen=True)
class Real:
    """From `low` to `high`, both included; with a `step`, only low + k step."""

    low: float
    high: float
    log: bool = False
    step: float | None = None

    def __post_init__(self) -> None:
        if not -math.inf < self.low <= self.high < math.inf or (self.log and self.low <= 0):
            raise ValueError(f"{self} needs finite low <= high, and low > 0 on a log scale.")
        if self.step is not None and not self.step > 0:
            raise ValueError(f"{self} needs a positive step.")

    def value(self, number: float) -> Any:
        return float(number)

    def number(self, value: Any) -> float:
        if not math.isfinite(number := float(value)) or (self.log and number <= 0):
            raise ValueError(f"{value!r} cannot be a value of {self}.")
        return number


@dataclass(frozen=True)
class Integer(Real):
    step: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        if any(number != int(number) for number in (self.low, self.high, self.step)):
            raise ValueError(f"{self} needs whole numbers.")

    def value(self, number: float) -> Any:
        return round(number)


@dataclass(frozen=True)
class Choice:
    """One of `options`, which have no order."""

    options: Sequence[Any]

    def __post_init__(self) -> None:
        if isinstance(self.options, str) or not len(self.options):
            raise ValueError(f"Choice needs a list of options, not {self.options!r}.")
        object.__setattr__(self, "options", list(self.options))

    def value(self, number: float) -> Any:
        return self.options[int(number)]

    def number(self, value: Any) -> float:
        if value not in self.options:
            raise ValueError(f"{value!r} is not among {self.options}.")
        return self.options.index(value)


Variable = Real | Choice


class Variables:
    """A point has three forms: the user's; numbers, with a choice as its index; and unit
    coordinates, in which every range is 0 to 1 and a choice is still its index.
    """

    def __init__(self, bounds: Any) -> None:
        self.names = list(bounds) if isinstance(bounds, Mapping) else None
        self.items = [_as_variable(b) for b in (bounds.values() if self.names else bounds)]
        if not self.items:
            raise ValueError("bounds must hold at least one variable.")
        self.choices = np.array([isinstance(v, Choice) for v in self.items])
        ranges = [
            Integer(0, len(v.options) - 1) if isinstance(v, Choice) else v for v in self.items
        ]
        table = [(r.low, r.high, r.step or 0, r.log) for r in ranges]
        self.low, high, self.step, log = np.array(table, dtype=float).T
        self.log, self.discrete = log > 0, self.step > 0
        self._grid = np.where(self.discrete, self.step, 1.0)
        self.counts = np.floor((high - self.low) / self._grid + 1e-9) + 1  # if discrete
        self.high = np.where(
            self.discrete, np.minimum(self.low + (self.counts - 1) * self.step, high), high
        )
        # Half a step of margin gives the end values as much room as the others.
        lower = np.where(
            self.log, np.maximum(self.low - self.step / 2, self.low / 2), self.low - self.step / 2
        )
        lower, upper = self._stretch(lower), self._stretch(self.high + self.step / 2)
        self.origin = np.where(self.choices, 0.0, lower)
        self.span = np.where(self.choices | (upper == lower), 1.0, upper - lower)
        self.movable = ~self.choices & (self.high > self.low)
        kinds = np.where(self.choices, "category", "number").tolist()
        self.schema = Schema([Column(index, kind) for index, kind in enumerate(kinds)], False)

    def __len__(self) -> int:
        return len(self.items)

    def to_unit(self, numbers: np.ndarray) -> np.ndarray:
        return (self._stretch(numbers) - self.origin) / self.span

    def from_unit(self, unit: np.ndarray) -> np.ndarray:
        """The nearest allowed numbers."""
        numbers = self.origin + self.span * unit
        numbers[..., self.log] = np.exp(numbers[..., self.log])
        rounded = self.low + self.step * np.rint((numbers - self.low) / self._grid)
        return np.clip(np.where(self.discrete, rounded, numbers), self.low, self.high)

    def snap(self, unit: np.ndarray) -> np.ndarray:
        return self.to_unit(self.from_unit(unit))

    def spread(self, uniform: np.ndarray) -> np.ndarray:
        """Uniform numbers in the cube as allowed unit points."""
        return self.snap(np.where(self.choices, uniform * self.counts - 0.5, uniform))

    def neighbours(self, unit: np.ndarray) -> np.ndarray:
        """The unit points that differ from one point by a step, or by one choice."""
        numbers, moves = self.from_unit(unit), []
        for d in np.flatnonzero(self.discrete):
            steps = np.arange(self.counts[d]) - numbers[d] if self.choices[d] else np.array([-1, 1])
            moves.append(np.outer(steps * self.step[d], np.arange(len(self)) == d))
        return self.snap(self.to_unit(np.clip(numbers + np.vstack(moves), self.low, self.high)))

    def point(self, numbers: np.ndarray) -> Any:
        """A dict if the variables have names, and otherwise an array."""
        values = [v.value(number) for v, number in zip(self.items, numbers, strict=True)]
        if self.names:
            return dict(zip(self.names, values, strict=True))
        mixed = any(type(v) is not Real for v in self.items)
        return np.fromiter(values, dtype=object if mixed else float)

    def numbers(self, point: Any) -> np.ndarray:
        if self.names and hasattr(point, "keys"):
            if absent := [name for name in self.names if name not in point]:
                raise ValueError(f"The point lacks {absent}.")
            point = [point[name] for name in self.names]
        if not hasattr(point, "__len__") or len(point) != len(self):
            raise ValueError(f"A point needs {len(self)} value(s), not {point!r}.")
        try:
            return np.array(
                [v.number(value) for v, value in zip(self.items, point, strict=True)], float
            )
        except TypeError:
            raise ValueError(
                f"Expected one point of {len(self)} value(s), not {point!r}."
            ) from None

    def _stretch(self, numbers: np.ndarray) -> np.ndarray:
        return np.log(numbers, where=self.log, out=np.array(numbers, dtype=float))


def _as_variable(bound: Any) -> Variable:
    if isinstance(bound, Real | Choice):
        return bound
    try:
        low, high = map(float, bound)
    except (TypeError, ValueError):
        raise ValueError(
            f"A bound is (low, high), Real, Integer or Choice, not {bound!r}."
        ) from None
    return Real(low, high)
