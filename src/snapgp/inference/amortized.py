"""The search for the mode: the network steers, and the log posterior judges each step.

A bad network can cost time here, but not the answer.
"""

from typing import NamedTuple

import numpy as np

from snapgp import backend
from snapgp.gp import Evaluation, Model
from snapgp.inference.ascent import MAX_ROUNDS, NEAR, SETTLED, Ascent
from snapgp.inference.diagnostics import Diagnostics
from snapgp.inference.lbfgs import optimise
from snapgp.inference.restarts import other_starts
from snapgp.networks.attention import Weights
from snapgp.networks.reading import MAX_PARAMETERS, MAX_ROWS, Reading, context, read
from snapgp.networks.steering import Memory, steer

_SEARCHED_ROWS = (
    2000,
    20_000,
)  # a subset of this size finds out cheaply if other starts are needed
_SUBSET_NEAR = 6.0
_NEWTON_FROM = 2000  # rows
_EXTEND_FROM = 1000
_QUADRATIC = 0.5  # the longest step in θ that is trusted to be


class Peak(NamedTuple):
    evaluation: Evaluation
    reading: Reading  # at the peak, or one small step before it


def find_mode(
    model: Model,
    weights: Weights,
    diagnostics: Diagnostics,
    start: np.ndarray | None = None,
    near: float = NEAR,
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
    near: float = NEAR,
) -> Peak:
    """A step that loses never becomes the estimate, though the network learns from its probe."""
    features, before = context(model), None
    with backend.progress("Fitting") as report:
        trial = model.evaluate(model.space.confine(theta))
        ascent = Ascent(trial.without_probe(), trial.value, diagnostics, near, to_beat)
        for step in range(MAX_ROUNDS):
            report(f"step {step + 1} on {len(model.y):,} rows")
            reading = read(model, trial)
            del trial  # frees its matrices before the next are built
            if ascent.ends_on_reading(reading, reading.gain):
                return _checked(model, Peak(ascent.best, ascent.anchor), diagnostics)
            theta, memory = steer(weights, reading, features, memory)
            theta, before = _sharpened(model, reading, before, theta), reading
            if not np.isfinite(theta).all():
                break
            trial = _extended(model, reading, model.evaluate(model.space.confine(theta)))
            if ascent.ends_on_step(trial.without_probe(), trial.value):
                return _checked(model, Peak(ascent.best, ascent.anchor), diagnostics)
            if ascent.stalled:
                break
        diagnostics.notes.append("The network stalled, and the optimiser took over.")
        diagnostics.fallback = "lbfgs"
        peak = Peak(ascent.best, ascent.anchor)
        return polish(model, peak, diagnostics, least_gain=max(SETTLED, near - NEAR))


def polish(
    model: Model,
    peak: Peak,
    diagnostics: Diagnostics,
    tolerance: float = 0.03,
    least_gain: float = 0.0,
) -> Peak:
    root, _ = backend.cholesky(peak.reading.covariance.copy)
    best, diagnostics.converged = optimise(
        model, peak.evaluation.theta, diagnostics, root, tolerance, least_gain
    )
    return Peak(best, read(model, model.evaluate(best.theta)))


def _sharpened(
    model: Model, reading: Reading, before: Reading | None, theta: np.ndarray
) -> np.ndarray:
    """A peak of many rows is quadratic, and the network, trained on few, overshoots it.

    If the kernel does not suit the data the information misleads, so the last step corrects it.
    """
    if len(model.y) <= _NEWTON_FROM:
        return theta
    covariance = reading.covariance
    if before is not None:
        step, change = reading.theta - before.theta, before.raw_gradient - reading.raw_gradient
        if abs(step).max() < _QUADRATIC and (bend := step @ change) > 0:
            keep = np.eye(len(step)) - np.outer(step, change) / bend
            covariance = keep @ covariance @ keep.T + np.outer(step, step) / bend
    newton = covariance @ reading.gradient + reading.shift
    return reading.theta + newton if abs(newton).max() < _QUADRATIC else theta


def _extended(model: Model, reading: Reading, trial: Evaluation) -> Evaluation:
    """A step that gains nearly all that its slope promised is doubled, which costs no probe."""
    while len(model.y) > _EXTEND_FROM and abs(step := trial.theta - reading.theta).max() < 1:
        if trial.value - reading.value < max(0.75 * step @ reading.raw_gradient, NEAR):
            break
        further = model.evaluate(model.space.confine(trial.theta + step))
        if not further.value > trial.value:
            break
        trial = further
    return trial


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
    rows = model.solver.subset(model.X)
    if rows is None or model.space.periodic or not model.direct:
        return model.space.start, None
    subset = model.take(rows)
    if _SEARCHED_ROWS[0] <= len(rows) <= _SEARCHED_ROWS[1]:
        record = Diagnostics()
        peak = find_mode(subset, weights, record, near=_SUBSET_NEAR if model.gaussian else NEAR)
        diagnostics.n_subset_probes += record.n_probes + record.n_subset_probes
        return peak.evaluation.theta, None
    theta, memory = _approach(subset, weights, diagnostics)
    features, before = context(subset), None
    for rounds_left in reversed(range(6)):
        reading = read(subset, subset.evaluate(theta))
        diagnostics.n_subset_probes += 1
        last = reading.gain < (_SUBSET_NEAR if model.gaussian else NEAR) or not rounds_left
        theta, memory = steer(
            weights, reading, context(subset, n_rows) if last else features, memory
        )
        if not np.isfinite(theta).all():
            return model.space.start, None
        theta, before = model.space.confine(_sharpened(subset, reading, before, theta)), reading
        if last:
            break
    return theta, memory and memory._replace(value=None)
