"""Derivatives of the inducing solver's evidence, in the hyperparameters and in the points."""

from typing import NamedTuple

from snapgp import backend
from snapgp.backend import Array, namespace
from snapgp.kernels.base import differenced
from snapgp.solvers.base import Probe
from snapgp.solvers.inducing.posterior import InducingPosterior
from snapgp.solvers.inducing.projection import Block, Projection
from snapgp.solvers.lowrank import total


class _Sums(NamedTuple):
    """With Q the low-rank covariance, Qₚα is U + Φ C for `pushes` U and `lifts` C."""

    fit: Array
    complexity: Array
    slack: Array  # its gradient
    squares: Array  # UᵀV⁻¹U
    overlaps: Array  # UᵀV⁻¹Φ
    pulls: Array  # the derivatives of the points' covariances with the rows, times α


def probe(projection: Projection, posterior: InducingPosterior, with_information: bool) -> Probe:
    features, (mean, root), variant = posterior.features, posterior.weights, posterior.variant
    kernel, _, theta, Z, factor = features
    xp, covariance = namespace(Z), root.mT @ root
    coefficients = features.unwhiten(mean[None])[0]
    among_points = kernel.cross(theta, Z, 1.0 * Z).derivatives
    slopes = Z[:1, :0] if posterior.sites.slopes is None else posterior.sites.slopes
    slopes = xp.broadcast_to(slopes, (len(projection.X), slopes.shape[-1]))
    alphas, all_precisions = [], []

    def sums(block: Block) -> _Sums:
        alpha, precisions, spread = _solved(block, mean, covariance)
        alphas.append(alpha)
        all_precisions.append(precisions)
        with_points, noise = kernel.cross(theta, block.X, Z).derivatives, slopes[block.rows]

        def of_remainder(share: float, weights: Array, of_noise: Array) -> Array:
            """The gradient of Σ weights × remainder, joined to that in the noise's parameters."""
            if not share:
                return xp.concat([0.0 * theta, of_noise @ noise])
            own = differenced(lambda t: kernel.diagonal(t, block.X)[None], theta).derivatives
            cross, points = _through_remainder(posterior, block, weights)
            parts = (own(weights, None), with_points(None, cross), among_points(None, points))
            return xp.concat([sum(part.sum(axis=0) for part in parts), of_noise @ noise])

        def padded(of_kernel: Array) -> Array:
            return xp.concat([of_kernel, 0.0 * noise[0]])

        pushes, halves = with_points(coefficients, None), 0.5 / block.variances
        fit = padded(alpha @ pushes) + 0.5 * of_remainder(variant.absorbed, alpha**2, alpha**2)
        complexity = padded(with_points(None, features.unwhiten(spread)).sum(axis=0))
        complexity += 0.5 * of_remainder(variant.absorbed, precisions, precisions)
        slack = of_remainder(variant.charged, halves, -halves * block.remainder / block.variances)
        if not with_information:
            return _Sums(fit, complexity, variant.charged * slack, 0.0, 0.0, 0.0)
        pushes = backend.join([pushes, alpha[:, None] * noise])
        scaled = pushes.mT / block.variances
        pulls = kernel.cross(theta, Z, block.X).derivatives(alpha, None)
        second = (scaled @ pushes, scaled @ block.features, pulls)
        return _Sums(fit, complexity, variant.charged * slack, *second)

    fit, complexity, slack, squares, overlaps, pulls = total(
        map(sums, projection.blocks(posterior.sites))
    )
    own = slice(len(theta))
    inner = _among_points(posterior, backend.add_diagonal(covariance, -1.0))
    complexity[own] += among_points(None, inner).sum(axis=0)
    pushed = among_points(coefficients, None)
    fit[own] -= 0.5 * coefficients @ pushed
    information = None
    if with_information:
        lifts = xp.zeros_like(overlaps)
        lifts[own, : len(Z)] = backend.solve_lower(factor, (pulls - pushed).mT)
        explained = backend.multiply_lower(root, overlaps - lifts)
        information = 0.5 * (squares + lifts @ lifts.mT - explained @ explained.mT)
        # The slack bends as if its logarithm were linear in θ.
        information += slack[:, None] * slack / (posterior.slack + 1e-2)
    return Probe(fit, complexity + slack, information, xp.concat(alphas), xp.concat(all_precisions))


def points_gradient(posterior: InducingPosterior) -> Array:
    features, (mean, root), variant = posterior.features, posterior.weights, posterior.variant
    kernel, _, theta, Z, _ = features
    covariance = root.mT @ root
    inner = _among_points(posterior, backend.add_diagonal(-mean[:, None] * mean - covariance, 1.0))
    gradient = 0.0
    for block in posterior.projection().blocks(posterior.sites):
        alpha, precisions, spread = _solved(block, mean, covariance)
        weights = variant.absorbed * (alpha**2 - precisions) - variant.charged / block.variances
        cross, points = _through_remainder(posterior, block, 0.5 * weights)
        cross += features.unwhiten(alpha[:, None] * mean - spread)
        gradient, inner = gradient + kernel.pullback(theta, block.X, Z, cross), inner + points
    return gradient + 2.0 * kernel.pullback(theta, Z, Z, inner)


def _solved(block: Block, mean: Array, covariance: Array) -> tuple[Array, Array, Array]:
    """With K the covariance of the sites: the block's rows of K⁻¹y, of diag K⁻¹, and of K⁻¹Φ."""
    spread = (covariance @ block.features.mT / block.variances).mT
    precisions = (abs(1.0 - (spread * block.features).sum(axis=-1)) + 1e-15) / block.variances
    return (block.values - block.features @ mean) / block.variances, precisions, spread


def _through_remainder(
    posterior: InducingPosterior, block: Block, weights: Array
) -> tuple[Array, Array]:
    """Derivatives of Σ weights × remainder in the covariances with the points and among them."""
    interpolation = posterior.features.unwhiten(block.features)
    weighted = weights[:, None] * interpolation
    return -2.0 * weighted, weighted.mT @ interpolation


def _among_points(posterior: InducingPosterior, whitened: Array) -> Array:
    """From -Φᵀ times a derivative in Φ, to the derivative in the points' covariance."""
    features = posterior.features
    return 0.5 * features.unwhiten(features.unwhiten(whitened).mT)
