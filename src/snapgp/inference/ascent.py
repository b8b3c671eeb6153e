"""The rules of a climb to the mode: which point is the estimate, and when to stop."""

from typing import Any

import numpy as np

from snapgp.inference.diagnostics import Diagnostics

# In nats. A reading's gain is what a Newton step from it promises.
SETTLED = 0.05  # a smaller gain is not worth a step
NEAR = 1.0  # a step that promised and made less than this is the last
_COARSE = 20.0  # under so wide a `near`, two steps that change less have found a plateau

MAX_ROUNDS = 30
_MAX_LOSSES = 3  # steps in a row that fail to beat the best point


class Ascent:
    """A step that loses never becomes the estimate, though the network learns from its probe.

    It keeps whatever it is handed as a `point` or a `reading`, and looks only at the numbers.
    """

    def __init__(
        self,
        point: Any,
        value: float,
        diagnostics: Diagnostics,
        near: float = NEAR,
        to_beat: float = -np.inf,
    ) -> None:
        self.best, self.value, self.losses, self.calm = point, float(value), 0, 0
        self.diagnostics, self.near, self.to_beat = diagnostics, near, to_beat
        diagnostics.n_starts += 1
        diagnostics.converged = True
        diagnostics.accept(value)

    @property
    def stalled(self) -> bool:
        return self.losses == _MAX_LOSSES

    def ends_on_reading(self, reading: Any, gain: float) -> bool:
        """Takes the reading at the latest point."""
        self.diagnostics.n_probes += 1
        if self.losses:
            return False
        gain = float(gain)  # NumPy's scalars are several times slower
        self.anchor, self.promised = reading, gain
        return gain < SETTLED * self.near or self.value + 3 * gain + 2 < self.to_beat

    def ends_on_step(self, point: Any, value: float) -> bool:
        value = float(value)
        gained = value - self.value
        if gained > 0:
            self.best, self.value = point, value
            self.diagnostics.accept(value)
        self.losses = 0 if gained > 0 else self.losses + 1
        self.calm = self.calm + 1 if abs(gained) < self.near else 0
        if self.near >= _COARSE and self.calm == 2:
            return True
        least = 0.4 * self.promised - 2 * SETTLED
        return self.promised < self.near and least < max(gained, 0) < self.near
