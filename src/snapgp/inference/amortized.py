"""The search for the mode: the network steers, and the log posterior judges each step.

A bad network can cost time here, but not the answer.
"""

from typing import NamedTuple

import numpy as np

from snapgp import backend
from snapgp.gp import Evaluation, Model
from snapgp.inference.diagnostics import Diagnostics
from snapgp.inference.lbfgs import optimise
from snapgp.inference.restarts import other_starts
from snapgp.networks.attention import Weights
from snapgp.networks.reading import MAX_PARAMETERS, MAX_ROWS, Reading, context, read
from snapgp.networks.steering import Memory, steer

# All in nats. A reading's gain is what a Newton step from it promises.
_SETTLED = 0.05  # a smaller gain is not worth a step
_NEAR = 1.0  # a step that promised and made less than this is the last
_MAX_ROUNDS = 30
_MAX_LOSSES = 3  # steps in a row that fail to beat the best point

_SUBSET_NEAR = 6.0


class Peak(NamedTuple):
    evaluation: Evaluation
    reading: Reading  # at the peak, or one small step before it


def find_mode(
    model: Model,
    weights: Weights,
    diagnostics: Diagnostics,
    start: np.ndarray | None = None,
    near: float = _NEAR,
) -> Peak:
    """From a warm `start` if there is one, and from elsewhere if the residuals call for it."""
    if len(model.y) > MAX_ROWS:
        diagnostics.notes.append(
            f"The network was trained on up to {MAX_ROWS} rows; its steps were verified as always."
        )
    theta, memory = (start, None) if start is not None else _approach(model, weights, diagnostics)
    peak = climb(model, weights, theta, diagnostics, memory, near=near)
    for theta in other_starts(model, peak.reading.probe):
        peak = better_peak(model, weights, theta, peak, diagnostics)
    return peak


def better_peak(
    model: Model, weights: Weights, theta: np.ndarray, peak: Peak, diagnostics: Diagnostics
) -> Peak:
    """The higher of `peak` and the one above `theta`."""
    converged = diagnostics.converged
    rival = climb(model, weights, theta, diagnostics, to_beat=peak.evaluation.value)
    if rival.evaluation.value > peak.evaluation.value:
        return rival
    diagnostics.converged = converged
    return peak


def climb(
    model: Model,
    weights: Weights,
    theta: np.ndarray,
    diagnostics: Diagnostics,
    memory: Memory | None = None,
    to_beat: float = -np.inf,
    near: float = _NEAR,
) -> Peak:
    """A step that loses never becomes the estimate, though the network learns from its probe."""
    diagnostics.n_starts += 1
    diagnostics.converged = True
    features = context(model)
    trial = model.evaluate(model.space.confine(theta))
    best, losses = trial.without_probe(), 0
    diagnostics.accept(best.value)
    for _ in range(_MAX_ROUNDS):
        reading = read(model, trial)
        diagnostics.n_probes += 1
        del trial  # frees its matrices before the next are built
        if not losses:
            anchor = reading
            if reading.gain < _SETTLED * near or best.value + 3 * reading.gain + 2 < to_beat:
                return _checked(model, Peak(best, anchor), diagnostics)
        theta, memory = steer(weights, reading, features, memory)
        if not np.isfinite(theta).all():
            break
        trial = model.evaluate(model.space.confine(theta))
        gained = trial.value - best.value
        if gained > 0:
            best = trial.without_probe()
            diagnostics.accept(best.value)
        if anchor.gain < near and 0.4 * anchor.gain - 2 * _SETTLED < max(gained, 0) < near:
            return _checked(model, Peak(best, anchor), diagnostics)
        losses = 0 if gained > 0 else losses + 1
        if losses == _MAX_LOSSES:
            break
    diagnostics.notes.append("The network stalled, and the optimiser took over.")
    diagnostics.fallback = "lbfgs"
    return polish(model, Peak(best, anchor), diagnostics)


def polish(model: Model, peak: Peak, diagnostics: Diagnostics, tolerance: float = 0.03) -> Peak:
    root, _ = backend.cholesky(peak.reading.covariance.copy)
    best, diagnostics.converged = optimise(
        model, peak.evaluation.theta, diagnostics, root, tolerance
    )
    return Peak(best, read(model, model.evaluate(best.theta)))


def _checked(model: Model, peak: Peak, diagnostics: Diagnostics) -> Peak:
    if model.space.size <= MAX_PARAMETERS:
        return peak
    diagnostics.notes.append(
        f"The network was trained on up to {MAX_PARAMETERS} hyperparameters; L-BFGS finished."
    )
    diagnostics.fallback = "lbfgs"
    return polish(model, peak, diagnostics)


def _approach(
    model: Model, weights: Weights, diagnostics: Diagnostics
) -> tuple[np.ndarray, Memory | None]:
    """A start from a few rounds on a third of the rows, where they cost a twentieth as much."""
    n_rows = len(model.y)
    rows = model.solver.subset(model.X) if model.direct and not model.space.periodic else None
    if rows is None:
        return model.space.start, None
    subset = model.take(rows)
    theta, memory = _approach(subset, weights, diagnostics)
    features = context(subset)
    for rounds_left in reversed(range(6)):
        reading = read(subset, subset.evaluate(theta))
        diagnostics.n_subset_probes += 1
        last = reading.gain < _SUBSET_NEAR or not rounds_left
        theta, memory = steer(
            weights, reading, context(subset, n_rows) if last else features, memory
        )
        if not np.isfinite(theta).all():
            return model.space.start, None
        theta = model.space.confine(theta)
        if last:
            break
    return theta, memory and memory._replace(value=None)
