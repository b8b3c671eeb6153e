"""The network that finds the mode, by steering damped Newton steps."""

from typing import NamedTuple

from snapgp import backend
from snapgp.backend import Array, namespace
from snapgp.networks.attention import Shapes, Weights
from snapgp.networks.reading import Reading, encode, encoder_shapes

_MAX_STEP = 4.0


class Memory(NamedTuple):
    """What one round leaves for the next."""

    hidden: Array
    step: Array
    gradient: Array
    value: Array | None  # None if the next round sees other rows


def steering_shapes(width: int, n_blocks: int) -> Shapes:
    return {**encoder_shapes("steer", width, n_blocks, 6), "steer.recall": (width, width)}


def steer(
    weights: Weights, reading: Reading, context: Array, memory: Memory | None
) -> tuple[Array, Memory]:
    """The next θ. With zero outputs this is Fisher scoring, and it stands still at the mode."""
    xp = namespace(reading.theta)
    std = abs(backend.diagonal(reading.covariance)) ** 0.5
    if memory is None:
        history = (0.0 * std, 0.0 * std, 0.0 * reading.value)
    else:
        gained = 0.0 * reading.value if memory.value is None else reading.value - memory.value
        history = (3.0 * memory.step, memory.gradient * std, 3.0 * gained)
    outputs, hidden = encode(weights, "steer", reading, context, history, memory and memory.hidden)

    factors = xp.exp(outputs)
    diagonal = backend.diagonal(reading.information)
    damping = factors[..., 0] * reading.prior_curvature + factors[..., 1] * (0.01 * diagonal)
    curvature = backend.with_diagonal(reading.information, diagonal * (1 + 1e-12) + damping)
    newton = backend.solve(curvature, factors[..., 2] * reading.gradient)
    reach = xp.tanh(std * (reading.gain**0.5)[..., None])
    step = factors[..., 3] * newton + factors[..., 4] * reading.shift + outputs[..., 5] * reach
    step = _MAX_STEP * xp.tanh(step / _MAX_STEP)
    return reading.theta + step, Memory(
        hidden, backend.detach(step), reading.gradient, reading.value
    )
