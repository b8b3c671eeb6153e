"""What the default networks see: statistics of the log posterior at one θ, a token per entry.

They mean the same at any number of rows and for any kernel or prior.
"""

import math
from typing import NamedTuple

import numpy as np

from snapgp import backend
from snapgp.backend import Array, namespace
from snapgp.gp import Evaluation, Model
from snapgp.networks.attention import HEAD_WIDTH, Shapes, Weights, block_shapes, transform
from snapgp.parameters import Role
from snapgp.solvers import Probe

MAX_ROWS = 500  # the largest tasks in training
MAX_PARAMETERS = 66

_N_TOKEN, _N_SUMMARY, _N_CONTEXT = 16, 6, len(Role) + 6
_ROLES = np.eye(len(Role), _N_CONTEXT, dtype=np.float32)


class Reading(NamedTuple):
    """A probe as it would be after the best common rescaling of all variances.

    That rescaling, `shift`, is known in closed form. Taking it out of the Newton step is what lets
    a fit follow the curved ridge of nearly noise-free data.
    """

    theta: Array
    value: Array
    probe: Probe
    raw_gradient: Array
    shift: Array
    gradient: Array
    information: Array
    prior_curvature: Array
    covariance: Array  # the inverse of information + prior curvature
    gain: Array  # the nats that the shift and a Newton step promise together
    tokens: list[Array]
    summary: list[Array]


def read(model: Model, evaluation: Evaluation) -> Reading:
    theta, prior, probe = evaluation.theta, evaluation.prior, evaluation.probe(True)
    xp = namespace(theta)
    space, n_rows = model.space, model.y.shape[-1]
    scales = backend.constant(space.scales, theta)
    raw_gradient = probe.fit - probe.complexity + prior.gradient
    mass = abs(probe.complexity @ scales) + abs(prior.gradient @ scales) + 1.0
    ratio = abs(1.0 + (raw_gradient @ scales) / mass) + 1e-12  # exactly 1 at the mode
    log_ratio = xp.log(ratio)

    shrink = (1.0 / ratio)[..., None]
    fit = probe.fit * shrink
    gradient = fit - probe.complexity + prior.gradient
    information = probe.information * shrink[..., None]
    curvature = xp.maximum(prior.curvature, backend.constant(0.25 * space.precision, theta))
    diagonal = backend.diagonal(information) * (1 + 1e-12) + curvature
    covariance = backend.inverse(backend.with_diagonal(information, diagonal))
    newton = backend.matvec(covariance, gradient)
    gain = 0.5 * (abs(xp.vecdot(newton, gradient)) + mass * abs(ratio - 1.0 - log_ratio))

    inverse_root = diagonal**-0.5
    standardised = gradient * inverse_root
    tokens = [
        theta,
        prior.z,
        prior.gradient,
        curvature + 0.0 * theta if curvature.ndim < theta.ndim else curvature,
        fit,
        probe.complexity,
        gradient,
        4.0 * gradient / (abs(fit) + abs(probe.complexity) + 0.01),
        3.0 * newton,
        standardised,
        3.0 * standardised * inverse_root,
        diagonal,
        1.0 / backend.diagonal(covariance),
        (information @ scales) * inverse_root,
    ]
    residuals = probe.alpha / probe.precisions
    summary = [
        evaluation.posterior.log_evidence / n_rows,
        3.0 * log_ratio,
        xp.vecdot(residuals, residuals) * (100.0 / n_rows),
        xp.vecdot(residuals, probe.alpha) / ratio * (3.0 / n_rows) - 3.0,
        5.0 * gain,
    ]
    shift = (0.5 * log_ratio)[..., None] * scales
    statistics = (raw_gradient, shift, gradient, information, curvature, covariance, gain)
    return Reading(theta, evaluation.value, probe, *statistics, tokens, summary)


def context(model: Model, next_rows: int | None = None) -> Array:
    """The features that do not depend on θ. `next_rows` is set if the next probe takes more."""
    space, n_rows = model.space, model.y.shape[-1]
    features = _ROLES[space.roles.astype(int)]
    features[:, -6], features[:, -5] = space.roughness, np.log(space.spread)
    features[:, -4:] = (
        0.5 * math.log(min(n_rows, MAX_ROWS) / 50),
        0.5 * math.log(min(space.size, MAX_PARAMETERS) / 8),
        math.log((next_rows or n_rows) / n_rows),
        model.likelihood.variance is None,
    )
    return backend.to_float32(backend.constant(features, model.X))


def encoder_shapes(name: str, width: int, n_blocks: int, n_outputs: int) -> Shapes:
    return {
        f"{name}.embed": (_N_TOKEN + _N_CONTEXT, width),
        f"{name}.embed_summary": (_N_SUMMARY, width),
        f"{name}.coupling": (width // HEAD_WIDTH, 1, 1),
        **block_shapes(name, width, n_blocks),
        f"{name}.output": (width, n_outputs),
        f"{name}.output_bias": (n_outputs,),
    }


def encode(
    weights: Weights,
    name: str,
    reading: Reading,
    context: Array,
    extra: tuple[Array, Array, Array],
    memory: Array | None = None,
) -> tuple[Array, Array]:
    """Outputs and hidden state for each token; `extra` is two more token features and a summary.

    Tokens attend more, or less, to those that the posterior couples them with.
    """
    xp = namespace(reading.theta)
    tokens = backend.to_float32(backend.stack([*reading.tokens, *extra[:2]]))
    summary = backend.to_float32(backend.stack([*reading.summary, extra[2]]))[..., None, :]
    x = backend.join([0.3 * xp.asinh(tokens), context]) @ weights[name + ".embed"]
    x = x + (0.3 * xp.asinh(summary)) @ weights[name + ".embed_summary"]
    if memory is not None:
        x = x + memory @ weights[name + ".recall"]
    inverse_std = abs(reading.tokens[12]) ** 0.5
    correlation = (
        abs(reading.covariance) * inverse_std[..., None] * (4.0 * inverse_std)[..., None, :]
    )
    bias = backend.to_float32(correlation)[..., None, :, :] * weights[name + ".coupling"]
    hidden = transform(weights, name, x, bias)
    return hidden @ weights[name + ".output"] + weights[name + ".output_bias"], hidden
